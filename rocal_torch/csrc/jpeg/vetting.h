// Decides, without decoding, whether Pillow is certain to load a JPEG.
//
// libjpeg only warns about damaged entropy-coded data. It fails on a bad segment, on a misplaced
// marker and at the end of a truncated file, all of which a walk over the markers finds.
#pragma once

#include <optional>

#include "header.h"

namespace rt {

struct VettedJpeg {
  int width, height, components;
  bool has_tags;          // it has an EXIF or XMP segment
  bool has_odd_metadata;  // it has a segment that Pillow's own header parser might reject
};

// Returns nothing for other formats, and for a JPEG that is damaged or unusual.
std::optional<VettedJpeg> vet_jpeg(const u8* data, size_t size);

}  // namespace rt
