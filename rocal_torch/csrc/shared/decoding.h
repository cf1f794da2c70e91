// How a JPEG is to be decoded.
#pragma once

#include "prelude.h"

namespace rt {

// kGrey is the file's luma, in each of the pixel's three bytes.
enum Colour : int { kRgb, kBgr, kGrey };

constexpr int kLargestEighths = 16;

struct Decoding {
  int colour = kRgb;
  int eighths = 8;  // the scale: each 8x8 block becomes so many pixels across and down

  RT_SHARED_FUNCTION int scaled(int length) const { return divide_up(length * eighths, 8); }
};

}  // namespace rt
