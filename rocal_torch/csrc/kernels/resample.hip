// Turns, crops, resizes, pads, mirrors and tones a ragged batch of RGBX images.
//
// As in Pillow, the width is resampled first and rounded to uint8, then the height. One thread
// block writes a square tile, and keeps the rows between the two passes in shared memory, a band
// at a time, so any scale fits.

#include "../shared/gpu_job.h"

namespace rt {

// One thread block finds the taps of one axis of one image.
extern "C" __global__ void __launch_bounds__(kThreads) find_taps(Job job) {
  const ResampleTask& task = job.at<ResampleTask>(job.resamples)[blockIdx.x / 2];
  const Axis axis = blockIdx.x % 2 ? task.window.y : task.window.x;
  const AxisTaps taps = blockIdx.x % 2 ? task.y : task.x;
  for (int i = threadIdx.x; i < axis.view_length; i += kThreads) {
    job.at<Span>(taps.spans)[i] =
        taps_of(axis, job.style, i, job.at<int>(taps.weights) + i, axis.view_length);
  }
}

struct PixelSum {
  int r = kWeightRounding, g = kWeightRounding, b = kWeightRounding;

  __device__ void add(u32 pixel, int weight) {
    r += int(pixel & 255) * weight;
    g += int(pixel >> 8 & 255) * weight;
    b += int(pixel >> 16 & 255) * weight;
  }
  __device__ u32 pixel() const { return to_byte(r) | to_byte(g) << 8 | to_byte(b) << 16; }
};

template <class Element>
__device__ inline void store_pixel(const Job& job, i64 element, i64 stride, u32 pixel) {
  const Element* tone = job.at<Element>(job.tone);
  Element* out = reinterpret_cast<Element*>(job.output) + element;
#pragma unroll
  for (int c = 0; c < 3; c++) {
    if (c < job.style.channels) out[c * stride] = tone[c * 256 + (pixel >> 8 * c & 255)];
  }
}

extern "C" __global__ void __launch_bounds__(kThreads) resample(Job job) {
  constexpr int kGroups = kThreads / kResampleTile, kRowsEach = kResampleTile / kGroups;
  constexpr int kBandRows = 96, kNoRow = 0x7FFFFFFF;
  __shared__ u32 band[kBandRows][kResampleTile];
  __shared__ int first_row, end_row;

  const ResampleTask& task =
      job.at<ResampleTask>(job.resamples)[job.at<u32>(job.resample_owner)[blockIdx.x]];
  if (task.jpeg >= 0 && job.at<u32>(job.refused)[task.jpeg]) return;
  const int width = task.window.x.view_length, height = task.window.y.view_length;
  const u32 tile = blockIdx.x - task.first_tile, tiles_across = divide_up(width, kResampleTile);
  const int column = threadIdx.x % kResampleTile, group = threadIdx.x / kResampleTile;
  const int x = tile % tiles_across * kResampleTile + column;
  const int top = tile / tiles_across * kResampleTile + group * kRowsEach;

  const Span across = x < width ? job.at<Span>(task.x.spans)[x] : Span{0, 0};
  Span down[kRowsEach];
  int my_first = kNoRow, my_end = 0;
#pragma unroll
  for (int i = 0; i < kRowsEach; i++) {
    down[i] = top + i < height ? job.at<Span>(task.y.spans)[top + i] : Span{0, 0};
    if (down[i].count) {
      my_first = least(my_first, down[i].first);
      my_end = most(my_end, down[i].first + down[i].count);
    }
  }
  if (threadIdx.x == 0) first_row = kNoRow, end_row = 0;
  __syncthreads();
  if (column == 0) atomicMin(&first_row, my_first), atomicMax(&end_row, my_end);
  __syncthreads();

  const u32* pixels = reinterpret_cast<const u32*>(job.source + task.pixels);
  const int *x_weights = job.at<int>(task.x.weights), *y_weights = job.at<int>(task.y.weights);
  const PixelSteps steps = task.steps;
  const int origin = steps.origin + across.first * steps.across;
  PixelSum sums[kRowsEach];
  for (int start = first_row; start < end_row; start += kBandRows) {
    const int rows = least(end_row - start, kBandRows);
    for (int row = group * kRowsEach; row < rows; row += kResampleTile) {
      PixelSum narrow[kRowsEach];
      int offsets[kRowsEach];
#pragma unroll
      for (int i = 0; i < kRowsEach; i++) {
        offsets[i] = origin + (start + least(row + i, rows - 1)) * steps.down;
      }
#pragma unroll 2
      for (int tap = 0; tap < across.count; tap++) {
        const int weight = x_weights[tap * width + x];
#pragma unroll
        for (int i = 0; i < kRowsEach; i++) {
          narrow[i].add(pixels[offsets[i] + tap * steps.across], weight);
        }
      }
#pragma unroll
      for (int i = 0; i < kRowsEach; i++) band[row + i][column] = narrow[i].pixel();
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kRowsEach; i++) {
      const int shift = down[i].first - start, end = least(down[i].count, rows - shift);
#pragma unroll 2
      for (int tap = most(0, -shift); tap < end; tap++) {
        sums[i].add(band[shift + tap][column], y_weights[tap * height + top + i]);
      }
    }
    __syncthreads();
  }

  const i64 stride = channel_stride(task.window, job.style), output = task.output;
#pragma unroll
  for (int i = 0; i < kRowsEach; i++) {
    if (x >= width || top + i >= height) return;
    const u32 pixel = across.count && down[i].count ? sums[i].pixel() : job.style.fill;
    const i64 element = output + i64((top + i) * width + x) * job.style.pixel_stride;
    if (job.style.element_size == 2) {
      store_pixel<u16>(job, element, stride, pixel);
    } else if (job.style.element_size == 4) {
      store_pixel<u32>(job, element, stride, pixel);
    } else if (job.style.element_size == 1) {
      store_pixel<u8>(job, element, stride, pixel);
    } else {
      store_pixel<u64>(job, element, stride, pixel);
    }
  }
}

}  // namespace rt
