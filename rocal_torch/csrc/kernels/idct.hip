// Turns the needed 8x8 blocks into planes of samples, equal to those of libjpeg's default
// ("islow") transform, at any scale.
//
// One thread decodes one block's AC codes into shared memory and transforms them in registers, so
// coefficients never reach device memory. Neighbouring threads have neighbouring blocks of a plane.

#include "huffman_codes.h"
#include "scaled_weights.h"

namespace rt {

__device__ const u8 kNaturalOrder[64] = {
    0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,  12, 19, 26, 33, 40, 48,
    41, 34, 27, 20, 13, 6,  7,  14, 21, 28, 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23,
    30, 37, 44, 51, 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63};

// No encoder exceeds these. Damage can, and there libjpeg's own versions (C, SSE, NEON) overflow
// in different ways, so such an image is refused.
constexpr u32 kCoefficientLimit = 1 << 14;
constexpr u32 kSampleLimit = 512;

// Loeffler's eight-point transform with 13-bit constants. Unsigned, so that overflow is defined.
__device__ inline void transform_line(u32* v, int stride, int shift) {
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

// Returns false if a sample is past kSampleLimit.
__device__ inline bool transform_block(u32 (&v)[64], u8* out, int pitch) {
#pragma unroll
  for (int column = 0; column < 8; column++) transform_line(v + column, 8, 11);
  u32 reach = 0;
#pragma unroll
  for (int row = 0; row < 8; row++) {
    transform_line(v + row * 8, 1, 18);
    u32 halves[2] = {0, 0};
#pragma unroll
    for (int i = 0; i < 8; i++) {
      reach |= v[row * 8 + i] + kSampleLimit;
      halves[i / 4] |= u32(clamp(int(v[row * 8 + i]) + 128, 0, 255)) << (i % 4 * 8);
    }
    *reinterpret_cast<u64*>(out + i64(row) * pitch) = u64(halves[1]) << 32 | halves[0];
  }
  return reach < 2 * kSampleLimit;
}

// Sample `index` of the `side` that a line of eight coefficients makes.
__device__ inline u32 scaled_sample(const u32* v, int stride, int side, int index, int shift) {
  const bool mirrored = 2 * index >= side;
  const int* weights = kScaledWeights[first_weights_of(side) + least(index, side - 1 - index)];
  shift += extra_bits_of(side);
  u32 even = 1u << (shift - 1), odd = 0;
#pragma unroll
  for (int i = 0; i < 8; i += 2) {
    even += v[i * stride] * weights[i];
    odd += v[(i + 1) * stride] * weights[i + 1];
  }
  return int(mirrored ? even - odd : even + odd) >> shift;
}

// Like transform_block, to `side` by `side` samples.
__device__ inline bool scale_block(const u32 (&v)[64], int side, u8* out, int pitch) {
  u32 line_reach = 0, reach = 0;
  for (int row = 0; row < side; row++, out += pitch) {
    u32 line[8];
#pragma unroll
    for (int column = 0; column < 8; column++) {
      line[column] = scaled_sample(v + column, 8, side, row, 11);
      line_reach |= line[column] + kCoefficientLimit;
    }
    for (int column = 0; column < side; column++) {
      const u32 sample = scaled_sample(line, 1, side, column, 18);
      reach |= sample + kSampleLimit;
      out[column] = u8(clamp(int(sample) + 128, 0, 255));
    }
  }
  return line_reach < 2 * kCoefficientLimit && reach < 2 * kSampleLimit;
}

__device__ inline int dc_of(const Job& job, const JpegTask& task, const Component& component,
                            int mcu, int block) {
  const u16* sums = job.at<u16>(task.block_dc);
  const int restart = mcu - mcu % task.interval_mcus;
  const int last_in_mcu = component.first_in_mcu + component.h * component.v - 1;
  return i16(sums[block] - (restart ? sums[(restart - 1) * task.blocks_per_mcu + last_in_mcu] : 0));
}

template <bool kMayScale>
__device__ inline void decode_blocks(const Job& job) {
  struct alignas(16) Tables {
    u16 lookups[2][kLookupSize];
    u32 places[3][64];  // by zigzag index: the quantiser, and above it the natural index
  };
  __shared__ Tables shared;
  __shared__ u32 pairs[32][kIdctThreads];  // a column for each thread, so no bank conflicts

  const u32 image = job.at<u32>(job.idct_owner)[blockIdx.x];
  const JpegTask& task = job.at<JpegTask>(job.jpegs)[image];
  const JpegTables& tables = *job.at<JpegTables>(task.tables);
  const int me = threadIdx.x;
  for (int kind = 0; kind < 2; kind++) {
    const int lookup = kind * kLookupsPerKind + kAcSingle;
    copy_lookups(shared.lookups[kind], job.at<u16>(task.lookups) + lookup * kLookupSize, 1);
  }
  for (int i = me; i < 3 * 64; i += kIdctThreads) {
    shared.places[i / 64][i % 64] = tables.quant[i / 64][i % 64] | kNaturalOrder[i % 64] << 16;
  }
#pragma unroll
  for (int i = 0; i < 32; i++) pairs[i][me] = 0;
  __syncthreads();

  u32& refused = job.at<u32>(job.refused)[image];
  const int nth = (blockIdx.x - task.first_idct_tile) * kIdctThreads + me;
  if (nth >= task.area_blocks || refused) return;
  int index = 0;
  while (index + 1 < task.components && nth >= task.component[index + 1].first_block) index++;
  const Component& component = task.component[index];
  const u32 across = task.mcus.x.count * component.h, h = component.h, v = component.v;
  const u32 row = (nth - component.first_block) / across;
  const u32 column = (nth - component.first_block) % across;
  const int mcu = (task.mcus.y.first + row / v) * task.mcus_across + task.mcus.x.first + column / h;
  const int block = mcu * task.blocks_per_mcu + component.first_in_mcu + row % v * h + column % h;

  u32 reach = 0;
  const auto put = [&](u32 zigzag, int value) {
    const u32 place = shared.places[index][zigzag], natural = place >> 16;
    const u32 coefficient = u32(value) * (place & 0xFFFF);
    reach |= coefficient + kCoefficientLimit;
    atomicOr(&pairs[natural / 2][me], (coefficient & 0xFFFF) << (natural % 2 * 16));
  };
  put(0, dc_of(job, task, component, mcu, block));

  const u32* scan = scan_of(job, task);
  const u16* lookup = shared.lookups[index > 0];
  u32 bit = job.at<u32>(task.block_bits)[block], at = bit / 32;
  u32 high = swap_bytes(scan[at]), low = swap_bytes(scan[at + 1]);
  bool in_block = true;
  for (u32 zigzag = 1; zigzag < 64;) {
    if (bit / 32 != at) {
      high = low;
      low = swap_bytes(scan[++at + 1]);
    }
    const u32 window = join_words(high, low, bit);
    u32 step = lookup[lookup_index(window)];
    // locate_blocks has walked these very codes, so the search finds one.
    if (!step) step = search_step(tables.ac[index > 0], false, window);
    bit += step_bits(step);
    zigzag += step_advance(step);
    if (step_value_bits(step)) {
      in_block = zigzag <= 64;
      if (in_block) put(zigzag - 1, value_of(step, window));
    }
  }

  u32 values[64];
#pragma unroll
  for (int i = 0; i < 32; i++) {
    const u32 pair = pairs[i][me];
    values[2 * i] = i16(pair);
    values[2 * i + 1] = int(pair) >> 16;
  }
  const int side = component.block_side, pitch = component.pitch;
  const int x = (task.mcus.x.first * h + column) * side - component.left;
  u8* out = job.at<u8>(component.plane) + i64(row) * side * pitch + x;
  const bool in_range = kMayScale && side != 8 ? scale_block(values, side, out, pitch)
                                               : transform_block(values, out, pitch);
  if (!in_range || !in_block || reach >= 2 * kCoefficientLimit) refused = 1;
}

// Two kernels, so that scaling costs the usual batch no registers.
extern "C" __global__ void __launch_bounds__(kIdctThreads) inverse_dct(Job job) {
  decode_blocks<false>(job);
}

extern "C" __global__ void __launch_bounds__(kIdctThreads) inverse_dct_scaled(Job job) {
  decode_blocks<true>(job);
}

}  // namespace rt
