#include "execute.h"

#include <algorithm>
#include <iterator>

#include "../decode/decoder.h"
#include "../pixel_ops/cpu.h"
#include "../runtime/require.h"

namespace rt {
namespace {

using Records = std::vector<const Record*>;

const Record& record_for(const ResampleStep& step, const Records& records) {
  const Record* record = records.at(step.source);
  require(record, "a record for each source");
  require(!record->is_native() ||
              (record->width() == step.from_width && record->height() == step.from_height),
          "a source of the recorded size");
  return *record;
}

class CpuRunner {
 public:
  CpuRunner(const Unit& unit, const i64* addresses) : addresses_(addresses) {
    thread_local Scratch<u8> memory;
    memory_ = memory.take(unit.bytes + 1);
  }

  // Decodes a source once for all its steps, and returns false if that needs Pillow. The record is
  // a copy, because decoding may change it and other units may read it.
  bool decode(Record record, const ResampleStep* steps, size_t count) const {
    if (record.route != Route::kCpu && record.route != Route::kPixels) return false;
    if (count == 1 || record.route == Route::kPixels) {
      for (size_t i = 0; i < count; i++) record.decoder->decode(record, target_of(steps[i]));
      return record.is_native();
    }
    const Region region = needed_region(steps, count);
    thread_local Scratch<u8> decoded;
    u8* pixels = decoded.take(size_t(4) * region.x.count * region.y.count);
    record.decoder->decode(record, copy_of(region, pixels));
    for (size_t i = 0; i < count && record.is_native(); i++) {
      ResampleTarget target = target_of(steps[i]);
      target.window.x.start -= region.x.first, target.window.y.start -= region.y.first;
      resample_image(pixels, region.x.count, target);
    }
    return record.is_native();
  }

  void run(const ResampleStep& step) const {
    resample_image(memory_ + step.from, step.from_width, target_of(step));
  }

  void run(const PixelOpStep& step) const {
    apply_to_image(step.image, step.style, memory_, address_of(step.to));
  }

 private:
  u8* address_of(Place place) const {
    return place.output < 0 ? memory_ + place.offset
                            : reinterpret_cast<u8*>(addresses_[place.output]);
  }

  ResampleTarget target_of(const ResampleStep& step) const {
    return {step.window, step.style, step.lut, address_of(step.to)};
  }

  const i64* addresses_;
  u8* memory_;
};

// Plans units that share the scratch memory. It starts with their intermediate images, and each
// level uses the rest of it anew.
class GpuUnits {
 public:
  GpuUnits(const std::vector<const Unit*>& units, const Records& records, const i64* addresses)
      : units_(units), records_(records), addresses_(addresses) {
    int levels = 0;
    for (const Unit* unit : units) {
      starts_.push_back(add_scratch(reserved_, unit->bytes));
      levels = std::max(levels, unit->levels);
    }
    plan_decoding();
    for (int level = 1; level < levels; level++) plan_resampling(level), plan_pixel_ops(level);
  }

  size_t scratch_bytes() const {
    size_t largest = 0;
    for (const GpuBatch::Group& group : groups) largest = std::max(largest, group.scratch_bytes);
    return largest;
  }

  std::vector<GpuBatch::Group> groups;

 private:
  GpuTarget target_of(const ResampleStep& step, size_t unit) const {
    return {step.window, step.style, step.lut, memory_of(step.to), offset_of(step.to, unit)};
  }

  static int memory_of(Place place) { return place.output < 0 ? kInScratch : kInOutput; }
  i64 offset_of(Place place, size_t unit) const {
    return place.output < 0 ? starts_[unit] + place.offset : addresses_[place.output];
  }

  void plan_decoding() {
    GpuBatch::Group& group = groups.emplace_back();
    group.scratch_bytes = reserved_;
    const u8* end = nullptr;
    for (const Unit* unit : units_) {
      for (const ResampleStep& step : unit->decodes) {
        const Record& record = record_for(step, records_);
        group.staged = group.staged ? std::min(group.staged, record.data) : record.data;
        end = std::max(end, record.data + record.size);
      }
    }
    GpuPlanner planner([&](size_t bytes) { return group.allocate(bytes); });
    std::vector<GpuTarget> targets;
    for (size_t unit = 0; unit < units_.size(); unit++) {
      units_[unit]->for_each_source([&](const ResampleStep* steps, size_t count) {
        const Record& record = *records_[steps->source];
        const i64 staged = record.data - group.staged;
        targets.clear();
        for (size_t i = 0; i < count; i++) targets.push_back(target_of(steps[i], unit));
        if (record.route == Route::kPixels) {
          for (const GpuTarget& target : targets)
            planner.add_pixels(staged, record.width(), target);
        } else {
          planner.add_jpeg(record, staged, targets.data(), count);
          group.samples.push_back(steps->source);
        }
      });
    }
    group.staged_bytes = end - group.staged;
    group.staged_offset = group.allocate(group.staged_bytes);
    group.plan = planner.finish(group.staged_offset);
  }

