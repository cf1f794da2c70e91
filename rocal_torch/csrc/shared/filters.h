// The resampling filters, as functions of the distance from their center.
#pragma once

#include "prelude.h"

namespace rt {

// A filter code is a shape, plus kAliased to turn antialiasing off. With antialiasing, the filter
// widens by the factor by which the image shrinks.
enum Filter : int {
  kNearest,
  kBilinear,
  kBicubic,
  kLanczos,
  kBox,
  kHamming,
  kMagic2013,  // Pillow's MKS2013 and MKS2021
  kMagic2021,
  kGaussian,
  kSharpBicubic,  // torch's and OpenCV's, with a = -0.75 instead of -0.5
  kAliased = 16,
  kCornerNearest = kNearest + kAliased,  // torch's "nearest": maps pixel corners, not centers
};

RT_SHARED_FUNCTION double filter_radius(int filter) {
  const int shape = filter % kAliased;
  if (shape == kBox) return 0.5;
  if (shape == kMagic2013 || shape == kMagic2021) return shape == kMagic2013 ? 2.5 : 4.5;
  return shape == kLanczos ? 3 : shape == kBicubic || shape == kSharpBicubic ? 2 : 1;
}

// Whether the filter repeats the edge pixel beyond the image. Pillow's filters instead drop those
// coefficients and normalize the rest.
RT_SHARED_FUNCTION bool repeats_edge(int filter) { return filter >= kGaussian; }

constexpr double kPrecisePi = 3.14159265358979323846;

// Returns sin(pi x) / (pi x) for x >= 0. This and gaussian() use series, because each device's math
// library rounds differently.
RT_SHARED_FUNCTION double sinc(double x) {
  if (x == 0) return 1;
  const int half_turns = int(x + 0.5);
  const double angle = (x - half_turns) * kPrecisePi;
  double series = 1;
  for (int n = 22; n > 0; n -= 2) series = 1 - series * angle * angle / (n * (n + 1));
  return (half_turns % 2 ? -angle : angle) * series / (x * kPrecisePi);
}

// Returns exp(-4 x^2) for x <= 1.
RT_SHARED_FUNCTION double gaussian(double x) {
  double series = 1;
  for (int n = 24; n > 0; n--) series = 1 + series * 4 * x * x / n;
  return 1 / series;
}

// A sinc under a Hamming window, for 0 <= x < 1. Pillow rounds the window's constants to float.
RT_SHARED_FUNCTION double hamming(double x) {
  if (x == 0) return 1;
  const double to_zero = 0.5 - x;  // cos(pi x) is sin(pi to_zero)
  const double cosine = sinc(to_zero < 0 ? -to_zero : to_zero) * to_zero * kPrecisePi;
  return sinc(x) * (double(0.54f) + double(0.46f) * cosine);
}

// The two "Magic Kernel Sharp" filters, which are piecewise quadratic.
RT_SHARED_FUNCTION double magic_2013(double x) {
  if (x < 0.5) return 17.0 / 16 - 7.0 / 4 * (x * x);
  if (x < 1.5) return (1 - x) * (1.75 - x);
  return x < 2.5 ? -0.125 * ((x - 2.5) * (x - 2.5)) : 0;
}
RT_SHARED_FUNCTION double magic_2021(double x) {
  if (x < 0.5) return 577.0 / 576 - 239.0 / 144 * (x * x);
  if (x < 1.5) return 35.0 / 36 * (x - 1) * (x - 239.0 / 140);
  if (x < 2.5) return 1.0 / 6 * (x - 2) * (65.0 / 24 - x);
  if (x < 3.5) return 1.0 / 36 * (x - 3) * (x - 3.75);
  return x < 4.5 ? -1.0 / 288 * ((x - 4.5) * (x - 4.5)) : 0;
}

RT_SHARED_FUNCTION double filter_weight(int filter, double distance) {
  const double x = distance < 0 ? -distance : distance;
  const int shape = filter % kAliased;
  if (shape == kBilinear) return x < 1 ? 1 - x : 0;
  if (shape == kLanczos) return x < 3 ? sinc(x) * sinc(x / 3) : 0;
  if (shape == kBox) return distance > -0.5 && distance <= 0.5;
  if (shape == kHamming) return x < 1 ? hamming(x) : 0;
  if (shape == kMagic2013) return magic_2013(x);
  if (shape == kMagic2021) return magic_2021(x);
  if (shape == kGaussian) return gaussian(x);
  const double a = shape == kBicubic ? -0.5 : -0.75;
  if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

}  // namespace rt
