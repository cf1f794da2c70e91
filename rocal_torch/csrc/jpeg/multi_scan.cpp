#include "multi_scan.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "../shared/multi_scan_job.h"
#include "scan.h"

namespace rt {
namespace {

constexpr size_t kMaxStagedBytes = 255 << 20;  // so that a bit's position is below kInEndRun
// With this many, the positions take as much memory as libjpeg's coefficients would.
constexpr int kMaxBandsPerComponent = 32;

bool holds_each_bit_once(const std::vector<Scan>& scans, int components) {
  constexpr int kNothing = -1;
  int lowest_bit[3][64], bands[3] = {};
  for (int* lowest : lowest_bit) std::fill_n(lowest, 64, kNothing);
  for (const Scan& scan : scans) {
    for (const ScanComponent& part : scan.components) {
      int* lowest = lowest_bit[part.index];
      if (scan.first > 0 && lowest[0] == kNothing) return false;
      if (scan.last > 0 && ++bands[part.index] > kMaxBandsPerComponent) return false;
      for (int k = scan.first; k <= scan.last; k++) {
        if (lowest[k] != (scan.refines ? scan.shift + 1 : kNothing)) return false;
        lowest[k] = scan.shift;
      }
    }
  }
  return std::all_of(lowest_bit, lowest_bit + components,
                     [](const int* lowest) { return std::count(lowest, lowest + 64, 0) == 64; });
}

}  // namespace

StagedMultiScan stage_multi_scan(const u8* data, size_t size, const JpegHeader& header,
                                 BatchMemory& memory) {
  MultiScanTables tables = {};
  StagedMultiScan staged;
  staged.scans = list_scans(data, size, tables.quant);
  if (!holds_each_bit_once(staged.scans, header.components)) return {};

  const auto reserve = [&](size_t bytes) {
    return u32(std::exchange(staged.size, staged.size + round_up(bytes, 4)));
  };
  reserve(sizeof tables);
  size_t blocks[3] = {};
  for (int c = 0; c < header.components; c++) {
    BlockGrid& grid = tables.grid[c];
    grid = {header.blocks_across(c), header.blocks_down(c)};
    blocks[c] = size_t(grid.across) * grid.down;
    grid.dc = reserve(sizeof(i16) * blocks[c]);
  }
  if (blocks[0] + blocks[1] + blocks[2] > 8 * size) return {};  // each needs a bit for its DC

  std::vector<Band> bands;
  for (const Scan& scan : staged.scans) {
    const int c = scan.components[0].index;
    const int mcus = scan.is_interleaved() ? header.mcus() : int(blocks[c]);
    StagedMultiScan::Place& place = staged.places.emplace_back();
    place.mcus = mcus, place.interval_mcus = scan.restart_interval ? scan.restart_interval : mcus;
    place.data = reserve(scan.end - scan.begin + 2);
    place.interval_ends = reserve(sizeof(u32) * place.intervals());
    if (scan.last == 0) continue;
    for (const ScanComponent& part : scan.components) {
      bands.push_back({part.ac, part.index, std::max(scan.first, 1), scan.last, scan.shift,
                       scan.refines, reserve(sizeof(u32) * blocks[part.index])});
    }
  }
  tables.band_count = int(bands.size());
  tables.bands = reserve(sizeof(Band) * bands.size());
  reserve(kMaxBlockBytes);
  if (staged.size > kMaxStagedBytes) return {};

  u8* out = staged.memory = memory.take(staged.size);
  std::memcpy(out, &tables, sizeof tables);
  std::memcpy(out + tables.bands, bands.data(), sizeof(Band) * bands.size());
  for (size_t i = 0; i < staged.scans.size(); i++) {
    const StagedMultiScan::Place& place = staged.places[i];
    if (!unstuff_scan(data, staged.scans[i], place.intervals(), out + place.data,
                      reinterpret_cast<u32*>(out + place.interval_ends))) {
      return {};
    }
  }
  return staged;
}

}  // namespace rt
