// Lets the GPU resample the images that only the CPU can decode. The CPU decodes the regions that
// the outputs need into memory that is then uploaded.
#pragma once

#include "../runtime/gpu_batch.h"

namespace rt {

class StagedRegions {
 public:
  // Selects the kCpu records whose region is small. A larger one would take far more pinned memory
  // than its output.
  StagedRegions(const std::vector<Record*>& records, const BatchTargets& targets);

  size_t bytes() const { return starts_.back(); }
  // The selected records, and their positions in the batch.
  const std::vector<Record*>& records() const { return records_; }
  const std::vector<int>& samples() const { return samples_; }

  // Decodes the i-th region into `staging`, which has room for bytes(). If that fails, the record's
  // route changes, and the GPU's output for it is meaningless.
  void decode(int i, u8* staging) const;
  GpuBatch plan(const u8* staging, size_t capacity) const;

 private:
  Region region_of(int sample) const {
    return needed_region(targets_.windows[sample], targets_.style);
  }

  BatchTargets targets_;
  std::vector<Record*> records_;
  std::vector<int> samples_;
  std::vector<size_t> starts_ = {0};  // the offset of each region's pixels in the staging buffer
};

}  // namespace rt
