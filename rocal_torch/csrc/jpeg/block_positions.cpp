#include "block_positions.h"

#include <algorithm>
#include <cstring>

#include "../runtime/simd.h"
#include "../shared/multi_scan_job.h"

namespace rt {
namespace {

// What a code does to the walk. Lookup tables hold one for each value of the next kLookupBits.
struct Step {
  enum Kind : u8 { kZeros, kValue, kEnd, kInvalid, kLong };
  u8 bits;  // of the code and what follows it: a value, or the length of a run of kEnd
  u8 run, size;
  Kind kind;
};

class StepTable {
 public:
  static constexpr int kLookupBits = 10;
  enum Use { kDc, kSequentialAc, kProgressiveAc };

  // A value of more than `max_size` bits is invalid.
  void build(const HuffmanSpec& spec, Use use, u32 max_size) {
    spec_ = &spec, use_ = use, max_size_ = max_size;
    Step* next = lookup_;
    const u8* symbol = spec.symbols;
    for (u32 length = 1; length <= kLookupBits; length++) {
      for (int i = 0; i < spec.counts[length - 1]; i++, symbol++) {
        const Step step = step_of({length, u32(*symbol >> 4), *symbol & 15u});
        next = std::fill_n(next, 1 << (kLookupBits - length), step);
      }
    }
    std::fill(next, std::end(lookup_), Step{0, 0, 0, Step::kLong});
  }

  const Step* lookup(u64 window) const { return lookup_ + (window >> (64 - kLookupBits)); }

  // For a step of the kind kLong. The result is valid until the next call.
  __attribute__((noinline)) const Step* search(u64 window) {
    found_ = step_of(search_code(*spec_, u32(window >> 32)));
    return &found_;
  }

 private:
  Step step_of(HuffmanCode code) const {
    const u8 run = u8(code.run), size = u8(code.size);
    if (!code.length || size > max_size_) return {0, 0, 0, Step::kInvalid};
    if (use_ != kDc && code.ends_block()) {
      const u8 extra_bits = use_ == kProgressiveAc ? run : 0;
      return {u8(code.length + extra_bits), 0, extra_bits, Step::kEnd};
    }
    return {u8(code.length + size), run, size, size ? Step::kValue : Step::kZeros};
  }

  Step lookup_[1 << kLookupBits], found_;
  const HuffmanSpec* spec_;
  Use use_;
  u32 max_size_;
};

// Returns at least 57 bits, from the position `bit` on.
RT_INLINE u64 peek(const u8* memory, u32 bit) {
  u64 word;
  std::memcpy(&word, memory + bit / 8, sizeof word);
  return __builtin_bswap64(word) << bit % 8;
}

// A position in a scan, and the step that starts there. Each step depends on the one before, so
// latency sets the speed. The next one is therefore looked up without waiting for a new window.
struct Cursor {
  RT_INLINE Cursor(const u8* memory, StepTable& table, u32 bit)
      : memory(memory), table(table), bit(bit), window(peek(memory, bit)) {
    step = table.lookup(window);
  }

  RT_INLINE void skip_few(u32 bits) {
    step = table.lookup(window << bits);
    window = peek(memory, bit += bits);
  }

  RT_INLINE void skip(u32 bits) {
    if (__builtin_expect(bits <= 57 - StepTable::kLookupBits, 1)) return skip_few(bits);
    window = peek(memory, bit += bits);
    step = table.lookup(window);
  }

  // Whether the step passes over coefficients. If not, it is kEnd or kInvalid.
  RT_INLINE bool has_coefficients() {
    if (__builtin_expect(step->kind <= Step::kValue, 1)) return true;
    if (__builtin_expect(step->kind == Step::kLong, 0)) step = table.search(window);
    return step->kind <= Step::kValue;
  }

  // Passes over a kEnd step, and returns how many more blocks it ends.
  RT_INLINE u32 end_block() {
    const u32 mask = (1u << step->size) - 1;
    const u32 more = mask + (u32(window >> (64 - step->bits)) & mask);
    skip_few(step->bits);
    return more;
  }

