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

RT_SHARED_FUNCTION float blend(float base, float value, const Step& step) {
  const float bias = step.like_pillow == kRoundingPillow ? 0.5f : 0;
  return trunc_float(clamp_float(base + step.value[0] * (value - base) + bias, 0, 255));
}

RT_SHARED_FUNCTION float autocontrast(float value, float low, float high, const Step& step) {
  if (low == high) return value;
  if (step.like_pillow == kRoundingPillow) {
    return clamp(int((value - low) * 255.0 / (high - low)), 0, 255);
  }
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

// The degree of the polynomial that interpolates along one axis.
enum Degree : int { kUninterpolated = 0, kLinearDegree = 1, kCubicDegree = 3 };

// Interpolates between b and c, at the fraction `at` of the way.
template <Degree degree, class T>
RT_SHARED_FUNCTION double between(T a, T b, T c, T d, double at) {
  if (degree == kUninterpolated) return b;
  if (degree == kLinearDegree) return b + (c - b) * at;
  return b + at * ((c - a) + at * ((2 * (a - b) + c - d) + at * (b - a - c + d)));
}

// Returns the four values of a row from `first` on, with the edge pixel repeated beyond it.
RT_SHARED_FUNCTION u32 four_values(const u8* row, int first, int width) {
  u32 values = 0;
  for (int i = 0; i < 4; i++) values |= u32(row[clamp(first + i, 0, width - 1)]) << 8 * i;
  return values;
}

// Points in an image, measured from its top left corner.
template <int N>
struct Points {
  double x[N], y[N];
};

// The 4x4 pixels around each of N points. Each element holds the four values of one row.
template <int N>
struct Neighborhoods {
  u32 rows[3][4][N];

  RT_SHARED_FUNCTION void load(const PlanarImage& image, int left, int top, int i) {
    const int width = image.width, height = image.height;
    const bool is_inside = left >= 0 && top >= 0 && left + 4 <= width && top + 4 <= height;
    RT_UNROLL
    for (int c = 0; c < 3 && is_inside; c++) {
      const u8* first = image.data + (c * image.channel_stride + top * width + left);
      RT_UNROLL
      for (int y = 0; y < 4; y++) RT_MATH(memcpy)(&rows[c][y][i], first + y * width, 4);
    }
    RT_UNROLL
    for (int c = 0; c < 3 && !is_inside; c++) {
      const u8* plane = image.data + c * image.channel_stride;
      RT_UNROLL
      for (int y = 0; y < 4; y++) {
        rows[c][y][i] = four_values(plane + clamp(top + y, 0, height - 1) * width, left, width);
      }
    }
  }

  // `fractions` are measured from the second row and column of each neighborhood.
  template <Degree across, Degree down>
  RT_SHARED_FUNCTION void interpolate(const Points<N>& fractions, PixelRun<N>& run) const {
    run.map_values([&](float, int c, int i) {
      const auto row = [&](int y) {
        const auto value = [&](int x) { return int(rows[c][y][i] >> 8 * x & 255); };
        return between<across>(value(0), value(1), value(2), value(3), fractions.x[i]);
      };
      return clamp(int(between<down>(row(0), row(1), row(2), row(3), fractions.y[i])), 0, 255);
    });
  }
};

// Interpolates the image at each point. The loads have a loop of their own, so that the CPU's
// compiler can vectorize the arithmetic.
template <int N>
RT_LARGE_FUNCTION PixelRun<N> interpolate(const PlanarImage image, Points<N> at, bool is_cubic) {
  int left[N], top[N], is_between_columns = 0, is_between_rows = 0;
  for (int i = 0; i < N; i++) {
    const double x = at.x[i] - 0.5, y = at.y[i] - 0.5;
    left[i] = int(x) - (x < 0), top[i] = int(y) - (y < 0);
    at.x[i] = x - left[i], at.y[i] = y - top[i];
    is_between_columns |= at.x[i] != 0, is_between_rows |= at.y[i] != 0;
  }
  Neighborhoods<N> around;
  for (int i = 0; i < N; i++) around.load(image, left[i] - 1, top[i] - 1, i);

  // A shear or a translation along one axis stays on the pixel centers of the other.
  PixelRun<N> run = {};
  if (!is_cubic) {
    around.template interpolate<kLinearDegree, kLinearDegree>(at, run);
  } else if (!is_between_rows) {
    around.template interpolate<kCubicDegree, kUninterpolated>(at, run);
  } else if (!is_between_columns) {
    around.template interpolate<kUninterpolated, kCubicDegree>(at, run);
  } else {
    around.template interpolate<kCubicDegree, kCubicDegree>(at, run);
  }
  return run;
}

// An affine or perspective warp. `m` has the eight coefficients that Image.transform takes. Edge
// pixels are repeated, so the fill color is never blended in.
template <int N>
RT_SHARED_FUNCTION void warp(PixelRun<N>& run, const PlanarImage& image, const Step& step,
                             const double* m) {
  constexpr int kAtOnce = N > kKernelRun ? N : 1;  // a GPU thread has registers for only one pixel
  RT_UNROLL
  for (int first = 0; first < N; first += kAtOnce) {
    Points<kAtOnce> at;
    int is_inside[kAtOnce], is_any_inside = 0;
    const double v = run.y + 0.5;
    for (int i = 0; i < kAtOnce; i++) {
      const double u = run.x + first + i + 0.5;
      double x = m[0] * u + m[1] * v + m[2], y = m[3] * u + m[4] * v + m[5];
      if (step.opcode == kPerspective) {
        const double depth = m[6] * u + m[7] * v + 1;
        x /= depth, y /= depth;
      }
      is_inside[i] = (x >= 0) & (x < image.width) & (y >= 0) & (y < image.height);
      // Any other point is replaced by one that is cheap to interpolate.
      at.x[i] = is_inside[i] ? x : 1.5, at.y[i] = is_inside[i] ? y : 1.5;
      is_any_inside |= is_inside[i];
    }
    PixelRun<kAtOnce> sampled = {};
    if (step.interpolation == kWarpNearest) {
      sampled.map_pixels([&](Rgb, int i) {
        return is_inside[i] ? image.load_pixel(image.data, int(at.x[i]), int(at.y[i])) : Rgb{};
      });
    } else if (is_any_inside) {
      sampled = interpolate(image, at, step.interpolation == kWarpBicubic);
    }
    sampled.map_values([&](float value, int c, int i) {
      return run.value[c][first + i] = is_inside[i] ? value : step.color[c];
    });
  }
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

// Image.reduce: the mean of each cell. Cells at the far edges may be smaller.
RT_LARGE_FUNCTION float cell_mean(const u8* plane, int pitch, int width, int height,
                                  bool is_exact) {
  const u32 count = width * height;
  u32 sum = count / 2;
  for (int y = 0; y < height; y++) {
    for (int x = 0; x < width; x++) sum += plane[y * pitch + x];
  }
  return is_exact ? sum / count : sum * u32(0x1p24f / count) >> 24;
}

template <int N>
RT_SHARED_FUNCTION void reduce(PixelRun<N>& run, const PlanarImage& image, const Step& step) {
  const int across = int(step.value[0]), down = int(step.value[1]);
  const int top = min_of(run.y * down, image.height - 1);
  // Pillow 13.1 divides exactly, except for whole cells of 1x3, 3x1, 3x3 and 5x5 pixels.
  const bool is_special = across * down == 3 || (across == down && (down == 3 || down == 5));
  run.map_values([&](float, int c, int i) {
    const int left = min_of((run.x + i) * across, image.width - 1);
    const int width = min_of(across, image.width - left), height = min_of(down, image.height - top);
    const bool is_whole = width == across && height == down;
    return cell_mean(image.data + c * image.channel_stride + top * image.width + left, image.width,
                     width, height,
                     step.like_pillow == kRoundingPillow && !(is_special && is_whole));
  });
}

// One box blur along one axis. step.value holds the integer part of the radius, whether the axis is
// vertical, and the 24-bit weights of the pixels within that radius and of the next two.
template <int N>
RT_SHARED_FUNCTION void box_blur(PixelRun<N>& run, const PlanarImage& image, const Step& step) {
  const int reach = int(step.value[0]) + 1, vertical = step.value[1] != 0;
  const u32 inner = u32(step.value[2]), outer = u32(step.value[3]);
  RT_UNROLL
  for (int c = 0; c < 3; c++) {
    u32 sums[N] = {};
    for (int offset = -reach; offset <= reach; offset++) {
      const u32 weight = offset == -reach || offset == reach ? outer : inner;
      const int x = run.x + offset * !vertical;
      const int y = clamp(run.y + offset * vertical, 0, image.height - 1);
      const u8* row = image.data + c * image.channel_stride + y * image.width;
      if (x >= 0 && x + N <= image.width) {
        const u8* values = row + x;
        RT_UNROLL
        for (int i = 0; i < N; i++) sums[i] += values[i] * weight;
      } else {
        RT_UNROLL
        for (int i = 0; i < N; i++) sums[i] += row[clamp(x + i, 0, image.width - 1)] * weight;
      }
    }
    RT_UNROLL
    for (int i = 0; i < N; i++) run.value[c][i] = int((sums[i] + (1 << 23)) >> 24);
  }
}

}  // namespace rt::pillow