  void plan_resampling(int level) {
    GpuBatch::Group group;
    group.scratch_bytes = reserved_;
    GpuPlanner planner([&](size_t bytes) { return group.allocate(bytes); });
    for (size_t unit = 0; unit < units_.size(); unit++) {
      for (const ResampleStep& step : units_[unit]->resamples) {
        if (step.level != level) continue;
        planner.add_pixels(starts_[unit] + step.from, step.from_width, target_of(step, unit));
      }
    }
    group.plan = planner.finish(0);
    if (!group.plan.launches.empty()) groups.push_back(std::move(group));
  }

  void plan_pixel_ops(int level) {
    PixelOpPlanner planner(reserved_);
    for (size_t unit = 0; unit < units_.size(); unit++) {
      for (const PixelOpStep& step : units_[unit]->pixel_ops) {
        if (step.level != level) continue;
        PixelOpImage image = step.image;
        image.source += starts_[unit];
        for (PixelOp& pixel_op : image.pixel_ops) pixel_op.partner += starts_[unit];
        image.output_memory = memory_of(step.to);
        image.output = offset_of(step.to, unit) / step.style.element_size;
        planner.add(image, step.style);
      }
    }
    if (!planner.stage_count()) return;
    GpuBatch::Group& group = groups.emplace_back();
    group.plan = planner.finish();
    group.scratch_bytes = group.plan.tables_offset + group.plan.tables.size();
  }

  const std::vector<const Unit*>& units_;
  const Records& records_;
  const i64* addresses_;
  std::vector<i64> starts_;  // of each unit's intermediate images
  size_t reserved_ = 0;
};

// Appends the plans for these units, and halves the list until each part fits `capacity`.
void plan_in_parts(const std::vector<const Unit*>& units, const Records& records,
                   const i64* addresses, size_t capacity, std::vector<GpuBatch::Group>& groups) {
  GpuUnits planned(units, records, addresses);
  if (units.size() == 1 || planned.scratch_bytes() <= capacity) {
    std::move(planned.groups.begin(), planned.groups.end(), std::back_inserter(groups));
    return;
  }
  const auto middle = units.begin() + units.size() / 2;
  plan_in_parts({units.begin(), middle}, records, addresses, capacity, groups);
  plan_in_parts({middle, units.end()}, records, addresses, capacity, groups);
}

}  // namespace

int run_on_cpu(const Unit& unit, const Records& records, const i64* addresses) {
  const CpuRunner runner(unit, addresses);
  int failed = -1;
  unit.for_each_source([&](const ResampleStep* steps, size_t count) {
    if (failed < 0 && !runner.decode(record_for(*steps, records), steps, count)) {
      failed = steps->source;
    }
  });
  for (int level = 1; level < unit.levels && failed < 0; level++) {
    for (const ResampleStep& step : unit.resamples) {
      if (step.level == level) runner.run(step);
    }
    for (const PixelOpStep& step : unit.pixel_ops) {
      if (step.level == level) runner.run(step);
    }
  }
  return failed;
}

GpuBatch plan_for_gpu(const std::vector<Unit>& units, const Records& records, const i64* addresses,
                      size_t capacity) {
  const auto is_staged = [&](const ResampleStep& step) {
    return record_for(step, records).is_staged(8);
  };
  std::vector<const Unit*> staged;
  for (const Unit& unit : units) {
    if (std::all_of(unit.decodes.begin(), unit.decodes.end(), is_staged)) staged.push_back(&unit);
  }
  // Sorted by address, each part uploads little more than its own sources.
  std::sort(staged.begin(), staged.end(), [&](const Unit* a, const Unit* b) {
    return records[a->decodes.back().source]->data < records[b->decodes.back().source]->data;
  });
  std::vector<GpuBatch::Group> groups;
  if (!staged.empty()) plan_in_parts(staged, records, addresses, capacity, groups);
  return GpuBatch(std::move(groups));
}

}  // namespace rt
