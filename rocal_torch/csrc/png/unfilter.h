// Undoes PNG's filters, which predict each byte from those to the left, above and to the upper
// left.
#pragma once

#include <cstddef>

#include "../shared/prelude.h"

namespace rt {

constexpr int kLastFilterType = 4;

// A filter's unit is a pixel, or a byte if pixels are smaller. Here it has up to four bytes.
struct FilteredRows {
  // Reads may go this many bytes beyond the rows, in either direction.
  static constexpr int kSlack = 64;

  const u8* data;  // each row starts with its filter type, which must be valid
  size_t pitch;
  int count;
  int unit_bytes;
};

// Gives the rows one after another, as a u32 for each unit. Its other bytes are unspecified.
class Unfilterer {
 public:
  // Only the first `units` of each row are computed, since none depends on those to its right.
  Unfilterer(const FilteredRows& rows, int units);

  const u32* next_row();

  static constexpr int kRowsAtOnce = 8;

 private:
  const FilteredRows rows_;
  const int units_;
  const size_t pitch_;
  u32* done_;  // [kRowsAtOnce][pitch_], with a margin on both sides of each row
  int next_ = 0;
};

}  // namespace rt
