// Decodes the AC coefficients of the needed 8x8 blocks, dequantizes them and runs the inverse DCT.
//
//   in   the scan, and JpegTask::block_bits and block_dc from huffman.hip
//   out  Component::plane: uint8, with block_side x block_side samples for each block
//        Job::refused: set if a block has too many coefficients, or values out of range
//
// One thread decodes one block into shared memory and transforms it in registers, so coefficients
// never reach global memory. Adjacent threads have adjacent blocks of a plane.

#include "huffman_codes.h"
#include "idct.h"

namespace rt {

// Returns a block's quantized DC coefficient: the sum of the differences since the last restart.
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
    u32 dequant[3][64];  // by zigzag index: natural index << 16 | quantizer
  };
  __shared__ Tables shared;
  __shared__ u32
      pairs[32][kIdctThreads];  // coefficient pairs; a column per thread avoids bank conflicts

  const u32 image = job.at<u32>(job.idct_owner)[blockIdx.x];
  const JpegTask& task = job.at<JpegTask>(job.jpegs)[image];
  const JpegTables& tables = *job.at<JpegTables>(task.tables);
  const int tid = threadIdx.x;
  for (int table_set = 0; table_set < 2; table_set++) {
    const int lookup = table_set * kLookupsPerKind + kAcSingle;
    copy_lookups(shared.lookups[table_set], job.at<u16>(task.lookups) + lookup * kLookupSize, 1);
  }
  for (int i = tid; i < 3 * 64; i += kIdctThreads) {
    shared.dequant[i / 64][i % 64] = tables.quant[i / 64][i % 64] | kNaturalOrder[i % 64] << 16;
  }
#pragma unroll
  for (int i = 0; i < 32; i++) pairs[i][tid] = 0;
  __syncthreads();

  u32& refused = job.at<u32>(job.refused)[image];
  const int area_block = (blockIdx.x - task.first_idct_tile) * kIdctThreads + tid;
  if (area_block >= task.area_blocks || refused) return;
  const NeededBlock needed(task, area_block);
  const int component_index = needed.component_index;
  const Component& component = needed.component();
  const u32 x = needed.x, y = needed.y, h = component.h, v = component.v;
  const int mcu = y / v * task.mcus_across + x / h;
  const int block = mcu * task.blocks_per_mcu + component.first_in_mcu + y % v * h + x % h;

  u32 range_bits = 0;
  const auto store_coefficient = [&](u32 zigzag, int value) {
    const u32 entry = shared.dequant[component_index][zigzag], natural = entry >> 16;
    const u32 coefficient = u32(value) * (entry & 0xFFFF);
    range_bits |= coefficient + kCoefficientLimit;
    atomicOr(&pairs[natural / 2][tid], (coefficient & 0xFFFF) << (natural % 2 * 16));
  };
  store_coefficient(0, dc_of(job, task, component, mcu, block));

  const u32* scan = scan_of(job, task);
  const u16* lookup = shared.lookups[component_index > 0];
  u32 bit = job.at<u32>(task.block_bits)[block], at = bit / 32;
  u32 high = swap_bytes(scan[at]), low = swap_bytes(scan[at + 1]);
  bool in_block = true;
  for (u32 zigzag = 1; zigzag < 64;) {
    if (bit / 32 != at) {
      high = low;
      low = swap_bytes(scan[++at + 1]);
    }
    const u32 next_bits = join_words(high, low, bit);
    u32 step = lookup[lookup_index(next_bits)];
    // locate_blocks has validated these codes, so the search always succeeds.
    if (!step) step = search_step(tables.ac[component_index > 0], false, next_bits);
    bit += step_bits(step);
    zigzag += step_advance(step);
    if (step_value_bits(step)) {
      in_block = zigzag <= 64;
      if (in_block) store_coefficient(zigzag - 1, value_of(step, next_bits));
    }
  }

  u32 values[64];
#pragma unroll
  for (int i = 0; i < 32; i++) {
    const u32 pair = pairs[i][tid];
    values[2 * i] = i16(pair);
    values[2 * i + 1] = int(pair) >> 16;
  }
  const bool in_range = needed.write_samples<kMayScale>(job, values);
  if (!in_range || !in_block || range_bits >= 2 * kCoefficientLimit) refused = 1;
}

// There are two kernels so that batches without scaled images do not pay for the registers that
// scaling needs.
extern "C" __global__ void __launch_bounds__(kIdctThreads) inverse_dct(Job job) {
  decode_blocks<false>(job);
}

extern "C" __global__ void __launch_bounds__(kIdctThreads) inverse_dct_scaled(Job job) {
  decode_blocks<true>(job);
}

}  // namespace rt
