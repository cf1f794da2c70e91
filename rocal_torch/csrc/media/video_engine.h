// A GPU's hardware video decoding. NVIDIA's engines are called directly, because FFmpeg can neither
// resize a hardware decoder nor ask it about damage. All else goes through FFmpeg.
#pragma once

#include "clip_reader.h"
#include "nvdec_decoder.h"

namespace rt {

struct VideoEngine {
  bool supports(const Video& video) const;
  std::unique_ptr<ClipReader> new_reader(const Video& video) const;
  // How many clips to decode at once. While one thread copies a frame, others feed the engine.
  int thread_count() const;

  std::optional<HardwareDevice> ffmpeg;
  std::shared_ptr<const Nvdec> nvdec;
};

}  // namespace rt