  const u8* const memory;
  StepTable& table;
  u32 bit;
  u64 window;
  const Step* step;
};

// Passes over one block of a scan that does not refine. Returns false if it is invalid.
RT_INLINE bool skip_first_bits(Cursor& cursor, u32 first, u32 last, u64& nonzero, u32& end_run) {
  u32 k = first;
  do {
    if (!cursor.has_coefficients()) {
      if (cursor.step->kind == Step::kInvalid) return false;
      end_run = cursor.end_block();
      return true;
    }
    k += cursor.step->run;
    nonzero |= u64(cursor.step->kind) << (k & 63);
    cursor.skip_few(cursor.step->bits);
  } while (++k <= last);
  return k == last + 1;
}

// Returns only the set bit of `mask` that has `n` others below it, or 0 if there is none.
template <bool kHasPdep>
RT_INLINE u64 nth_set_bit(u64 mask, u32 n) {
#ifdef RT_BMI2
  if constexpr (kHasPdep) {
    u64 bit;  // The intrinsic could not be inlined into a template that also serves other CPUs.
    asm("pdep %2, %1, %0" : "=r"(bit) : "r"(u64(1) << n), "r"(mask));
    return bit;
  }
#endif
  for (; n; n--) mask &= mask - 1;
  return mask & -mask;
}

// Passes over one block of a refining scan. A step skips `run` coefficients that are still zero,
// and each of the others on the way has one correction bit.
template <bool kHasPdep>
RT_INLINE bool skip_refinement(Cursor& cursor, u32 first, u32 last, u64 band, u64& nonzero,
                               u32& end_run) {
  const u64 earlier = nonzero & band;
  u64 zeros = ~nonzero & band;
  u32 k = first;
  do {
    if (!cursor.has_coefficients()) {
      if (cursor.step->kind == Step::kInvalid) return false;
      end_run = cursor.end_block();
      cursor.skip(__builtin_popcountll(earlier >> k));
      return true;
    }
    const Step& step = *cursor.step;
    const u64 target = nth_set_bit<kHasPdep>(zeros, step.run);
    if (!target) return false;
    const u32 at = __builtin_ctzll(target);
    nonzero |= u64(step.kind) << at;
    zeros &= -target << 1;
    cursor.skip(step.bits - step.run - k + at);
    k = at + 1;
  } while (k <= last);
  return true;
}

// The blocks `first` to `end` of a restart interval, and its data.
struct Interval {
  int first, end;
  u32 first_bit, end_bit;
};

template <bool kRefines, bool kHasPdep>
RT_INLINE bool walk_band(u8* memory, const Band& band, StepTable& table, u64* masks,
                         Interval interval) {
  auto* positions = reinterpret_cast<u32*>(memory + band.positions);
  const u32 first = band.first, last = band.last;
  const u64 in_band = ~u64(0) >> (63 - last) & ~u64(0) << first;
  Cursor cursor(memory, table, interval.first_bit);
  for (int block = interval.first; block < interval.end;) {
    positions[block] = cursor.bit;
    u64 nonzero = masks[block];
    u32 end_run = 0;
    const bool is_valid =
        kRefines ? skip_refinement<kHasPdep>(cursor, first, last, in_band, nonzero, end_run)
                 : skip_first_bits(cursor, first, last, nonzero, end_run);
    masks[block++] = nonzero;
    if (!is_valid || cursor.bit > interval.end_bit) return false;
    if (!end_run) continue;
    u32 bit = cursor.bit;
    for (const int end = std::min<int>(block + end_run, interval.end); block < end; block++) {
      positions[block] = bit | kInEndRun;
      if (kRefines) bit += __builtin_popcountll(masks[block] & in_band);
    }
    if (bit > interval.end_bit) return false;
    if (kRefines) cursor.skip(bit - cursor.bit);
  }
  return true;
}

bool walk_band_portably(u8* memory, const Band& band, StepTable& table, u64* masks,
                        Interval interval) {
  return band.refines ? walk_band<true, false>(memory, band, table, masks, interval)
                      : walk_band<false, false>(memory, band, table, masks, interval);
}

#ifdef RT_BMI2
RT_BMI2 bool walk_band_with_bmi2(u8* memory, const Band& band, StepTable& table, u64* masks,
                                 Interval interval) {
  return band.refines ? walk_band<true, true>(memory, band, table, masks, interval)
                      : walk_band<false, true>(memory, band, table, masks, interval);
}
#endif

class ScanWalker {
 public:
  ScanWalker(const JpegHeader& header, u8* memory)
      : header_(header),
        memory_(memory),
        grids_(reinterpret_cast<MultiScanTables*>(memory)->grid),
        bands_(at<Band>(reinterpret_cast<MultiScanTables*>(memory)->bands)) {
    size_t starts[4] = {};
    for (int c = 0; c < 3; c++) starts[c + 1] = starts[c] + grids_[c].across * grids_[c].down;
    thread_local Scratch<u64> scratch;
    u64* masks = scratch.take(starts[3]);
    std::fill_n(masks, starts[3], 0);
    for (int c = 0; c < 3; c++) masks_[c] = masks + starts[c];
  }

