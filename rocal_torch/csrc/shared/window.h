// The geometry of a resampled image: which source pixels contribute to each output pixel, and with
// what weights.
//
// The CPU and the GPU both compute their filter coefficients here. For Pillow's filters they equal
// Pillow's exactly, provided that this is compiled without fused multiply-add.
#pragma once

#include "filters.h"

namespace rt {

enum Padding : int { kConstant, kEdge, kReflect, kSymmetric };

// The geometric operations on one axis of an image, in the order in which they apply.
struct Axis {
  int start, length;  // 1. Crop the source to this range.
  int mirror_source;  // 2. Flip it, if this is set.
  int resized;        // 3. Resize it to this length.
  int view_start;     // 4. Crop that to the view. Any part outside it is padding.
  int view_length;
  int mirror_view;  // 5. Flip the view, if this is set.

  // If `box_end` is not 0, step 3 resizes only this range, but its filter still reads around it.
  float box_start = 0, box_end = 0;
  // Step 3 rounds its weights to this many fewer bits, to match torch's 16-bit ones.
  int dropped_bits = 0;
};

// Returns an axis that is only resized.
RT_SHARED_FUNCTION Axis resize_only_axis(int length, int resized) {
  return {0, length, 0, resized, 0, resized, 0};
}

// Crops an axis that has not been resized or padded.
RT_SHARED_FUNCTION void cut_source(Axis& axis, i64 offset, i64 length) {
  axis.start += int(axis.mirror_source ? axis.length - offset - length : offset);
  axis.length = axis.resized = axis.view_length = int(length);
}

// Crops the view, or pads it if the range extends past it.
RT_SHARED_FUNCTION void cut_view(Axis& axis, i64 offset, i64 length) {
  axis.view_start += int(axis.mirror_view ? axis.view_length - offset - length : offset);
  axis.view_length = int(length);
}

// The crop, resize, padding and flips of one image.
struct Window {
  Axis x, y;
};

// Which axis is resized first. Values are rounded to uint8 in between, so the order changes the
// pixels. Each of these rules is that of some Pillow releases, and _core/specs/axis_order.py
// detects the installed one.
enum AxisOrder : int { kWidthFirst, kHeightFirstIfThin, kHeightFirstIfItShrinksMore };

// The resampling options and output format of an image. Source pixels are always 4-byte RGBX.
struct ResampleStyle {
  int filter, padding;
  u32 fill;          // an RGBX pixel
  int channels;      // 1 to 3
  int element_size;  // bytes per entry of the lookup table, and so per output element
  int pixel_stride;  // elements between adjacent output pixels; 1 means planar (CHW)
  int axis_order;    // an AxisOrder
};

struct Span {
  int first, count;
};

struct Region {
  Span x, y;
};

// Weights are fixed point with this many fractional bits, as in Pillow.
constexpr int kWeightBits = 22;
constexpr int kWeightRounding = 1 << (kWeightBits - 1);

RT_SHARED_FUNCTION u32 to_byte(int rounded_sum) {
  return clamp(rounded_sum >> kWeightBits, 0, 255);
}

// Source pixels per resized pixel.
RT_SHARED_FUNCTION double source_step(const Axis& axis) {
  return (axis.box_end ? double(axis.box_end - axis.box_start) : axis.length) / axis.resized;
}

// The point of the source at the center of a resized pixel.
RT_SHARED_FUNCTION double source_center(const Axis& axis, int index) {
  return axis.box_start + (index + 0.5) * source_step(axis);
}

// Whether each resized pixel is a copy of one source pixel.
RT_SHARED_FUNCTION bool copies_pixels(const Axis& axis, int filter) {
  return filter % kAliased == kNearest ||
         (axis.length == axis.resized && !axis.box_end && filter % kAliased != kGaussian);
}

// Filters that Pillow does not have always resize the width first.
RT_SHARED_FUNCTION bool resamples_height_first(const Window& window, const ResampleStyle& style) {
  const i64 lost_rows = window.y.length - window.y.resized;
  const i64 lost_columns = window.x.length - window.x.resized;
  if (lost_rows <= 0 || style.filter == kNearest || repeats_edge(style.filter)) return false;
  if (style.axis_order == kHeightFirstIfThin) return window.y.length > 100 * i64(window.x.length);
  return style.axis_order == kHeightFirstIfItShrinksMore && lost_rows > 2 * lost_columns;
}

RT_SHARED_FUNCTION double filter_scale(const Axis& axis, int filter) {
  return filter >= kAliased ? 1.0 : max_of(source_step(axis), 1.0);
}

RT_SHARED_FUNCTION double filter_support(const Axis& axis, int filter) {
  return filter_radius(filter) * filter_scale(axis, filter);
}

// An upper bound on the number of source pixels that contribute to one output pixel.
RT_SHARED_FUNCTION int max_coefficients(const Axis& axis, int filter) {
  return copies_pixels(axis, filter) ? 1 : int(2 * filter_support(axis, filter)) + 2;
}

RT_SHARED_FUNCTION int nearest_source(const Axis& axis, int filter, int index) {
  if (filter == kCornerNearest) {
    return min_of(int(index * (float(axis.length) / axis.resized)), axis.length - 1);
  }
  const i64 numerator = (2 * i64(index) + 1) * axis.length, denominator = 2 * i64(axis.resized);
  if (numerator % denominator || axis.length % axis.resized == 0) {
    return int(numerator / denominator);
  }
  // The center is exactly between two pixels. Pillow finds it by repeated addition, so the same
  // rounding errors have to break the tie here.
  const double step = source_step(axis);
  double position = step * 0.5;
  for (int i = 0; i < index; i++) position += step;
  return int(position);
}

// Returns the pixels of the cropped and flipped source that the filter covers for pixel `index` of
// the resized image. They extend past the crop only for filters that repeat the edge.
RT_SHARED_FUNCTION Span filter_footprint(const Axis& axis, int filter, int index) {
  if (copies_pixels(axis, filter)) {
    return {axis.length == axis.resized ? index : nearest_source(axis, filter, index), 1};
  }
  if (repeats_edge(filter)) {
    // Use exact integer arithmetic. A pixel often lies exactly at the end of the support, where the
    // truncated Gaussian is not yet zero.
    const i64 pixel = 2 * i64(axis.resized);
    const int widened = filter >= kAliased ? axis.resized : max_of(axis.length, axis.resized);
    const i64 support = 2 * i64(filter_radius(filter)) * widened;
    const i64 low = (2 * i64(index) + 1) * axis.length - axis.resized - support;
    return {int((low > 0 ? low + pixel - 1 : low) / pixel), int((2 * support + pixel - 1) / pixel)};
  }
  const double center = source_center(axis, index), support = filter_support(axis, filter);
  const int first = max_of(int(center - support + 0.5), 0);
  return {first, min_of(int(center + support + 0.5), axis.length) - first};
}

RT_SHARED_FUNCTION Span clamp_to_crop(const Axis& axis, Span footprint) {
  const int first = clamp(footprint.first, 0, axis.length - 1);
  return {first, clamp(footprint.first + footprint.count - 1, 0, axis.length - 1) + 1 - first};
}

// Converts a span of the cropped and flipped source to coordinates of the source image.
RT_SHARED_FUNCTION Span span_in_source(const Axis& axis, Span span) {
  const int first = axis.mirror_source ? axis.length - span.first - span.count : span.first;
  return {axis.start + first, span.count};
}

// Returns the pixel of the resized image that appears at output `position`, or -1 for the fill.
RT_SHARED_FUNCTION int resized_index(const Axis& axis, int padding, int position) {
  const int index =
      axis.view_start + (axis.mirror_view ? axis.view_length - 1 - position : position);
  if (index >= 0 && index < axis.resized) return index;
  if (padding == kConstant) return -1;
  if (padding == kEdge || axis.resized == 1) return clamp(index, 0, axis.resized - 1);
  const int symmetric = padding == kSymmetric, period = 2 * (axis.resized - 1 + symmetric);
  const int phase = (index % period + period) % period;
  return phase < axis.resized ? phase : period - symmetric - phase;
}

// Returns the source pixels that contribute to output `position`, and writes their weights `stride`
// elements apart. The span is empty where the output is the fill color.
RT_SHARED_FUNCTION Span compute_coefficients(const Axis& axis, const ResampleStyle& style,
                                             int position, int* weights, i64 stride) {
  const int index = resized_index(axis, style.padding, position);
  if (index < 0) return {0, 0};
  const Span footprint = filter_footprint(axis, style.filter, index),
             span = clamp_to_crop(axis, footprint);
  if (copies_pixels(axis, style.filter)) {
    weights[0] = 1 << kWeightBits;
    return span_in_source(axis, span);
  }
  const double center = source_center(axis, index),
               inverse_scale = 1.0 / filter_scale(axis, style.filter);
  const int end = footprint.first + footprint.count;
  double total = 0;
  for (int at = footprint.first; at < end; at++) {
    total += filter_weight(style.filter, (at - center + 0.5) * inverse_scale);
  }
  for (int i = 0, at = footprint.first; i < span.count; i++) {
    double weight = 0;
    for (; at < (i + 1 < span.count ? span.first + i + 1 : end); at++) {
      weight += filter_weight(style.filter, (at - center + 0.5) * inverse_scale);
    }
    const double scaled = (total ? weight / total : 0) * (1 << (kWeightBits - axis.dropped_bits));
    weights[(axis.mirror_source ? span.count - 1 - i : i) * stride] =
        int(scaled + (scaled < 0 ? -0.5 : 0.5)) * (1 << axis.dropped_bits);
  }
  return span_in_source(axis, span);
}

// Returns a range of the resized image that covers all that appears in the output. Never empty.
RT_SHARED_FUNCTION Span visible_span(const Axis& axis, const ResampleStyle& style) {
  const int last = axis.resized - 1, view_last = axis.view_start + axis.view_length - 1;
  if (style.padding >= kReflect && (axis.view_start < 0 || view_last > last)) {
    return {0, axis.resized};
  }
  const int first = clamp(axis.view_start, 0, last);
  return {first, clamp(view_last, 0, last) + 1 - first};
}

// Returns a range of the source image that covers all that the output depends on. Never empty.
RT_SHARED_FUNCTION Span needed_span(const Axis& axis, const ResampleStyle& style) {
  const Span visible = visible_span(axis, style);
  const Span low = clamp_to_crop(axis, filter_footprint(axis, style.filter, visible.first));
  const Span high =
      clamp_to_crop(axis, filter_footprint(axis, style.filter, visible.first + visible.count - 1));
  return span_in_source(axis, {low.first, high.first + high.count - low.first});
}

RT_SHARED_FUNCTION Region needed_region(const Window& window, const ResampleStyle& style) {
  return {needed_span(window.x, style), needed_span(window.y, style)};
}

// Returns the smallest region that covers several views, each of which has a window and a style.
template <class View>
RT_SHARED_FUNCTION Region needed_region(const View* views, i64 count) {
  const auto joined = [](Span a, Span b) {
    const int first = min_of(a.first, b.first);
    return Span{first, max_of(a.first + a.count, b.first + b.count) - first};
  };
  Region all = needed_region(views->window, views->style);
  for (i64 i = 1; i < count; i++) {
    const Region next = needed_region(views[i].window, views[i].style);
    all = {joined(all.x, next.x), joined(all.y, next.y)};
  }
  return all;
}

// Elements between the channels of one output pixel.
RT_SHARED_FUNCTION i64 channel_stride(const Window& window, const ResampleStyle& style) {
  return style.pixel_stride == 1 ? i64(window.x.view_length) * window.y.view_length : 1;
}

}  // namespace rt
