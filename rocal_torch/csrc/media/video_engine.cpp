#include "video_engine.h"

#include "ffmpeg_reader.h"
#include "nvdec_reader.h"

namespace rt {

bool VideoEngine::supports(const Video& video) const {
  const VideoIndex::Header& header = video.index.header;
  if (header.engine_codec == EngineCodec::kNone) return false;
  if (!nvdec) return ffmpeg.has_value();
  return nvdec->supports(Nvdec::format_of(header), header.picture.width, header.picture.height) &&
         (ffmpeg || NvdecReader::reads(header.engine_codec));
}

std::unique_ptr<ClipReader> VideoEngine::new_reader(const Video& video) const {
  if (nvdec && NvdecReader::reads(video.index.header.engine_codec))
    return std::make_unique<NvdecReader>(nvdec);
  return std::make_unique<FfmpegReader>(&*ffmpeg);
}

int VideoEngine::thread_count() const {
  constexpr int kThreadsPerEngine = 3, kAssumedEngines = 2;  // FFmpeg cannot count them
  return kThreadsPerEngine * (nvdec ? nvdec->engine_count() : kAssumedEngines);
}

}  // namespace rt
