// Reading JPEG's Huffman codes.
//
// A step is what one look-up consumes, in 16 bits: 5 for the bits read (codes and values), 4 for
// the size of the value, and 7 for how far the zigzag index moves (64 more at the end of a block).
// Zero is no step. A "group" table steps over as many short codes as it can see at once, which
// serves whoever needs no values.
#pragma once

#include "../shared/gpu_job.h"

namespace rt {

// Long codes sit at the top of the code space. So a table is indexed by the first ten bits, but
// from kTailStart up by all sixteen.
constexpr int kLookupBits = 10;
constexpr int kTailStart = 65536 - 512;
constexpr int kTailIndex = kTailStart >> (16 - kLookupBits);
static_assert(kTailIndex + 512 <= kLookupSize, "the tail fits");

// A group moves the zigzag index by at most this before its last code. Later in a block than
// 63 - kGroupReach, a group could therefore run past the block's end.
constexpr int kGroupReach = 8;

constexpr u32 kRestartMark = 0xFFFF;  // no code is all ones

__device__ inline u32 step_bits(u32 step) { return step & 31; }
__device__ inline u32 step_value_bits(u32 step) { return step >> 5 & 15; }
__device__ inline u32 step_advance(u32 step) { return step >> 9; }

__device__ inline int lookup_index(u32 window) {
  return most(int(window >> (32 - kLookupBits)), int(window >> 16) - (kTailStart - kTailIndex));
}

// The step of the code at the top of `window`, without a look-up table.
__device__ inline u32 search_step(const HuffmanSpec& spec, bool is_dc, u32 window) {
  u32 first_code = 0, first_symbol = 0;
  for (int length = 1; length <= 16; length++) {
    const u32 count = spec.counts[length - 1], rank = (window >> (32 - length)) - first_code;
    if (rank < count) {
      const u32 symbol = spec.symbols[first_symbol + rank], size = symbol & 15, run = symbol >> 4;
      const u32 advance = is_dc ? 1 : size || run == 15 ? run + 1 : 64;
      return (length + size) | size << 5 | advance << 9;
    }
    first_symbol += count;
    first_code = (first_code + count) << 1;
  }
  return 0;
}

// The signed value that follows the code at the top of `window`.
__device__ inline int value_of(u32 step, u32 window) {
  const u32 size = step_value_bits(step), mask = (1u << size) - 1;
  const u32 raw = window >> (32 - step_bits(step)) & mask;
  return raw > mask >> 1 ? int(raw) : int(raw) - int(mask);
}

__device__ inline u32 join_words(u32 high, u32 low, u32 bit) {
  return u32((u64(high) << 32 | low) << (bit & 31) >> 32);
}

__device__ inline const u32* scan_of(const Job& job, const JpegTask& task) {
  return job.at<u32>(task.tables + sizeof(JpegTables));
}

// The 32 bits from `bit` on.
__device__ inline u32 peek(const u32* scan, u32 bit) {
  return join_words(swap_bytes(scan[bit / 32]), swap_bytes(scan[bit / 32 + 1]), bit);
}

// Copies `count` look-up tables to shared memory. The caller synchronises.
__device__ inline void copy_lookups(u16* to, const u16* from, int count) {
  for (int i = threadIdx.x; i < count * kLookupSize / 8; i += blockDim.x) {
    reinterpret_cast<uint4*>(to)[i] = reinterpret_cast<const uint4*>(from)[i];
  }
}

}  // namespace rt
