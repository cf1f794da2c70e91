// Matches a batch's boxes to any number of anchors. shared/anchor_job.h has the rules.
//
// Overlaps are computed twice and never stored, so no memory grows with boxes times anchors.

#include "../shared/anchor_job.h"

namespace rt {

// A thread block for each box.
extern "C" __global__ void __launch_bounds__(kThreads) find_best_anchors(Job job) {
  __shared__ int highest, first;  // overlaps are not negative, so their bits sort as they do
  const AnchorTask& task = *job.at<AnchorTask>(job.tasks);
  if (threadIdx.x == 0) highest = 0, first = task.anchor_count;
  __syncthreads();
  const BestAnchor own = best_anchor(job, task, blockIdx.x, threadIdx.x, kThreads);
  atomicMax(&highest, same_bits<int>(own.overlap));
  __syncthreads();
  if (same_bits<int>(own.overlap) == highest) atomicMin(&first, own.anchor);
  __syncthreads();
  if (threadIdx.x == 0)
    job.at<BestAnchor>(task.bests)[blockIdx.x] = {same_bits<float>(highest), first};
}

// A thread for each anchor of each image.
extern "C" __global__ void __launch_bounds__(kThreads) assign_anchors(Job job) {
  const AnchorTask& task = *job.at<AnchorTask>(job.tasks);
  const int tiles = divide_up(task.anchor_count, kThreads);
  const int anchor = blockIdx.x % tiles * kThreads + threadIdx.x;
  if (anchor < task.anchor_count) assign_anchor(job, task, blockIdx.x / tiles, anchor);
}

}  // namespace rt
