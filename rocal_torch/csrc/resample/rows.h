// The resampler's inner loops. The two filters have a portable and an AVX2 implementation.
#pragma once

#include "resampler.h"

namespace rt {

// Coefficient tables and intermediate rows are padded to a multiple of this many pixels.
constexpr int kRowUnit = 8;

// Resizes `rows` RGBX rows to the output's width. `pitch` is in bytes and `out_pitch` in pixels.
void resample_horizontal(const u8* pixels, size_t pitch, int rows,
                         const CoefficientTable& coefficients, u32* out, size_t out_pitch);

// Computes output row `y`, which is `pitch` pixels wide. `first` is the first row of its span.
void resample_vertical(const u32* first, size_t pitch, const CoefficientTable& coefficients, int y,
                       u32* out);

// Converts a row through the lookup table, and writes it in the target's layout.
void store_row(const u32* pixels, const ResampleTarget& target, u8* out);

// Like store_row, and quicker, for planar uint8 whose lookup table changes nothing.
void split_row(const u32* pixels, const ResampleTarget& target, u8* out);

}  // namespace rt
