// JPEG's Huffman codes. `next_bits` holds the next 32 bits of a scan, with the first in the
// highest.
#pragma once

#include "prelude.h"

namespace rt {

// A Huffman table as a DHT marker segment stores it.
struct HuffmanSpec {
  u8 counts[16];  // the number of codes of each length
  u8 symbols[256];
};

struct HuffmanCode {
  u32 length;  // 0 if the code is invalid
  u32 run;     // the zero coefficients before the value (RRRR in the JPEG standard)
  u32 size;    // the bits of the value that follows the code (SSSS)

  // In a scan of AC coefficients. A run of 15 without a value stands for 16 zeros instead.
  RT_SHARED_FUNCTION bool ends_block() const { return !size && run != 15; }
};

// Finds the next code by searching the code lengths.
RT_SHARED_FUNCTION HuffmanCode search_code(const HuffmanSpec& spec, u32 next_bits) {
  u32 first_code = 0, first_symbol = 0;
  for (u32 length = 1; length <= 16; length++) {
    const u32 count = spec.counts[length - 1], rank = (next_bits >> (32 - length)) - first_code;
    if (rank < count) {
      const u32 symbol = spec.symbols[first_symbol + rank];
      return {length, symbol >> 4, symbol & 15};
    }
    first_symbol += count;
    first_code = (first_code + count) << 1;
  }
  return {0, 0, 0};
}

// Returns the signed value of `size` bits that ends after `bits` of the next bits (RECEIVE and
// EXTEND in the JPEG standard).
RT_SHARED_FUNCTION int signed_value(u32 next_bits, u32 bits, u32 size) {
  const u32 mask = (1u << size) - 1, raw = next_bits >> (32 - bits) & mask;
  return raw > mask >> 1 ? int(raw) : int(raw) - int(mask);
}

}  // namespace rt
