#include "scan.h"

#include <algorithm>
#include <cstring>

#include "../runtime/simd.h"

namespace rt {
namespace {

constexpr size_t kMaxScanBytes = 128 << 20;  // so that a bit's position fits an int

size_t interval_ends_offset(size_t size, const JpegHeader& header) {
  return sizeof(JpegTables) + round_up(size - header.scan_start + kScanPadding, 4);
}

#ifdef RT_AVX2
// Staging memory is not in the cache, so each write would wait for its cache line. Prefetching
// makes the whole loader 10% faster on few cores. AVX-512's byte compression adds nothing to that.
constexpr int kWriteAhead = 2048;

// Copies scan data without its stuffed zeros, and stops at a marker or a little before `end`. `out`
// never advances further than `in`, so the vector stores stay within the staged size.
RT_AVX2 void unstuff_avx2(const u8*& in_ref, const u8* end, u8*& out_ref) {
  const u8* in = in_ref;
  u8* out = out_ref;
  const __m256i all_ones = _mm256_set1_epi8(-1);
  while (end - in > 128) {
    __builtin_prefetch(out + kWriteAhead, 1);
    __builtin_prefetch(in + kWriteAhead);  // nor is a file that a worker has read
    const __m256i low = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(in));
    const __m256i high = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(in + 32));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(out), low);
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + 32), high);
    u64 found = u32(_mm256_movemask_epi8(_mm256_cmpeq_epi8(low, all_ones))) |
                u64(_mm256_movemask_epi8(_mm256_cmpeq_epi8(high, all_ones))) << 32;
    if (!found) {
      in += 64;
      out += 64;
      continue;
    }
    const int before = __builtin_ctzll(found);
    in += before;
    out += before;
    if (in[1] != 0) break;
    in += 2;
    out++;
  }
  in_ref = in;
  out_ref = out;
}

// Skips scan data, and stops a little before a marker or `end`.
RT_AVX2 const u8* skip_data_avx2(const u8* in, const u8* end) {
  for (; end - in > 33; in += 32) {
    const __m256i bytes = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(in));
    const __m256i next = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(in + 1));
    const __m256i is_ff = _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(-1));
    if (!_mm256_testz_si256(is_ff, next)) break;
  }
  return in;
}
#endif

// Returns the next marker's code and moves `in` past it, or returns -1 at the end of the file.
// If `out` is not null, the data before the marker is copied there without its stuffed zeros.
int next_marker(const u8*& in, const u8* end, u8*& out) {
  for (;;) {
#ifdef RT_AVX2
    if (out && use_avx2()) unstuff_avx2(in, end, out);
    if (!out && use_avx2()) in = skip_data_avx2(in, end);
#endif
    const auto* found = static_cast<const u8*>(std::memchr(in, 0xFF, end - in));
    if (!found) return -1;
    if (out) {
      std::memcpy(out, in, found - in);
      out += found - in;
    }
    for (in = found; in < end && *in == 0xFF;) in++;
    if (in == end) return -1;
    const int code = *in++;
    if (code != 0 || in - found > 2) return code;  // libjpeg's two bit readers differ on FF FF 00
    if (out) *out++ = 0xFF;
  }
}

ScanEnd look_for_end(const u8* in, const u8* end, ScanEnd if_found) {
  u8* no_output = nullptr;
  for (int code; (code = next_marker(in, end, no_output)) >= 0;) {
    if (code == kEndOfImage) return if_found;
  }
  return ScanEnd::kUnterminated;
}

struct ScanMarkers {
  bool has_every_interval;
  int next;  // the code of the marker after them, or -1 at the end of the file
};

// Follows a scan's restart intervals, and stages them unless `out` and `interval_ends` are null.
ScanMarkers follow_intervals(const u8*& in, const u8* end, int intervals, u8* out,
                             u32* interval_ends) {
  const u8* const first = out;
  for (int interval = 0;; interval++) {
    const int code = next_marker(in, end, out);
    if (out) interval_ends[interval] = u32(out - first) * 8;
    const bool is_restart = code == kFirstRestart + interval % 8;
    if (interval == intervals - 1) {
      // Some cameras close the last interval with a restart marker too.
      u8* no_output = nullptr;
      return {true, is_restart ? next_marker(in, end, no_output) : code};
    }
    if (!is_restart) return {false, code};
    if (out) out = static_cast<u8*>(std::memset(out, 0xFF, 2)) + 2;
  }
}

ScanEnd follow_single_scan(const u8* in, const u8* end, int intervals, u8* out,
                           u32* interval_ends) {
  const auto [has_every_interval, next] = follow_intervals(in, end, intervals, out, interval_ends);
  if (next < 0) return ScanEnd::kUnterminated;
  if (next != kEndOfImage) return look_for_end(in, end, ScanEnd::kIrregular);
  return has_every_interval ? ScanEnd::kComplete : ScanEnd::kIrregular;
}

}  // namespace

ScanEnd check_scan(const u8* data, size_t size, const JpegHeader& header) {
  const u8 *scan = data + header.scan_start, *end = data + size;
  // With several scans, libjpeg reads them all before any output, and so checks them itself.
  if (!header.single_scan) return look_for_end(scan, end, ScanEnd::kComplete);
  return follow_single_scan(scan, end, header.intervals(), nullptr, nullptr);
}

size_t count_scans(const u8* data, size_t size) {
  if (!starts_as_jpeg(data, size)) return 0;
  const u8 *in = data + 2, *end = data + size;
  u8* no_output = nullptr;
  size_t scans = 0;
  // An end marker before any scan only closes a tables-only image.
  for (int code;
       (code = next_marker(in, end, no_output)) >= 0 && !(code == kEndOfImage && scans);) {
    const bool has_length = code >= kBaseline && (code < kFirstRestart || code > kEndOfImage);
    if (has_length && end - in >= 2) in += std::min<ptrdiff_t>(in[0] << 8 | in[1], end - in);
    scans += code == kStartOfScan;
  }
  return scans;
}

bool can_stage(size_t size, const JpegHeader& header) {
  const size_t bytes = size - header.scan_start;
  const size_t min_bits = 2 * size_t(header.mcus()) * header.blocks_per_mcu();
  return header.suits_kernels && bytes <= kMaxScanBytes && bytes * 8 >= min_bits;
}

size_t staged_size(size_t size, const JpegHeader& header) {
  return interval_ends_offset(size, header) + sizeof(u32) * header.intervals();
}

ScanEnd stage_scan(const u8* data, size_t size, const JpegHeader& header, const JpegTables& tables,
                   u8* out, StagedScan& staged) {
  std::memcpy(out, &tables, sizeof tables);
  staged.interval_ends = interval_ends_offset(size, header);
  u8* scan = out + sizeof tables;
  auto* ends = reinterpret_cast<u32*>(out + staged.interval_ends);
  const ScanEnd end =
      follow_single_scan(data + header.scan_start, data + size, header.intervals(), scan, ends);
  if (end != ScanEnd::kComplete) return end;
  staged.bits = int(ends[header.intervals() - 1]);
  std::memset(scan + staged.bits / 8, 0, kScanPadding);
  return staged.bits ? end : ScanEnd::kIrregular;
}

bool unstuff_scan(const u8* data, const Scan& scan, int intervals, u8* out, u32* interval_ends) {
  const u8 *in = data + scan.begin, *end = data + scan.end + 2;
  return follow_intervals(in, end, intervals, out, interval_ends).has_every_interval && in == end;
}

}  // namespace rt
