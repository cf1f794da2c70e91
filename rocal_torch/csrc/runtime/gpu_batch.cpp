#include "gpu_batch.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace rt {
namespace {

void check(int status, const char* what) {
  if (status)
    throw DriverError(std::string(what) + " failed with status " + std::to_string(status));
}

}  // namespace

GpuBatch::Group GpuBatch::plan(const std::vector<Record*>& records, const std::vector<int>& samples,
                               const BatchTargets& targets) {
  Group group;
  GpuPlanner planner([&](size_t bytes) { return group.allocate(bytes); });
  group.staged = records[samples.front()]->data;
  for (const int i : samples) {
    const Record& record = *records[i];
    const i64 staged = record.data - group.staged;
    if (record.route == Route::kPixels) {
      planner.add_pixels(staged, record.width(), targets.on_gpu(i));
    } else {
      const GpuTarget target = targets.on_gpu(i);
      planner.add_jpeg(record, staged, &target);
      group.samples.push_back(i);
    }
    group.staged_bytes = record.data + record.size - group.staged;
  }
  group.staged_offset = group.allocate(group.staged_bytes);
  group.plan = planner.finish(group.staged_offset);
  return group;
}

GpuBatch::GpuBatch(const std::vector<Record*>& records, const BatchTargets& targets,
                   size_t capacity) {
  // Sorted by address, a group's staged images form one range of the arena, and so need one upload.
  std::vector<int> staged;
  for (size_t i = 0; i < records.size(); i++) {
    if (records[i]->is_staged(records[i]->decoding.scale_num)) staged.push_back(int(i));
  }
  if (staged.empty()) return;
  std::sort(staged.begin(), staged.end(),
            [&](int a, int b) { return records[a]->data < records[b]->data; });
  if (Group all = plan(records, staged, targets); all.scratch_bytes <= capacity) {
    groups_.push_back(std::move(all));
    return;
  }

  // A group needs at most the sum of what its images need alone, plus the gaps between them.
  std::vector<int> members;
  size_t bytes = 0;
  for (const int i : staged) {
    const size_t alone = plan(records, {i}, targets).scratch_bytes;
    const Record* last = members.empty() ? nullptr : records[members.back()];
    bytes += alone + (last ? records[i]->data - (last->data + last->size) : 0);
    if (last && bytes > capacity) {
      groups_.push_back(plan(records, std::exchange(members, {}), targets));
      bytes = alone;
    }
    members.push_back(i);
  }
  groups_.push_back(plan(records, members, targets));
}

GpuBatch::GpuBatch(const std::vector<PackedImage>& images, const BatchTargets& targets) {
  Group& group = groups_.emplace_back();
  GpuPlanner planner([&](size_t bytes) { return group.allocate(bytes); });
  for (size_t i = 0; i < images.size(); i++) {
    planner.add_pixels(images[i].offset, images[i].width, targets.on_gpu(int(i)));
  }
  group.plan = planner.finish(0);
}

GpuBatch::GpuBatch(GpuPlan plan) {
  Group& group = groups_.emplace_back();
  group.scratch_bytes = plan.tables_offset + plan.tables.size();
  group.plan = std::move(plan);
}

GpuBatch GpuBatch::upload_in_groups(const u8* staging, const std::vector<size_t>& starts,
                                    size_t capacity, const AddItem& add) {
  std::vector<Group> groups;
  const int count = int(starts.size()) - 1;
  for (int first = 0, group_size = count; first < count;) {
    const int end = std::min(first + group_size, count);
    Group group;
    GpuPlanner planner([&](size_t bytes) { return group.allocate(bytes); });
    group.staged = staging + starts[first];
    group.staged_bytes = starts[end] - starts[first];
    group.staged_offset = group.allocate(group.staged_bytes);
    for (int i = first; i < end; i++)
      add(i, group.staged_offset + i64(starts[i] - starts[first]), planner, group);
    group.plan = planner.finish(0);
    if (group.scratch_bytes > capacity && end - first > 1) {
      group_size = std::max(int(0.9 * (end - first) * capacity / group.scratch_bytes), 1);
    } else {
      groups.push_back(std::move(group));
      first = end;
    }
  }
  return GpuBatch(std::move(groups));
}

void GpuBatch::append(GpuBatch other) {
  for (Group& group : other.groups_) groups_.push_back(std::move(group));
}

size_t GpuBatch::scratch_bytes() const {
  size_t largest = 0;
  for (const Group& group : groups_) largest = std::max(largest, group.scratch_bytes);
  return largest;
}

size_t GpuBatch::undivided_bytes() const {
  size_t total = 0;
  for (const Group& group : groups_) total += group.scratch_bytes;
  return total;
}

size_t GpuBatch::table_bytes() const {
  size_t total = 0;
  for (const Group& group : groups_) total += group.plan.tables.size();
  return total;
}

void GpuBatch::submit(const Driver& driver, void* stream, u8* tables, u8* scratch, const u8* source,
                      u8* output) const {
  for (const Group& group : groups_) {
    const GpuPlan& plan = group.plan;
    std::memcpy(tables, plan.tables.data(), plan.tables.size());
    check(driver.upload(scratch + plan.tables_offset, tables, plan.tables.size(), stream),
          "a copy");
    if (group.staged) {
      check(driver.upload(scratch + group.staged_offset, group.staged, group.staged_bytes, stream),
            "a copy");
    }

    Job job = plan.job;
    job.scratch = scratch;
    job.source = source ? source : scratch;
    job.output = output;
    void* arguments[] = {&job};
    for (const Launch& launch : plan.launches) {
      job.first_block = launch.first_block;
      check(driver.launch(driver.kernels.at(launch.kernel), launch.blocks, 1, 1, launch.threads, 1,
                          1, 0, stream, arguments, nullptr),
            launch.kernel);
    }
    if (const size_t size = sizeof(u32) * group.samples.size()) {
      check(driver.download(tables + group.refused_at(), scratch + job.refused, size, stream),
            "a copy");
    }
    tables += plan.tables.size();
  }
}

std::vector<int> GpuBatch::refused(const u8* tables) const {
  std::vector<int> samples;
  for (const Group& group : groups_) {
    const auto* flags = reinterpret_cast<const u32*>(tables + group.refused_at());
    for (size_t i = 0; i < group.samples.size(); i++) {
      if (flags[i]) samples.push_back(group.samples[i]);
    }
    tables += group.plan.tables.size();
  }
  return samples;
}

}  // namespace rt
