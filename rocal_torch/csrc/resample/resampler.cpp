#include "resampler.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "rows.h"

namespace rt {
namespace {

constexpr int kIntermediateRows = 4;  // resample_horizontal processes four rows at a time
constexpr int kSpareRows = 32;        // extra buffered rows, so that the buffer is rarely compacted

void copy_region(const u8* pixels, size_t width, const ResampleTarget& target) {
  const auto [x, y] = needed_region(target.window, target.style);
  const size_t row_bytes = size_t(4) * x.count;
  for (int row = 0; row < y.count; row++) {
    std::memcpy(target.output + row * row_bytes, pixels + 4 * ((y.first + row) * width + x.first),
                row_bytes);
  }
}

}  // namespace

Resampler& Resampler::start(const ResampleTarget& target) {
  thread_local Resampler self;
  const Window& window = target.window;
  const ResampleStyle& style = target.style;
  self.target_ = target;
  self.region_ = needed_region(window, style);
  self.height_first_ = resamples_height_first(window, style);
  Axis y = window.y;
  if (self.height_first_) {
    self.visible_ = visible_span(y, style);
    y.view_start = self.visible_.first, y.view_length = self.visible_.count;
    y.mirror_view = y.mirror_source;
    self.max_buffered_ =
        std::min(2 * max_coefficients(y, style.filter) + kSpareRows, self.region_.y.count);
    self.wide_pitch_ = round_up(self.region_.x.count, kRowUnit);
    const size_t rows = self.max_buffered_ + kIntermediateRows;
    self.buffered_rows_ = self.wide_memory_.take(rows * self.wide_pitch_ + kRowSlack / 4);
    self.intermediate_rows_ = self.buffered_rows_ + self.max_buffered_ * self.wide_pitch_;
  }
  self.x_coefficients_ = find_coefficients(window.x, style, self.region_.x.first, self.x_memory_);
  self.y_coefficients_ = find_coefficients(y, style, self.region_.y.first, self.y_memory_);
  self.narrow_pitch_ = round_up(window.x.view_length, kRowUnit);
  const int narrow_rows = self.height_first_ ? self.visible_.count : self.region_.y.count;
  self.line_ = self.pixel_memory_.take(self.narrow_pitch_ * (narrow_rows + 1));
  self.narrow_rows_ = self.line_ + self.narrow_pitch_;
  self.rows_added_ = self.first_buffered_ = self.rows_resampled_ = 0;
  return self;
}

CoefficientTable Resampler::find_coefficients(const Axis& axis, const ResampleStyle& style,
                                              int origin, CoefficientMemory& memory) {
  CoefficientTable table;
  table.outputs = axis.view_length;
  table.groups = divide_up(max_coefficients(axis, style.filter), 4);
  const size_t rounded_outputs = round_up(table.outputs, kRowUnit);
  table.spans = memory.spans.take(rounded_outputs);
  table.weights = memory.weights.take(rounded_outputs * table.groups);
  std::fill_n(table.spans, rounded_outputs, Span{0, 0});
  std::fill_n(table.weights, rounded_outputs * table.groups, CoefficientTable::Group{});

  int* weights = memory.one_output.take(4 * size_t(table.groups));
  for (int i = 0; i < table.outputs; i++) {
    const Span span = compute_coefficients(axis, style, i, weights, 1);
    if (span.count) table.spans[i] = {span.first - origin, span.count};
    CoefficientTable::Group* groups = table.weights + size_t(i) * table.groups;
    for (int k = 0; k < span.count; k++) {
      groups[k / 4].high[k % 4] = i16(weights[k] >> CoefficientTable::kLowBits);
      groups[k / 4].low[k % 4] = i16(weights[k] & ((1 << CoefficientTable::kLowBits) - 1));
    }
  }
  return table;
}

void Resampler::add_rows(const u8* pixels, size_t pitch, int count) {
  if (height_first_) return add_rows_height_first(pixels, pitch, count);
  resample_horizontal(pixels, pitch, count, x_coefficients_,
                      narrow_rows_ + rows_added_ * narrow_pitch_, narrow_pitch_);
  rows_added_ += count;
}

void Resampler::add_rows_height_first(const u8* pixels, size_t pitch, int count) {
  for (int row = 0; row < count; row++, rows_added_++) {
    if (rows_added_ - first_buffered_ == max_buffered_) {
      resample_ready_rows();
      // The box filter's rounding can skip a row, so the next span may start after this one.
      const int first_needed = std::min(y_coefficients_.spans[rows_resampled_].first, rows_added_);
      std::memmove(buffered_rows_, buffered_rows_ + (first_needed - first_buffered_) * wide_pitch_,
                   4 * (rows_added_ - first_needed) * wide_pitch_);
      first_buffered_ = first_needed;
    }
    std::memcpy(buffered_rows_ + (rows_added_ - first_buffered_) * wide_pitch_,
                pixels + row * pitch, 4 * size_t(region_.x.count));
  }
}

void Resampler::resample_ready_rows() {
  for (int rows = kIntermediateRows; rows == kIntermediateRows; rows_resampled_ += rows) {
    for (rows = 0; rows < kIntermediateRows && rows_resampled_ + rows < y_coefficients_.outputs;
         rows++) {
      const int y = rows_resampled_ + rows;
      const Span span = y_coefficients_.spans[y];
      if (span.first + span.count > rows_added_) break;
      resample_vertical(buffered_rows_ + (span.first - first_buffered_) * wide_pitch_, wide_pitch_,
                        y_coefficients_, y, intermediate_rows_ + rows * wide_pitch_);
    }
    resample_horizontal(reinterpret_cast<const u8*>(intermediate_rows_), 4 * wide_pitch_, rows,
                        x_coefficients_, narrow_rows_ + rows_resampled_ * narrow_pitch_,
                        narrow_pitch_);
  }
}

u32* Resampler::output_row(int y) {
  if (height_first_) {
    const Axis& axis = target_.window.y;
    const int index = resized_index(axis, target_.style.padding, y), row = index - visible_.first;
    if (index < 0) return nullptr;
    return narrow_rows_ + (axis.mirror_source ? visible_.count - 1 - row : row) * narrow_pitch_;
  }
  if (!y_coefficients_.spans[y].count) return nullptr;
  resample_vertical(narrow_rows_ + y_coefficients_.spans[y].first * narrow_pitch_, narrow_pitch_,
                    y_coefficients_, y, line_);
  return line_;
}

void Resampler::add_oriented_image(const u8* pixels, const PixelSteps& steps) {
  constexpr int kRows = 16;  // in a transposed image, these share one cache line
  const auto* stored = reinterpret_cast<const u32*>(pixels);
  const size_t width = region_.x.count;
  u32* band = oriented_memory_.take(kRows * width + kRowSlack / 4);
  for (int top = 0; top < region_.y.count; top += kRows) {
    const int rows = std::min(kRows, region_.y.count - top);
    int column =
        steps.origin + region_.x.first * steps.across + (region_.y.first + top) * steps.down;
    for (size_t x = 0; x < width; x++, column += steps.across) {
      for (int y = 0; y < rows; y++) band[y * width + x] = stored[column + y * steps.down];
    }
    add_rows(reinterpret_cast<const u8*>(band), 4 * width, rows);
  }
}

void Resampler::finish() {
  const ResampleStyle& style = target_.style;
  const Axis& x = target_.window.x;
  const bool has_fill_columns = x.view_start < 0 || x.view_start + x.view_length > x.resized;
  const size_t row_bytes = size_t(x.view_length) * style.pixel_stride * style.element_size;
  const bool only_splits =
      style.pixel_stride == 1 && is_identity_lut(target_.lut, style.channels, style.element_size);
  if (height_first_) resample_ready_rows();
  for (int y = 0; y < target_.window.y.view_length; y++) {
    u32* row = output_row(y);
    if (!row) std::fill_n(row = line_, narrow_pitch_, style.fill);
    for (int i = 0; has_fill_columns && i < x_coefficients_.outputs; i++) {
      if (!x_coefficients_.spans[i].count) row[i] = style.fill;
    }
    (only_splits ? split_row : store_row)(row, target_, target_.output + y * row_bytes);
  }
}

const u8* identity_lut() {
  static const std::array<u8, 3 * 256> levels = [] {
    std::array<u8, 3 * 256> values;
    std::iota(values.begin(), values.end(), 0);
    return values;
  }();
  return levels.data();
}

bool is_identity_lut(const u8* lut, int channels, int element_size) {
  return element_size == 1 && std::memcmp(lut, identity_lut(), 256 * size_t(channels)) == 0;
}

ResampleTarget copy_of(const Region& region, u8* pixels) {
  Window window = {};
  cut_source(window.x, region.x.first, region.x.count);
  cut_source(window.y, region.y.first, region.y.count);
  return {window, {kNearest, kConstant, 0, 3, 1, 4, kWidthFirst}, identity_lut(), pixels, true};
}

void resample_image(const u8* pixels, int width, const ResampleTarget& target) {
  if (target.only_copies) return copy_region(pixels, width, target);
  Resampler& resampler = Resampler::start(target);
  const Region& region = resampler.region();
  const size_t pitch = size_t(width) * 4, row_bytes = size_t(region.x.count) * 4;
  const u8* first = pixels + region.y.first * pitch + size_t(region.x.first) * 4;

  // SIMD loads could read past the end of the image in its last rows, so copy those to a buffer
  // with kRowSlack spare bytes.
  const int copied = std::min(region.y.count, divide_up(Resampler::kRowSlack / 4, width));
  const int direct = region.y.count - copied;
  resampler.add_rows(first, pitch, direct);
  thread_local Scratch<u8> memory;
  u8* copy = memory.take(row_bytes + Resampler::kRowSlack);
  for (int row = direct; row < region.y.count; row++) {
    std::memcpy(copy, first + row * pitch, row_bytes);
    resampler.add_rows(copy, 0, 1);
  }
  resampler.finish();
}

}  // namespace rt
