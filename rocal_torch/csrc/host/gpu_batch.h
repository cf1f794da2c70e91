// Splits a batch into groups that each fit a budget of scratch memory, and plans them.
#pragma once

#include "gpu_plan.h"
#include "resampler.h"

namespace rt {

struct BatchTargets {
  const Window* windows;
  const i64* offsets;  // in elements
  Style style;
  const u8* tone;

  Target one(int i, u8* output) const {
    return {windows[i], style, tone, output + offsets[i] * style.element_size};
  }
};

struct PackedImage {
  i64 offset;
  int width;
};

struct GpuGroup {
  GpuPlan plan;
  std::vector<int> samples;  // for each JPEG task, its place in the batch
  size_t scratch_bytes = 0;
  size_t arena_start = 0, arena_end = 0;  // the staged scans, to be copied to staging_offset
  i64 staging_offset = 0;
};

// Plans the records that are staged for the kernels. A group ends once it is past `budget`.
std::vector<GpuGroup> plan_jpegs(const std::vector<Record*>& records, const u8* arena,
                                 const BatchTargets& targets, size_t budget);

GpuGroup plan_pixels(const std::vector<PackedImage>& images, const BatchTargets& targets);

}  // namespace rt
