// How an image is to be decoded.
#pragma once

#include "prelude.h"

namespace rt {

// kLuma is a JPEG's own first component, and kGrey is computed from RGB. Either is in each of the
// pixel's three bytes.
enum Colour : int { kRgb, kBgr, kLuma, kGrey };

constexpr int kLargestEighths = 16;

struct Decoding {
  int colour = kRgb;
  int eighths = 8;  // the scale: each 8x8 block becomes so many pixels across and down

  RT_SHARED_FUNCTION int scaled(int length) const { return divide_up(length * eighths, 8); }
};

// Grey is Pillow's "L".
RT_SHARED_FUNCTION u32 pixel_of(u32 red, u32 green, u32 blue, int colour) {
  if (colour == kRgb) return red | green << 8 | blue << 16;
  if (colour == kBgr) return blue | green << 8 | red << 16;
  return ((19595 * red + 38470 * green + 7471 * blue + 32768) >> 16) * 0x010101;
}

}  // namespace rt
