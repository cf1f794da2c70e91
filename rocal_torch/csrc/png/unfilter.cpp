// Each unit depends on the one before it, so a single row leaves the processor mostly idle. Here
// each lane of a vector works on a row of its own, one unit behind the row above it.

#include "unfilter.h"

#include <algorithm>
#include <cstring>

#include "../runtime/scratch.h"
#include "../runtime/simd.h"

namespace rt {
namespace {

constexpr int kLanes = 4, kRows = Unfilterer::kRowsAtOnce, kVectors = kRows / kLanes;
using Bytes = u8 __attribute__((vector_size(4 * kLanes)));
using Units = u32 __attribute__((vector_size(4 * kLanes)));

enum FilterType { kNone, kSub, kUp, kAverage, kPaeth };

// Returns whichever of the three is nearest to left + up - corner, without leaving 8 bits.
RT_INLINE Bytes paeth(Bytes left, Bytes up, Bytes corner) {
  const Bytes low = left < up ? left : up, high = left < up ? up : left;
  const Bytes at_least_low = corner < low ? low : corner;
  const Bytes at_most_high = corner < high ? corner : high;
  const Bytes above_low = at_least_low - low, below_high = high - at_most_high;
  return above_low <= below_high >> 1 ? high : below_high <= above_low >> 1 ? low : corner;
}

// The filters of kLanes rows. With some inputs set to zero, Paeth's predictor is also None, Sub or
// Up.
struct Lanes {
  Units uses_left = {}, uses_up = {}, averages = {};
  Units left = {}, corner = {};

  RT_INLINE void set_filter(int lane, int type) {
    uses_left[lane] = type == kSub || type == kPaeth ? ~0u : 0;
    uses_up[lane] = type == kUp || type == kPaeth ? ~0u : 0;
    averages[lane] = type == kAverage ? ~0u : 0;
  }

  // `above` is the unit above the first lane's. The others lie below the last step's results.
  RT_INLINE void step(Units filtered, u32 above) {
    const Units up = shifted_in(above, left);
    const Bytes mean = Bytes(left & up) + (Bytes(left ^ up) >> 1);
    const Bytes nearest =
        paeth(Bytes(left & uses_left), Bytes(up & uses_up), Bytes(corner & (uses_left & uses_up)));
    left = Units(Bytes(filtered) + (mean & Bytes(averages)) + nearest);
    corner = up;
  }

  static RT_INLINE Units shifted_in(u32 first, Units others) {
#if defined(__clang__) || __GNUC__ >= 12
    return __builtin_shufflevector(others, Units{}, 4, 0, 1, 2) | Units{first};
#else
    return __builtin_shuffle(others, Units{}, Units{4, 0, 1, 2}) | Units{first};
#endif
  }
};

struct RowGroup {
  const u8* rows[kRows];  // their filter types
  int unit_bytes, units;
  u32* out;  // [kRows][pitch]. On entry, its last row is the one above the group
  size_t pitch;
};

RT_INLINE void unfilter(const RowGroup& group) {
  Lanes lanes[kVectors];
  const u8* in[kRows];
  u32* out[kRows];
  for (int row = 0; row < kRows; row++) {
    lanes[row / kLanes].set_filter(row % kLanes, group.rows[row][0]);
    in[row] = group.rows[row] + 1 - row * group.unit_bytes;
    out[row] = group.out + row * group.pitch - row;
  }
  const u32* above = group.out + (kRows - 1) * group.pitch;
  const size_t unit_bytes = group.unit_bytes, steps = group.units + kRows - 1;
  for (size_t x = 0; x < steps; x++) {
#pragma GCC unroll 8
    for (int v = kVectors - 1; v >= 0; v--) {
      const u32 first = v * kLanes;
      u32 words[kLanes];
#pragma GCC unroll 8
      for (int i = 0; i < kLanes; i++) std::memcpy(&words[i], in[first + i] + x * unit_bytes, 4);
      Units filtered = {words[0], words[1], words[2], words[3]};
      // A lane that has not reached its row yet must keep giving zeros.
      if (__builtin_expect(x < kRows, 0)) filtered &= Units(Units{0, 1, 2, 3} + first <= u32(x));
      lanes[v].step(filtered, v ? lanes[v - 1].left[kLanes - 1] : above[x]);
#pragma GCC unroll 8
      for (int i = 0; i < kLanes; i++) out[first + i][x] = lanes[v].left[i];
    }
  }
}

#ifdef RT_AVX2
RT_AVX2 void unfilter_avx2(const RowGroup& group) { unfilter(group); }
#endif

void unfilter_on_this_cpu(const RowGroup& group) {
#ifdef RT_AVX2
  if (use_avx2()) return unfilter_avx2(group);
#endif
  unfilter(group);
}

}  // namespace

Unfilterer::Unfilterer(const FilteredRows& rows, int units)
    : rows_(rows), units_(units), pitch_(units + 2 * kRows) {
  thread_local Scratch<u32> memory;
  done_ = memory.take(kRows * pitch_) + kRows;
  std::fill_n(done_ + (kRows - 1) * pitch_, units + kRows, 0);
}

const u32* Unfilterer::next_row() {
  if (next_ % kRows == 0) {
    RowGroup group = {{}, rows_.unit_bytes, units_, done_, pitch_};
    for (int i = 0; i < kRows; i++) {
      group.rows[i] = rows_.data + std::min(next_ + i, rows_.count - 1) * rows_.pitch;
    }
    unfilter_on_this_cpu(group);
  }
  return done_ + next_++ % kRows * pitch_;
}

}  // namespace rt
