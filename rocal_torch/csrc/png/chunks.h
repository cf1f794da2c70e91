// Parses the chunks of a PNG file. Ancillary chunks never change its pixels, so they are skipped.
#pragma once

#include <cstddef>
#include <vector>

#include "../io/byte_source.h"

namespace rt {

struct PngHeader {
  enum ColorType { kGray = 0, kRgb = 2, kPalette = 3, kGrayAlpha = 4, kRgba = 6 };

  int width = 0, height = 0;
  int depth = 0;  // bits per sample
  int color_type = kGray;
  bool is_interlaced = false;

  int channels() const {
    return color_type == kRgba ? 4 : color_type == kRgb ? 3 : color_type == kGrayAlpha ? 2 : 1;
  }
  size_t row_bytes(int pixels) const { return (size_t(pixels) * channels() * depth + 7) / 8; }
};

struct PngChunks {
  // Whether it is a still image with an IEND chunk, and has the critical chunks in the right order.
  bool is_regular = false;
  bool has_bad_checksum = false;      // in a critical chunk
  bool may_have_orientation = false;  // it has EXIF or XMP data
  bool has_late_metadata = false;     // chunks follow the pixels
  ByteSpan palette = {};
  std::vector<ByteSpan> pixel_data;  // the IDAT chunks
};

bool starts_as_png(const u8* data, size_t size);

// Returns false if the header is incomplete or invalid.
bool parse_png_header(const u8* data, size_t size, PngHeader& header);

// The file's header must be valid.
PngChunks list_png_chunks(const u8* data, size_t size, bool verifies_checksums);

}  // namespace rt
