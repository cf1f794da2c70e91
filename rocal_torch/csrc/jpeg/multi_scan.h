// Stages a JPEG that has several scans for the kernels, as shared/multi_scan_job.h describes.
#pragma once

#include "../runtime/arena.h"
#include "header.h"

namespace rt {

// No block takes more of a scan, so reading can go on this far before its position is checked.
constexpr int kMaxBlockBytes = 320;

struct StagedMultiScan {
  struct Place {
    u32 data, interval_ends;  // offsets, as for a single scan (see JpegTables)
    int mcus, interval_mcus;

    int intervals() const { return divide_up(mcus, interval_mcus); }
  };

  u8* memory = nullptr;  // null if the file was not staged
  size_t size = 0;
  std::vector<Scan> scans;
  std::vector<Place> places;  // of each scan
};

// Copies the tables and the scans to `memory`. Only a file whose scans hold every bit of every
// coefficient exactly once is staged, since libjpeg smooths or patches up the others.
StagedMultiScan stage_multi_scan(const u8* data, size_t size, const JpegHeader& header,
                                 BatchMemory& memory);

}  // namespace rt
