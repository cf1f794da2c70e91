#pragma once

#include "../shared/prelude.h"

namespace rt {

// The sum of `value` over the threads before this one, and in `total` over all of them.
// Every thread of the block has to call it.
template <int kBlockThreads>
__device__ inline u32 sum_before(u32 value, u32& total) {
  static_assert(kBlockThreads % kWaveSize == 0, "a block is whole wavefronts");
  __shared__ u32 wave_sums[kBlockThreads / kWaveSize];
  const int lane = threadIdx.x % kWaveSize, wave = threadIdx.x / kWaveSize;
  u32 sum = value;
  for (int distance = 1; distance < kWaveSize; distance *= 2) {
    const u32 lower = from_lower_lane(sum, distance);
    if (lane >= distance) sum += lower;
  }
  __syncthreads();  // an earlier call may still be reading
  if (lane == kWaveSize - 1) wave_sums[wave] = sum;
  __syncthreads();
  total = 0;
  for (int other = 0; other < kBlockThreads / kWaveSize; other++) {
    if (other == wave) sum += total;
    total += wave_sums[other];
  }
  return sum - value;
}

}  // namespace rt