  // Call it for each scan in turn. Returns false if one is invalid.
  bool walk(const Scan& scan, const StagedMultiScan::Place& place) {
    build_tables(scan);
    const int length = place.interval_mcus;
    const u32* ends = at<u32>(place.interval_ends);
    for (int i = 0; i < place.intervals(); i++) {
      const Interval interval = {i * length, std::min((i + 1) * length, place.mcus),
                                 8 * place.data + (i ? ends[i - 1] + 16 : 0),
                                 8 * place.data + ends[i]};
      if (!(scan.first ? walk_ac(scan, interval) : walk_mcus(scan, interval))) return false;
    }
    bands_ += scan.last ? scan.components.size() : 0;
    return true;
  }

 private:
  template <class T>
  T* at(u32 offset) const {
    return reinterpret_cast<T*>(memory_ + offset);
  }

  void build_tables(const Scan& scan) {
    const u32 max_ac_size = scan.refines ? 1 : 14 - scan.shift;  // a coefficient must fit an i16
    const auto ac_use = scan.first ? StepTable::kProgressiveAc : StepTable::kSequentialAc;
    for (size_t i = 0; i < scan.components.size(); i++) {
      const ScanComponent& part = scan.components[i];
      if (!scan.first && !scan.refines) dc_tables_[i].build(part.dc, StepTable::kDc, 15);
      if (scan.last) ac_tables_[i].build(part.ac, ac_use, max_ac_size);
    }
  }

  bool walk_ac(const Scan& scan, Interval interval) {
    auto* walk = walk_band_portably;
#ifdef RT_BMI2
    if (use_bmi2()) walk = walk_band_with_bmi2;
#endif
    return walk(memory_, *bands_, ac_tables_[0], masks_[scan.components[0].index], interval);
  }

  // Walks a scan that has DC coefficients, which may interleave several components.
  bool walk_mcus(const Scan& scan, Interval interval) {
    const bool is_interleaved = scan.is_interleaved();
    const int across =
        is_interleaved ? header_.mcus_across() : grids_[scan.components[0].index].across;
    int predictions[3] = {};
    u32 bit = interval.first_bit;
    int column = interval.first % across, row = interval.first / across;
    for (int mcu = interval.first; mcu < interval.end; mcu++) {
      for (size_t i = 0; i < scan.components.size(); i++) {
        const int c = scan.components[i].index;
        const int h = is_interleaved ? header_.h[c] : 1, v = is_interleaved ? header_.v[c] : 1;
        const BlockGrid& grid = grids_[c];
        for (int y = row * v; y < (row + 1) * v; y++) {
          for (int x = column * h; x < (column + 1) * h; x++) {
            const int block = x < grid.across && y < grid.down ? y * grid.across + x : -1;
            if (!walk_block(scan, i, block, predictions[i], bit) || bit > interval.end_bit)
              return false;
          }
        }
      }
      if (++column == across) column = 0, row++;
    }
    return true;
  }

  // `block` is negative if it only pads its MCU.
  RT_INLINE bool walk_block(const Scan& scan, size_t part, int block, int& prediction, u32& bit) {
    i16* dc = at<i16>(grids_[scan.components[part].index].dc);
    const u64 window = peek(memory_, bit);
    if (scan.refines) {
      if (block >= 0) dc[block] |= i16(window >> 63 << scan.shift);
      bit++;
      return true;
    }
    const Step* step = dc_tables_[part].lookup(window);
    if (step->kind == Step::kLong) step = dc_tables_[part].search(window);
    if (step->kind == Step::kInvalid) return false;
    prediction += signed_value(u32(window >> 32), step->bits, step->size);
    bit += step->bits;
    const int value = prediction * (1 << scan.shift);
    if (value != i16(value)) return false;
    if (block >= 0) dc[block] = i16(value);
    if (!scan.last) return true;

    if (block >= 0) at<u32>(bands_[part].positions)[block] = bit;
    Cursor cursor(memory_, ac_tables_[part], bit);
    u64 nonzero = 0;
    u32 end_run;
    const bool is_valid = skip_first_bits(cursor, 1, 63, nonzero, end_run);
    bit = cursor.bit;
    return is_valid;
  }

  const JpegHeader& header_;
  u8* const memory_;
  const BlockGrid* const grids_;
  const Band* bands_;  // the first of the current scan
  u64* masks_[3];      // for each block, the zigzag indices of its nonzero AC coefficients so far
  StepTable dc_tables_[3], ac_tables_[3];  // for each component of the current scan
};

}  // namespace

void locate_blocks(const StagedMultiScan& staged, const JpegHeader& header) {
  ScanWalker walker(header, staged.memory);
  for (size_t i = 0; i < staged.scans.size(); i++) {
    if (!walker.walk(staged.scans[i], staged.places[i])) return;
  }
  reinterpret_cast<MultiScanTables*>(staged.memory)->is_valid = 1;
}

}  // namespace rt
