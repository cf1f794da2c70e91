// The serial part of decoding a JPEG that has several scans.
//
// To step over a block in a refining scan, it is enough to know which of its coefficients are not
// zero. So this keeps a 64-bit mask for each block, and never computes an AC coefficient.
#pragma once

#include "multi_scan.h"

namespace rt {

// Fills in the DC coefficients, the positions and `is_valid` of a staged file. It reads every scan
// to its end, so that the result does not depend on a crop.
void locate_blocks(const StagedMultiScan& staged, const JpegHeader& header);

}  // namespace rt
