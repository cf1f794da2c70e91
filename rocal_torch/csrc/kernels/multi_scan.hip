// Decodes the needed 8x8 blocks of JPEGs that have several scans, and runs the inverse DCT.
//
//   in   JpegTask::tables: MultiScanTables, with each block's position in each scan
//   out  Component::plane, as from idct.hip
//        Job::refused: set if the host found the scans invalid, or a value is out of range
//
// One thread decodes one block into shared memory, from each of its component's scans in turn. The
// host has read the same codes from the same positions, so they are known to be valid.

#include "../shared/multi_scan_job.h"
#include "huffman_codes.h"
#include "idct.h"

namespace rt {

// One thread's quantized coefficients in shared memory, addressed by their zigzag index.
struct SharedBlock {
  i16* column;  // of [64][kIdctThreads], in row-major order of the coefficients
  const u8* natural_order;

  __device__ i16& operator[](int zigzag) const {
    return column[natural_order[zigzag] * kIdctThreads];
  }
};

// Adds what one scan holds of a block. A coefficient that is not zero can only be met in a refining
// scan. It has one correction bit there, and does not count toward a run of zeros.
__device__ inline void decode_band(const u32* staged, const Band& band, u32 position,
                                   SharedBlock block) {
  const int last = band.last, unit = 1 << band.shift;
  u32 bit = position & ~kInEndRun;
  int k = band.first;
  // Moves past this many zeros, and on to the next one.
  const auto skip_zeros = [&](int run) {
    if (!band.refines) return void(k += run);
    for (; k <= last; k++) {
      i16& value = block[k];
      if (!value && run-- == 0) break;
      if (value && peek(staged, bit++) >> 31) value += value < 0 ? -unit : unit;
    }
  };
  for (; !(position & kInEndRun) && k <= last; k++) {
    const u32 next_bits = peek(staged, bit);
    const HuffmanCode code = search_code(band.codes, next_bits);
    if (code.ends_block()) {
      bit += code.length + code.run;
      break;
    }
    bit += code.length + code.size;
    skip_zeros(code.run);
    if (k <= last) block[k] = signed_value(next_bits, code.length + code.size, code.size) * unit;
  }
  skip_zeros(64);
}

extern "C" __global__ void __launch_bounds__(kIdctThreads) inverse_dct_multi_scan(Job job) {
  __shared__ i16 coefficients[64][kIdctThreads];
  __shared__ u16 quant[3][64];  // in row-major order
  __shared__ u8 natural_order[64];

  const u32 image = job.at<u32>(job.multi_scan_owner)[blockIdx.x];
  const JpegTask& task = job.at<JpegTask>(job.jpegs)[image];
  const MultiScanTables& tables = *job.at<MultiScanTables>(task.tables);
  const int tid = threadIdx.x;
  if (tid < 64) {
    natural_order[tid] = kNaturalOrder[tid];
    for (int c = 0; c < 3; c++) quant[c][kNaturalOrder[tid]] = tables.quant[c][tid];
  }
#pragma unroll
  for (int i = 0; i < 64; i++) coefficients[i][tid] = 0;
  __syncthreads();

  u32& refused = job.at<u32>(job.refused)[image];
  if (!tables.is_valid) refused = 1;
  const int index = (blockIdx.x - task.first_idct_tile) * kIdctThreads + tid;
  if (index >= task.area_blocks || !tables.is_valid) return;
  const NeededBlock needed(task, index);
  const BlockGrid& grid = tables.grid[needed.component_index];
  if (needed.x < grid.across && needed.y < grid.down) {
    const int block = needed.y * grid.across + needed.x;
    coefficients[0][tid] = job.at<i16>(task.tables + grid.dc)[block];
    for (int i = 0; i < tables.band_count; i++) {
      const Band& band = job.at<Band>(task.tables + tables.bands)[i];
      if (band.component != needed.component_index) continue;
      decode_band(job.at<u32>(task.tables), band, job.at<u32>(task.tables + band.positions)[block],
                  {&coefficients[0][0] + tid, natural_order});
    }
  }

  u32 values[64], range_bits = 0;
#pragma unroll
  for (int i = 0; i < 64; i++) {
    values[i] = u32(coefficients[i][tid]) * quant[needed.component_index][i];
    range_bits |= values[i] + kCoefficientLimit;
  }
  if (!needed.write_samples<true>(job, values) || range_bits >= 2 * kCoefficientLimit) refused = 1;
}

}  // namespace rt
