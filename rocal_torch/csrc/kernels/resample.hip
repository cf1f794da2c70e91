// Orients, crops, resizes, pads and flips a ragged batch, and converts it through a lookup table.
//
//   source     RGBX images, 4 bytes a pixel; PixelSteps gives each one's strides and orientation
//   resamples  [B] ResampleTask: each image's Window (shared/window.h), style and offsets
//   lut        [C, 256] output elements for each task, which do the cast and the normalization
//   out        [C, H, W] or [H, W, C] for each image = lut[c][resampled value]
//
// find_coefficients runs first. As in Pillow, one axis is resampled and rounded to uint8, and then
// the other. The filter stops at the crop's edge, so the result equals cropping first and resizing
// afterward. It equals the result of resample/resampler.cpp exactly.
//
// One thread block writes a square tile, and one thread writes kRowsPerThread pixels of a column.
// The intermediate pixels between the two axes are kept in shared memory, one band of the source at
// a time, so that any scale factor fits. Refused JPEGs are skipped.

#include "../shared/gpu_job.h"

namespace rt {

// One thread block computes the filter coefficients of one axis of one image.
extern "C" __global__ void __launch_bounds__(kThreads) find_coefficients(Job job) {
  const ResampleTask& task = job.at<ResampleTask>(job.resamples)[blockIdx.x / 2];
  const Axis axis = blockIdx.x % 2 ? task.window.y : task.window.x;
  const AxisCoefficients coefficients = blockIdx.x % 2 ? task.y : task.x;
  for (int i = threadIdx.x; i < axis.view_length; i += kThreads) {
    job.at<Span>(coefficients.spans)[i] = compute_coefficients(
        axis, task.style, i, job.at<int>(coefficients.weights) + i, axis.view_length);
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
__device__ inline void store_pixel(u8* output, const u8* table, int channels, i64 element,
                                   i64 stride, u32 pixel) {
  const Element* lut = reinterpret_cast<const Element*>(table);
  Element* out = reinterpret_cast<Element*>(output) + element;
#pragma unroll
  for (int c = 0; c < 3; c++) {
    if (c < channels) out[c * stride] = lut[c * 256 + (pixel >> 8 * c & 255)];
  }
}

constexpr int kRowsPerThread = kResampleTile * kResampleTile / kThreads;
constexpr int kBandLength = 96;  // source rows if the width is resampled first, otherwise columns

// One thread's part of a tile. A span is empty where the output is fill or is outside the image.
struct TilePart {
  const u32* pixels;
  PixelSteps steps;
  const int *x_weights, *y_weights;  // of the thread's first pixel
  int width, height;                 // of the output, and so the strides of those weights
  int column, first_row;             // within the tile
  Span x_span, y_spans[kRowsPerThread];
  PixelSum sums[kRowsPerThread];

  // Adds the contribution of the source rows [start, start + rows).
  __device__ void add_band_width_first(u32* band, int start, int rows) {
    const int origin = steps.origin + x_span.first * steps.across;
    for (int row = first_row; row < rows; row += kResampleTile) {
      PixelSum row_sums[kRowsPerThread];
      int offsets[kRowsPerThread];
#pragma unroll
      for (int i = 0; i < kRowsPerThread; i++) {
        offsets[i] = origin + (start + min_of(row + i, rows - 1)) * steps.down;
      }
#pragma unroll 2
      for (int k = 0; k < x_span.count; k++) {
        const int weight = x_weights[k * width];
#pragma unroll
        for (int i = 0; i < kRowsPerThread; i++) {
          row_sums[i].add(pixels[offsets[i] + k * steps.across], weight);
        }
      }
#pragma unroll
      for (int i = 0; i < kRowsPerThread; i++) {
        band[(row + i) * kResampleTile + column] = row_sums[i].pixel();
      }
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kRowsPerThread; i++) {
      const int shift = y_spans[i].first - start, end = min_of(y_spans[i].count, rows - shift);
#pragma unroll 2
      for (int k = max_of(0, -shift); k < end; k++) {
        sums[i].add(band[(shift + k) * kResampleTile + column], y_weights[k * height + i]);
      }
    }
  }

  // Adds the contribution of the source columns [start, start + columns).
  __device__ void add_band_height_first(u32* band, int start, int columns) {
    u32* const thread_rows = band + first_row * kBandLength;
    for (int at = column; at < columns; at += kResampleTile) {
#pragma unroll
      for (int i = 0; i < kRowsPerThread; i++) {
        const int origin =
            steps.origin + (start + at) * steps.across + y_spans[i].first * steps.down;
        PixelSum sum;
#pragma unroll 2
        for (int k = 0; k < y_spans[i].count; k++) {
          sum.add(pixels[origin + k * steps.down], y_weights[k * height + i]);
        }
        thread_rows[i * kBandLength + at] = sum.pixel();
      }
    }
    __syncthreads();
    const int shift = x_span.first - start, end = min_of(x_span.count, columns - shift);
    for (int k = max_of(0, -shift); k < end; k++) {
      const int weight = x_weights[k * width];
#pragma unroll
      for (int i = 0; i < kRowsPerThread; i++)
        sums[i].add(thread_rows[i * kBandLength + shift + k], weight);
    }
  }
};

// The smallest range that contains a set of spans.
struct SourceRange {
  int first, end;

  static __device__ SourceRange empty() { return {0x7FFFFFFF, 0}; }
  __device__ void include(Span span) {
    if (span.count) first = min_of(first, span.first), end = max_of(end, span.first + span.count);
  }
};

extern "C" __global__ void __launch_bounds__(kThreads) resample(Job job) {
  __shared__ u32 band[kBandLength * kResampleTile];
  __shared__ SourceRange
      tile_range;  // the tile's source range on the axis that is resampled second

  const ResampleTask& task =
      job.at<ResampleTask>(job.resamples)[job.at<u32>(job.resample_owner)[blockIdx.x]];
  if (task.jpeg >= 0 && job.at<u32>(job.refused)[task.jpeg]) return;
  const int width = task.window.x.view_length, height = task.window.y.view_length;
  const u32 tile = blockIdx.x - task.first_tile, tiles_across = divide_up(width, kResampleTile);
  const int column = threadIdx.x % kResampleTile;
  const int first_row = threadIdx.x / kResampleTile * kRowsPerThread;
  const int x = tile % tiles_across * kResampleTile + column;
  const int top = tile / tiles_across * kResampleTile + first_row;
  const bool height_first = task.height_first;

  TilePart part = {reinterpret_cast<const u32*>(job.source + task.pixels),
                   task.steps,
                   job.at<int>(task.x.weights) + x,
                   job.at<int>(task.y.weights) + top,
                   width,
                   height,
                   column,
                   first_row};
  SourceRange thread_range = SourceRange::empty();
  part.x_span = x < width ? job.at<Span>(task.x.spans)[x] : Span{0, 0};
  if (height_first) thread_range.include(part.x_span);
#pragma unroll
  for (int i = 0; i < kRowsPerThread; i++) {
    part.y_spans[i] = top + i < height ? job.at<Span>(task.y.spans)[top + i] : Span{0, 0};
    if (!height_first) thread_range.include(part.y_spans[i]);
  }
  if (threadIdx.x == 0) tile_range = SourceRange::empty();
  __syncthreads();
  if ((height_first ? first_row : column) == 0) {
    atomicMin(&tile_range.first, thread_range.first), atomicMax(&tile_range.end, thread_range.end);
  }
  __syncthreads();

  for (int start = tile_range.first; start < tile_range.end; start += kBandLength) {
    const int length = min_of(tile_range.end - start, kBandLength);
    if (height_first) {
      part.add_band_height_first(band, start, length);
    } else {
      part.add_band_width_first(band, start, length);
    }
    __syncthreads();
  }

  const ResampleStyle style = task.style;
  const i64 stride = channel_stride(task.window, style);
  u8* const output = job.writable(task.output_memory) + task.output;
  const u8* const lut = job.at<u8>(task.lut);
#pragma unroll
  for (int i = 0; i < kRowsPerThread; i++) {
    if (x >= width || top + i >= height) return;
    const bool is_fill = !part.x_span.count || !part.y_spans[i].count;
    const u32 pixel = is_fill ? style.fill : part.sums[i].pixel();
    const i64 element = i64((top + i) * width + x) * style.pixel_stride;
    if (style.element_size == 2) {
      store_pixel<u16>(output, lut, style.channels, element, stride, pixel);
    } else if (style.element_size == 4) {
      store_pixel<u32>(output, lut, style.channels, element, stride, pixel);
    } else if (style.element_size == 1) {
      store_pixel<u8>(output, lut, style.channels, element, stride, pixel);
    } else {
      store_pixel<u64>(output, lut, style.channels, element, stride, pixel);
    }
  }
}

}  // namespace rt
