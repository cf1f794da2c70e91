#include "staged_regions.h"

#include "decoder.h"

namespace rt {

StagedRegions::StagedRegions(const std::vector<Record*>& records, const BatchTargets& targets)
    : targets_(targets) {
  constexpr size_t kMaxRegionBytes = 1 << 20;
  for (int i = 0; i < int(records.size()); i++) {
    if (records[i]->route != Route::kCpu) continue;
    const Region region = region_of(i);
    const size_t bytes = size_t(4) * region.x.count * region.y.count;
    if (!bytes || bytes > kMaxRegionBytes) continue;
    records_.push_back(records[i]), samples_.push_back(i);
    starts_.push_back(starts_.back() + round_up(bytes, 64));
  }
}

void StagedRegions::decode(int i, u8* staging) const {
  records_[i]->decoder->decode(*records_[i], copy_of(region_of(samples_[i]), staging + starts_[i]));
}

GpuBatch StagedRegions::plan(const u8* staging, size_t capacity) const {
  return GpuBatch::upload_in_groups(
      staging, starts_, capacity, [&](int i, i64 pixels, GpuPlanner& planner, GpuBatch::Group&) {
        const Region region = region_of(samples_[i]);
        GpuTarget target = targets_.on_gpu(samples_[i]);
        target.window.x.start -= region.x.first, target.window.y.start -= region.y.first;
        planner.add_pixels(pixels, region.x.count, target);
      });
}

}  // namespace rt
