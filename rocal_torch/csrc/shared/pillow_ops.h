// Pillow's formulas, for the pixel operations in which they differ from torchvision's on tensors.
//
// They take only uint8 images. They use float or double exactly where Pillow does, because the
// results are truncated and any other rounding could be one level off.
#pragma once

#include "color_ops.h"

namespace rt::pillow {

RT_SHARED_FUNCTION float to_gray(Rgb pixel) {
  return (19595 * int(pixel.r) + 38470 * int(pixel.g) + 7471 * int(pixel.b) + 32768) >> 16;
}

RT_SHARED_FUNCTION float blend(float base, float value, float factor) {
  return trunc_float(clamp_float(base + factor * (value - base), 0, 255));
}

RT_SHARED_FUNCTION float autocontrast(float value, float low, float high) {
  if (low == high) return value;
  const double scale = 255.0 / (high - low);
  return clamp(int(value * scale - low * scale), 0, 255);
}

// Shifts the hue in 8-bit HSV. The round trip changes pixels slightly even if `shift` is 0.
RT_LARGE_FUNCTION Rgb rotate_hue(Rgb pixel, int shift) {
  const float v = max_of(max_of(pixel.r, pixel.g), pixel.b);
  const float range = v - min_of(min_of(pixel.r, pixel.g), pixel.b);
  const Rgb gap = pixel.map([&](float value, int) { return (v - value) / max_of(range, 1.f); });
  const float hue_if_green = 2.0 + gap.r - gap.b, hue_if_blue = 4.0 + gap.g - gap.r;
  const float hue_if_not_red = v == pixel.g ? hue_if_green : hue_if_blue;
  const double hue_plus_one = (v == pixel.r ? gap.b - gap.g : hue_if_not_red) / 6.0 + 1;
  const int hue = (int(float(hue_plus_one - int(hue_plus_one)) * 255.0) + shift) & 255;
  const float saturation = int(range / max_of(v, 1.f) * 255.0) / 255.f;

  const int sector = 6 * hue / 255;
  const float part = (6 * hue - 255 * sector) / 255.f;
  const auto reduced_by = [&](double fraction) { return float(int(v * (1 - fraction) + 0.5)); };
  const float low = reduced_by(saturation), falling = reduced_by(saturation * part);
  const float rising = reduced_by(saturation * (1.0 - part));
  return pixel.map([&](float, int c) {
    return hsv_channel(sector == 6 ? 0 : sector, c, v, falling, low, rising);
  });
}

// Interpolates between b and c with a cubic, at the fraction `at` of the way.
RT_SHARED_FUNCTION double cubic(double a, double b, double c, double d, double at) {
  return b + at * (c - a + at * (2 * (a - b) + c - d + at * (b - a - c + d)));
}

RT_SHARED_FUNCTION double linear(double a, double b, double at) { return a + (b - a) * at; }

// Interpolates one channel at (x, y), measured from the first pixel's center. Edge pixels are
// repeated, so the fill color is never blended in.
RT_LARGE_FUNCTION float interpolate(const u8* plane, int width, int height, double x, double y,
                                    bool is_cubic) {
  const int left = x < 0 ? -1 : int(x), top = y < 0 ? -1 : int(y);
  const double across = x - left, down = y - top;
  const auto row = [&](int dy) { return plane + clamp(top + dy, 0, height - 1) * width; };
  const int x0 = max_of(left, 0), x1 = min_of(left + 1, width - 1);
  if (!is_cubic) {
    const auto in_row = [&](const u8* values) { return linear(values[x0], values[x1], across); };
    return int(linear(in_row(row(0)), in_row(row(1)), down));
  }
  const int before = max_of(left - 1, 0), after = min_of(left + 2, width - 1);
  const auto in_row = [&](const u8* values) {
    return cubic(values[before], values[x0], values[x1], values[after], across);
  };
  const double level = cubic(in_row(row(-1)), in_row(row(0)), in_row(row(1)), in_row(row(2)), down);
  return clamp(int(level), 0, 255);
}

// An affine or perspective warp. `m` has the eight coefficients that Image.transform takes.
template <int N>
RT_SHARED_FUNCTION void warp(PixelRun<N>& run, const PlanarImage& image, const Step& step,
                             const double* m) {
  const Rgb fill = {step.color[0], step.color[1], step.color[2]};
  run.map_pixels([&](Rgb, int i) {
    const double u = run.x + i + 0.5, v = run.y + 0.5;
    double x = m[0] * u + m[1] * v + m[2], y = m[3] * u + m[4] * v + m[5];
    if (step.opcode == kPerspective) {
      const double depth = m[6] * u + m[7] * v + 1;
      x /= depth, y /= depth;
    }
    if (!(x >= 0 && x < image.width && y >= 0 && y < image.height)) return fill;
    if (step.interpolation == kWarpNearest) return image.pixel(int(x), int(y));
    return fill.map([&](float, int c) {
      return interpolate(image.data + c * image.channel_stride, image.width, image.height, x - 0.5,
                         y - 0.5, step.interpolation == kWarpBicubic);
    });
  });
}

// `sources` has the source column of each of `width` columns, and then the source row of each row.
// -1 stands for the fill color.
template <int N>
RT_SHARED_FUNCTION void pick_pixels(PixelRun<N>& run, const PlanarImage& image, const Step& step,
                                    int width, const int* sources) {
  const Rgb fill = {step.color[0], step.color[1], step.color[2]};
  const int y = sources[width + run.y];
  run.map_pixels([&](Rgb, int i) {
    const int x = sources[min_of(run.x + i, width - 1)];
    return x < 0 || y < 0 ? fill : image.pixel(x, y);
  });
}

// Image.reduce: the mean of each cell, in fixed point. Cells at the far edges may be smaller.
RT_LARGE_FUNCTION float cell_mean(const u8* plane, int pitch, int width, int height) {
  const u32 count = width * height;
  u32 sum = count / 2;
  for (int y = 0; y < height; y++) {
    for (int x = 0; x < width; x++) sum += plane[y * pitch + x];
  }
  return sum * u32(0x1p24f / count) >> 24;
}

template <int N>
RT_SHARED_FUNCTION void reduce(PixelRun<N>& run, const PlanarImage& image, const Step& step) {
  const int across = int(step.value[0]), down = int(step.value[1]);
  const int top = min_of(run.y * down, image.height - 1);
  run.map_values([&](float, int c, int i) {
    const int left = min_of((run.x + i) * across, image.width - 1);
    return cell_mean(image.data + c * image.channel_stride + top * image.width + left, image.width,
                     min_of(across, image.width - left), min_of(down, image.height - top));
  });
}

// Reads a run in which coordinates outside the image are moved to its edge.
template <int N>
RT_SHARED_FUNCTION PixelRun<N> clamped_run(const PlanarImage& image, int x, int y) {
  y = clamp(y, 0, image.height - 1);
  if (x >= 0 && x + N <= image.width) return image.load_run<N>(image.data, x, y);
  PixelRun<N> run = {x, y, {}};
  run.map_pixels([&](Rgb, int i) {
    return image.load_pixel(image.data, clamp(x + i, 0, image.width - 1), y);
  });
  return run;
}

// One box blur along one axis. step.value holds the integer part of the radius, whether the axis is
// vertical, and the 24-bit weights of the pixels within that radius and of the next two.
template <int N>
RT_SHARED_FUNCTION void box_blur(PixelRun<N>& run, const PlanarImage& image, const Step& step) {
  const int reach = int(step.value[0]) + 1, vertical = step.value[1] != 0;
  u32 sums[3][N] = {};
  for (int offset = -reach; offset <= reach; offset++) {
    const u32 weight = u32(step.value[offset == -reach || offset == reach ? 3 : 2]);
    const PixelRun<N> other =
        clamped_run<N>(image, run.x + offset * !vertical, run.y + offset * vertical);
    run.map_values([&](float, int c, int i) {
      sums[c][i] += u32(int(other.value[c][i])) * weight;
      return 0.f;
    });
  }
  run.map_values([&](float, int c, int i) { return float(int((sums[c][i] + (1 << 23)) >> 24)); });
}

}  // namespace rt::pillow
