// The inverse DCT of one 8x8 block, for idct.hip and multi_scan.hip. The samples equal those of
// libjpeg-turbo's default ("islow") transform at every scale.
#pragma once

#include "../shared/gpu_job.h"
#include "scaled_weights.h"

namespace rt {

// The row-major index of each zigzag index.
__device__ const u8 kNaturalOrder[64] = {
    0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,  12, 19, 26, 33, 40, 48,
    41, 34, 27, 20, 13, 6,  7,  14, 21, 28, 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23,
    30, 37, 44, 51, 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63};

// Valid files stay within these limits. Corrupt ones may not, and libjpeg's own implementations (C,
// SSE, NEON) then overflow in different ways, so such an image is refused.
//
// To check many values at once, each value plus its limit is ORed into a `range_bits` variable,
// which stays below twice the limit only if all the values are in [-limit, limit).
constexpr u32 kCoefficientLimit = 1 << 14;
constexpr u32 kSampleLimit = 512;

// Loeffler's 8-point inverse DCT, in place, with 13-bit constants. The arithmetic is unsigned so
// that overflow is defined.
__device__ inline void idct_1d(u32* v, int stride, int shift) {
  const u32 v0 = v[0], v1 = v[stride], v2 = v[2 * stride], v3 = v[3 * stride];
  const u32 v4 = v[4 * stride], v5 = v[5 * stride], v6 = v[6 * stride], v7 = v[7 * stride];
  const u32 rounding = 1u << (shift - 1), rotated = (v2 + v6) * 4433;
  const u32 sum = (v0 + v4) * 8192 + rounding, difference = (v0 - v4) * 8192 + rounding;
  const u32 outer = rotated + v2 * 6270, inner = rotated - v6 * 15137;
  const u32 even[4] = {sum + outer, difference + inner, difference - inner, sum - outer};

  const u32 all = (v1 + v3 + v5 + v7) * 9633, v17 = (v1 + v7) * 7373, v35 = (v3 + v5) * 20995;
  const u32 v37 = all - (v3 + v7) * 16069, v15 = all - (v1 + v5) * 3196;
  const u32 odd[4] = {v1 * 12299 - v17 + v15, v3 * 25172 - v35 + v37, v5 * 16819 - v35 + v15,
                      v7 * 2446 - v17 + v37};
#pragma unroll
  for (int i = 0; i < 4; i++) {
    v[i * stride] = int(even[i] + odd[i]) >> shift;
    v[(7 - i) * stride] = int(even[i] - odd[i]) >> shift;
  }
}

// Writes the 8x8 samples of a block. Returns false if one is beyond kSampleLimit.
__device__ inline bool idct_8x8(u32 (&v)[64], u8* out, int pitch) {
#pragma unroll
  for (int column = 0; column < 8; column++) idct_1d(v + column, 8, 11);
  u32 range_bits = 0;
#pragma unroll
  for (int row = 0; row < 8; row++) {
    idct_1d(v + row * 8, 1, 18);
    u32 halves[2] = {0, 0};
#pragma unroll
    for (int i = 0; i < 8; i++) {
      range_bits |= v[row * 8 + i] + kSampleLimit;
      halves[i / 4] |= u32(clamp(int(v[row * 8 + i]) + 128, 0, 255)) << (i % 4 * 8);
    }
    *reinterpret_cast<u64*>(out + i64(row) * pitch) = u64(halves[1]) << 32 | halves[0];
  }
  return range_bits < 2 * kSampleLimit;
}

// Returns sample `index` of the inverse DCT from 8 coefficients to `side` samples.
__device__ inline u32 scaled_sample(const u32* v, int stride, int side, int index, int shift) {
  const bool mirrored = 2 * index >= side;
  const int* weights = kScaledWeights[first_weight_row(side) + min_of(index, side - 1 - index)];
  shift += extra_weight_bits(side);
  u32 even = 1u << (shift - 1), odd = 0;
#pragma unroll
  for (int i = 0; i < 8; i += 2) {
    even += v[i * stride] * weights[i];
    odd += v[(i + 1) * stride] * weights[i + 1];
  }
  return int(mirrored ? even - odd : even + odd) >> shift;
}

// Like idct_8x8, but writes `side` x `side` samples.
__device__ inline bool idct_scaled(const u32 (&v)[64], int side, u8* out, int pitch) {
  u32 line_range_bits = 0, range_bits = 0;
  for (int row = 0; row < side; row++, out += pitch) {
    u32 line[8];
#pragma unroll
    for (int column = 0; column < 8; column++) {
      line[column] = scaled_sample(v + column, 8, side, row, 11);
      line_range_bits |= line[column] + kCoefficientLimit;
    }
    for (int column = 0; column < side; column++) {
      const u32 sample = scaled_sample(line, 1, side, column, 18);
      range_bits |= sample + kSampleLimit;
      out[column] = u8(clamp(int(sample) + 128, 0, 255));
    }
  }
  return line_range_bits < 2 * kCoefficientLimit && range_bits < 2 * kSampleLimit;
}

// One of the blocks in a task's needed MCUs. They are numbered by component, and then in rows.
struct NeededBlock {
  const JpegTask& task;
  int component_index = 0;
  int x, y;  // in blocks, within the whole component

  __device__ NeededBlock(const JpegTask& task, int index) : task(task) {
    while (component_index + 1 < task.components &&
           index >= task.component[component_index + 1].first_block)
      component_index++;
    const u32 across = task.mcus.x.count * component().h, rank = index - component().first_block;
    x = task.mcus.x.first * component().h + rank % across;
    y = task.mcus.y.first * component().v + rank / across;
  }

  __device__ const Component& component() const { return task.component[component_index]; }

  // Transforms dequantized coefficients into the plane. Returns false if a sample is out of range.
  template <bool kMayScale>
  __device__ bool write_samples(const Job& job, u32 (&values)[64]) const {
    const int side = component().block_side, pitch = component().pitch;
    const int row = y - task.mcus.y.first * component().v;
    u8* out = job.at<u8>(component().plane) + i64(row) * side * pitch + x * side - component().left;
    return kMayScale && side != 8 ? idct_scaled(values, side, out, pitch)
                                  : idct_8x8(values, out, pitch);
  }
};

}  // namespace rt
