#include "gpu_batch.h"

#include <algorithm>

namespace rt {
namespace {

GpuPlanner::Allocate allocator_of(GpuGroup& group) {
  return [&group](size_t bytes) {
    const size_t offset = group.scratch_bytes;
    group.scratch_bytes += (bytes + 127) / 128 * 128;
    return i64(offset);
  };
}

}  // namespace

std::vector<GpuGroup> plan_jpegs(const std::vector<Record*>& records, const u8* arena,
                                 const BatchTargets& targets, size_t budget) {
  // In the arena's order, a group's scans lie together and take one copy.
  std::vector<int> staged;
  for (size_t i = 0; i < records.size(); i++) {
    if (records[i]->route == kKernels) staged.push_back(int(i));
  }
  std::sort(staged.begin(), staged.end(),
            [&](int a, int b) { return records[a]->data < records[b]->data; });

  std::vector<GpuGroup> groups;
  for (auto next = staged.begin(); next != staged.end();) {
    GpuGroup& group = groups.emplace_back();
    GpuPlanner planner(targets.style, allocator_of(group));
    group.arena_start = records[*next]->data - arena;
    do {
      const Record& record = *records[*next];
      const size_t at = record.data - arena;
      planner.add_jpeg(record, i64(at - group.arena_start), targets.windows[*next],
                       targets.offsets[*next]);
      group.arena_end = at + record.size;
      group.samples.push_back(*next);
    } while (++next != staged.end() &&
             group.scratch_bytes + group.arena_end - group.arena_start < budget);
    group.staging_offset = allocator_of(group)(group.arena_end - group.arena_start);
    group.plan = planner.finish(group.staging_offset, targets.tone);
  }
  return groups;
}

GpuGroup plan_pixels(const std::vector<PackedImage>& images, const BatchTargets& targets) {
  GpuGroup group;
  GpuPlanner planner(targets.style, allocator_of(group));
  for (size_t i = 0; i < images.size(); i++) {
    planner.add_pixels(images[i].offset, images[i].width, targets.windows[i], targets.offsets[i]);
  }
  group.plan = planner.finish(0, targets.tone);
  return group;
}

}  // namespace rt
