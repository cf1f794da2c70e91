// Checks the markers after a JPEG's header, and stages its scan for the GPU. Every marker is
// checked, so whether a file loads depends on neither the crop nor the decoder.
#pragma once

#include "header.h"

namespace rt {

enum class ScanEnd {
  kComplete,      // the end marker follows exactly the expected restart markers
  kUnterminated,  // the file stops before any end marker
  kIrregular,     // there is an end marker, but an earlier marker is missing or misplaced
};

struct StagedScan {
  int bits = 0;
  size_t interval_ends = 0;  // offset from the tables
};

ScanEnd check_scan(const u8* data, size_t size, const JpegHeader& header);

// Counts the scans that libjpeg would find, even in a damaged file. Returns 0 for other formats.
size_t count_scans(const u8* data, size_t size);

// Whether the kernels can take the file. They cannot if the scan is too short for the stated image
// size, or too long to address.
bool can_stage(size_t size, const JpegHeader& header);

size_t staged_size(size_t size, const JpegHeader& header);

// Checks the scan, and writes it to `out` as JpegTables describes, in at most staged_size bytes.
ScanEnd stage_scan(const u8* data, size_t size, const JpegHeader& header, const JpegTables& tables,
                   u8* out, StagedScan& staged);

// Writes one of several scans to `out` in the same way, in at most two bytes more than it has in
// the file. Returns false unless it has exactly this many restart intervals.
bool unstuff_scan(const u8* data, const Scan& scan, int intervals, u8* out, u32* interval_ends);

}  // namespace rt
