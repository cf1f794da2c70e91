// Dense targets, planned once for whichever of the CPU and the kernels then makes them.
#pragma once

#include "../host/gpu_plan.h"
#include "../shared/anchor_job.h"
#include "outlines.h"

namespace rt {

struct Work {
  GpuPlan plan;  // its tables are all the scratch memory; the kernels need the output zeroed
  size_t output_bytes = 0;
  int parts = 0;
  void (*do_part)(const Job& job, int part) = nullptr;  // on the CPU, in any order
};

struct PlacedBitmap {
  Bitmap bitmap;
  const Placement* placement;
};

// The masks lie back to back, each of the size of its picture.
Work plan_masks(const std::vector<PlacedBitmap>& masks);

// `task` has its counts and its rule.
Work plan_anchors(AnchorTask task, const float* anchors, const float* boxes, const i64* labels,
                  const i64* starts);

}  // namespace rt
