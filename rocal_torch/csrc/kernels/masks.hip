// Paints a ragged batch of masks into zeroed memory. shared/mask_job.h has the terms.
//
// A thread block takes a run of pixels from the one rectangle in which its object can lie.

#include "../shared/mask_job.h"

namespace rt {

extern "C" __global__ void __launch_bounds__(kThreads) paint_masks(Job job) {
  const MaskTask task = job.at<MaskTask>(job.tasks)[job.at<u32>(job.task_owner)[blockIdx.x]];
  const Span across = task.region.x, down = task.region.y;
  const int first = (int(blockIdx.x) - task.first_tile) * kMaskTile;
  const int end = least(first + kMaskTile, across.count * down.count);
  for (int i = first + threadIdx.x; i < end; i += kThreads) {
    paint_mask_pixel(job, task, across.first + i % across.count, down.first + i / across.count);
  }
}

}  // namespace rt
