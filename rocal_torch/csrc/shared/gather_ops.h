// Pixel operations that read other pixels: warps, blur and sharpening.
//
// A warp maps each output pixel to a point of the input image and samples it there; the *_point
// functions are those maps. Pixel centers are at integer coordinates.
#pragma once

#include "pillow_ops.h"

namespace rt {

struct Point {
  float x, y;
};

// A coordinate outside every image, which samples the fill color.
constexpr float kOutsideImage = -2;

// Affine and perspective warps. This goes through a grid from -1 to 1 exactly as torchvision does,
// because the rounding errors decide which pixel is taken for a point halfway between two.
RT_SHARED_FUNCTION Point grid_point(const Step& step, const Stage& stage, int x, int y) {
  const float* m = step.value;
  const bool affine = step.opcode == kAffine;
  const float u = x + (affine ? 0.5f * (1 - stage.width) : 0.5f);
  const float v = y + (affine ? 0.5f * (1 - stage.height) : 0.5f);
  Point at = {u * m[0] + v * m[1] + m[2], u * m[3] + v * m[4] + m[5]};
  if (!affine) {
    const float depth = u * m[6] + v * m[7] + 1;
    at = {at.x / depth - 1, at.y / depth - 1};
  }
  return {multiply_add(at.x + 1, 0.5f * stage.from_width, -0.5f),
          multiply_add(at.y + 1, 0.5f * stage.from_height, -0.5f)};
}

RT_SHARED_FUNCTION Point pixel_affine_point(const Step& step, int x, int y) {
  const float* m = step.value;
  const Point at = {m[0] * x + m[1] * y + m[2], m[3] * x + m[4] * y + m[5]};
  return step.interpolation == kWarpNearest
             ? Point{floor_float(at.x + 0.5f), floor_float(at.y + 0.5f)}
             : at;
}

RT_SHARED_FUNCTION Point fish_eye_point(const Stage& stage, int x, int y) {
  const float half_width = 0.5f * stage.width, half_height = 0.5f * stage.height;
  const float u = x / half_width - 1, v = y / half_height - 1, r = sqrt_float(u * u + v * v);
  if (r > 1) return {kOutsideImage, kOutsideImage};
  const float scale = r ? (r + 1 - sqrt_float(1 - r * r)) / (2 * r) : 0;
  return {floor_float((1 + u * scale) * half_width), floor_float((1 + v * scale) * half_height)};
}

RT_SHARED_FUNCTION Point lens_point(const Step& step, const Stage& stage, int x, int y) {
  const float width = stage.width, height = stage.height, dx = x - width / 2, dy = y - height / 2;
  const float r =
      step.value[0] * sqrt_float((dx * dx + dy * dy) / (width * width + height * height));
  const float scale = step.value[1] * atan_over_x(r);
  return {width / 2 + scale * dx, height / 2 + scale * dy};
}

// Lens undistortion with the Brown-Conrady model.
RT_SHARED_FUNCTION Point undistorted_point(const Step& step, int x, int y) {
  const float fx = step.value[0], fy = step.value[1], cx = step.value[2], cy = step.value[3];
  const float k1 = step.value[4], k2 = step.value[5], k3 = step.value[8];
  const float p1 = step.value[6], p2 = step.value[7];
  const float a = (x - cx) / fx, b = (y - cy) / fy, q = a * a + b * b;
  const float radial = 1 + q * (k1 + q * (k2 + q * k3));
  return {cx + fx * (a * radial + 2 * p1 * a * b + p2 * (q + 2 * a * a)),
          cy + fy * (b * radial + p1 * (q + 2 * b * b) + 2 * p2 * a * b)};
}

// Splits `length` into `cells` equal cells, and returns the center of the one that contains `at`.
RT_SHARED_FUNCTION float cell_center(int at, int length, float cells) {
  const float cell = floor_float((at + 0.5f) * cells / length);
  return clamp_float((cell + 0.5f) * length / cells - 0.5f, 0, length - 1);
}

RT_SHARED_FUNCTION Point jittered_point(const Step& step, const Stage& stage, int x, int y) {
  const float size = step.value[2], before = floor_float((size - 1) / 2);
  const u32 pixel = y * stage.width + x;
  const float dx = floor_float(step.noise().uniform(pixel, 0) * size) - before;
  const float dy = floor_float(step.noise().uniform(pixel, 1) * size) - before;
  return {clamp_float(x + dx, 0, stage.width - 1), clamp_float(y + dy, 0, stage.height - 1)};
}

// Interpolates the image at a point. Outside the image, the step's color is the fill.
RT_SHARED_FUNCTION Rgb sample(const PlanarImage& image, Point at, const Step& step,
                              ValueRange value_range) {
  const Rgb fill = {step.color[0], step.color[1], step.color[2]};
  const auto inside = [&](int x, int y) {
    return x >= 0 && x < image.width && y >= 0 && y < image.height;
  };
  if (!(at.x > -1 && at.x < image.width && at.y > -1 && at.y < image.height)) {
    return fill.map([&](float value, int) { return value_range.rounded(value); });
  }
  if (step.interpolation == kWarpNearest) {
    const int x = int(rint_float(at.x)), y = int(rint_float(at.y));
    if (inside(x, y)) return image.pixel(x, y);
    return fill.map([&](float value, int) { return value_range.rounded(value); });
  }
  const float left = floor_float(at.x), top = floor_float(at.y), frac_x = at.x - left,
              frac_y = at.y - top;
  Rgb sum = {0, 0, 0};
  float coverage = 0;
  RT_UNROLL
  for (int corner = 0; corner < 4; corner++) {
    const int x = int(left) + corner % 2, y = int(top) + corner / 2;
    if (!inside(x, y)) continue;
    const float weight = (corner % 2 ? frac_x : 1 - frac_x) * (corner / 2 ? frac_y : 1 - frac_y);
    const Rgb pixel = image.pixel(x, y);
    sum = {sum.r + pixel.r * weight, sum.g + pixel.g * weight, sum.b + pixel.b * weight};
    coverage += weight;
  }
  const float fade = step.interpolation == kWarpFaded ? coverage : 1;
  return sum.map([&](float value, int c) {
    return value_range.rounded(value * fade + step.color[c] * (1 - coverage));
  });
}

// The source point of each pixel of a run.
template <int N>
struct SourcePoints {
  int x, y;
  float xs[N], ys[N];

