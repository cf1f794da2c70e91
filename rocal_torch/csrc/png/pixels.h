// Decodes the pixels of a regular PNG file, as Pillow's convert("RGB") gives them.
#pragma once

#include "../shared/window.h"
#include "chunks.h"

namespace rt {

enum class PngOutcome {
  kDone,
  kEndsEarly,    // the compressed data is valid, but has too few rows
  kBadChecksum,  // of the decompressed data
  kIrregular,    // there is some other fault, which Pillow may tolerate
};

// Writes a region as RGBX, with the high bytes of 16-bit samples. All the data is decompressed and
// checked, so that damage is found whichever region is asked for.
PngOutcome decode_png(const PngHeader& header, const PngChunks& chunks, const Region& region,
                      u32* out);

}  // namespace rt
