// Decodes single Huffman codes of a JPEG scan, for the other JPEG kernels.
//
// A step is the 16-bit result of one table lookup, or 0 if there is none:
//   bits 0-4   how many bits to consume: the code and the value that follows it
//   bits 5-8   the size of that value (SSSS in the JPEG standard)
//   bits 9-15  how far the zigzag index advances; an end-of-block code adds 64
//
// kAcSingle gives the step of one AC code. kDcGroup and kAcGroup combine as many consecutive codes
// as one lookup can see, for callers that only skip over coefficients.
//
// `next_bits` always holds the next 32 bits of the scan, with the first in the highest bit.
#pragma once

#include "../shared/gpu_job.h"

namespace rt {

// JPEG assigns the long codes to the top of the code space. A table is therefore indexed by the
// next 10 bits, except that it uses all of the next 16 where those are at least kTailStart.
constexpr int kLookupBits = 10;
constexpr int kTailStart = 65536 - 512;
constexpr int kTailIndex = kTailStart >> (16 - kLookupBits);
static_assert(kTailIndex + 512 <= kLookupSize, "kLookupSize must include the 16-bit entries");

// A group advances the zigzag index by at most this much before its last code. Past the index 63 -
// kMaxGroupAdvance a group could run over the end of the block, so single steps are used.
constexpr int kMaxGroupAdvance = 8;

constexpr u32 kRestartMarker = 0xFFFF;  // no Huffman code is all ones

__device__ inline u32 step_bits(u32 step) { return step & 31; }
__device__ inline u32 step_value_bits(u32 step) { return step >> 5 & 15; }
__device__ inline u32 step_advance(u32 step) { return step >> 9; }

__device__ inline int lookup_index(u32 next_bits) {
  return max_of(int(next_bits >> (32 - kLookupBits)),
                int(next_bits >> 16) - (kTailStart - kTailIndex));
}

// Returns the step of the next code by searching the code lengths, or 0 if the code is invalid.
__device__ inline u32 search_step(const HuffmanSpec& spec, bool is_dc, u32 next_bits) {
  const HuffmanCode code = search_code(spec, next_bits);
  if (!code.length) return 0;
  const u32 advance = is_dc ? 1 : code.ends_block() ? 64 : code.run + 1;
  return (code.length + code.size) | code.size << 5 | advance << 9;
}

// Returns the signed value that follows the next code.
__device__ inline int value_of(u32 step, u32 next_bits) {
  return signed_value(next_bits, step_bits(step), step_value_bits(step));
}

__device__ inline u32 join_words(u32 high, u32 low, u32 bit) {
  return u32((u64(high) << 32 | low) << (bit & 31) >> 32);
}

__device__ inline const u32* scan_of(const Job& job, const JpegTask& task) {
  return job.at<u32>(task.tables + sizeof(JpegTables));
}

// Returns the 32 bits of the scan that start at position `bit`.
__device__ inline u32 peek(const u32* scan, u32 bit) {
  return join_words(swap_bytes(scan[bit / 32]), swap_bytes(scan[bit / 32 + 1]), bit);
}

// Copies `count` lookup tables to shared memory. Call __syncthreads() before reading them.
__device__ inline void copy_lookups(u16* to, const u16* from, int count) {
  for (int i = threadIdx.x; i < count * kLookupSize / 8; i += blockDim.x) {
    reinterpret_cast<uint4*>(to)[i] = reinterpret_cast<const uint4*>(from)[i];
  }
}

}  // namespace rt
