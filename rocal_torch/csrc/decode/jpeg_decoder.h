#pragma once

#include "../jpeg/libjpeg_decoder.h"
#include "decoder.h"

namespace rt {

// JPEG. Baseline and progressive files are staged for the GPU's kernels if there is a GPU, and
// libjpeg-turbo decodes the others. CMYK, 12-bit and irregular files are left to Pillow.
class JpegDecoder final : public ImageDecoder {
 public:
  const char* name() const override { return "libjpeg"; }

  bool recognizes(const ImageBytes& image) const override {
    return starts_as_jpeg(image.data, image.size);
  }

  bool read_size(const ImageBytes& prefix, Record& record) const override;

  void parse(const ImageBytes& image, const ReadOptions& options, BatchMemory& memory,
             Record& record) const override;

  void prepare(Record& record) const override;

  void decode(Record& record, const ResampleTarget& target) const override {
    render_with_libjpeg(record, target);
  }

  bool scales_in_blocks() const override { return true; }
};

}  // namespace rt