  template <class PointOf>
  RT_SHARED_FUNCTION void map(PointOf point_of) {
    RT_UNROLL
    for (int i = 0; i < N; i++) {
      const Point at = point_of(x + i, y);
      xs[i] = at.x, ys[i] = at.y;
    }
  }
};

template <int N>
RT_SHARED_FUNCTION void warp(PixelRun<N>& run, const PlanarImage& image, const Step& step,
                             const Stage& stage) {
  SourcePoints<N> points = {run.x, run.y, {}, {}};
  switch (step.opcode) {
    case kPixelAffine:
      points.map([&](int x, int y) { return pixel_affine_point(step, x, y); });
      break;
    case kFishEye:
      points.map([&](int x, int y) { return fish_eye_point(stage, x, y); });
      break;
    case kLens:
      points.map([&](int x, int y) { return lens_point(step, stage, x, y); });
      break;
    case kUndistort:
      points.map([&](int x, int y) { return undistorted_point(step, x, y); });
      break;
    case kPixelate:
      points.map([&](int x, int y) {
        return Point{cell_center(x, stage.width, step.value[0]),
                     cell_center(y, stage.height, step.value[1])};
      });
      break;
    case kJitter:
      points.map([&](int x, int y) { return jittered_point(step, stage, x, y); });
      break;
    default:
      points.map([&](int x, int y) { return grid_point(step, stage, x, y); });
  }
  const ValueRange value_range = ValueRange::of(stage);
  run.map_pixels(
      [&](Rgb, int i) { return sample(image, {points.xs[i], points.ys[i]}, step, value_range); });
}

// Blends the image with a 3x3 smoothed copy. As in torchvision, border pixels are unchanged.
template <int N>
RT_SHARED_FUNCTION void sharpen(PixelRun<N>& run, const PlanarImage& image, const Step& step,
                                ValueRange value_range) {
  const PixelRun<N> original = image.run<N>(run.x, run.y);
  if (image.width <= 2 || image.height <= 2) {
    run = original;
    return;
  }
  for (int neighbor = 0; neighbor < 9; neighbor++) {
    const PixelRun<N> other = image.run<N>(run.x + neighbor % 3 - 1, run.y + neighbor / 3 - 1);
    const float weight = neighbor == 4 ? 5 / 13.f : 1 / 13.f;
    run.map_values(
        [&](float sum, int c, int i) { return multiply_add(other.value[c][i], weight, sum); });
  }
  const bool inner_row = run.y > 0 && run.y < image.height - 1;
  run.map_values([&](float smooth, int c, int i) {
    const float value = original.value[c][i];
    const bool inner = inner_row & (run.x + i > 0) & (run.x + i < image.width - 1);
    const float pillow_result = pillow::blend(rint_float(smooth), value, step);
    const float torch_result =
        multiply_add(value_range.rounded(smooth) - value, step.value[1], value);
    return value_range.clamp_truncated(inner ? step.like_pillow ? pillow_result : torch_result
                                             : value);
  });
}

// One axis of a separable blur. Nothing is rounded between the two axes. step.value holds the
// radius, and then the area of a box filter or 0 for a Gaussian.
template <int N>
RT_SHARED_FUNCTION void blur(PixelRun<N>& run, const PlanarImage& image, const Step& step,
                             const float* weights, ValueRange value_range) {
  const int radius = int(step.value[0]), vertical = step.opcode == kBlurDown;
  for (int offset = -radius; offset <= radius; offset++) {
    const PixelRun<N> other = image.run<N>(run.x + offset * !vertical, run.y + offset * vertical);
    const float weight = weights[offset < 0 ? -offset : offset];
    run.map_values(
        [&](float sum, int c, int i) { return multiply_add(other.value[c][i], weight, sum); });
  }
  const float area = step.value[1];
  if (!vertical) return;
  run.map_values([&](float sum, int, int) {
    return area ? value_range.truncated(sum / area) : value_range.rounded(sum);
  });
}

}  // namespace rt
