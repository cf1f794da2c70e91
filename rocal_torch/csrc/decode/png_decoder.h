#pragma once

#include "decoder.h"

namespace rt {

// PNG, decoded on the CPU. Animated and irregular files are left to Pillow.
class PngDecoder final : public ImageDecoder {
 public:
  const char* name() const override { return "png"; }

  bool recognizes(const ImageBytes& image) const override;

  bool read_size(const ImageBytes& prefix, Record& record) const override;

  void parse(const ImageBytes& image, const ReadOptions& options, BatchMemory& memory,
             Record& record) const override;

  void decode(Record& record, const ResampleTarget& target) const override;
};

}  // namespace rt
