// A JPEG with several scans, progressive or not, as the host stages it for the kernels.
//
// The host decodes the DC coefficients, and finds where each block starts in each scan of AC
// coefficients. That is the only serial part, so the kernels can then decode any block on its own.
// Offsets and bit positions are relative to the start of the MultiScanTables.
#pragma once

#include "jpeg_codes.h"

namespace rt {

// The 8x8 blocks of one component, without those that only pad an MCU.
struct BlockGrid {
  int across, down;
  u32 dc;  // offset of i16 [down][across]: the quantized DC coefficients
};

// What one scan holds of one component's AC coefficients.
struct Band {
  HuffmanSpec codes;
  int component;
  int first, last;  // zigzag indices
  int shift;        // the lowest bit of the coefficients that it holds
  int refines;      // whether an earlier scan has the higher bits
  u32 positions;    // offset of u32 [down][across]: the bit at which each block starts
};

// Set in the position of a block that lies in a run of end-of-band codes. It has no code of its
// own, but in a refining scan it has correction bits.
constexpr u32 kInEndRun = 1u << 31;

struct MultiScanTables {
  u16 quant[3][64];  // in zigzag order
  BlockGrid grid[3];
  int is_valid;  // if not, the positions are incomplete and the kernels refuse the image
  int band_count;
  u32 bands;  // offset of Band [band_count], in the file's order
};

}  // namespace rt
