// Applies random pixel operations to small images, on the CPU and with the emulated kernels, and
// prints how many results are equal. Each buffer is a heap block of exactly its size, so that
// AddressSanitizer catches overruns.

#include <cstring>
#include <iostream>

#include "../../rocal_torch/csrc/pixel_ops/cpu.h"
#include "random_cases.h"

using namespace rt;

namespace {

double random_fraction() { return between(0, 1000) / 1000.0; }

PixelOp random_pixel_op(int width, int height, bool may_mix, const double* color) {
  PixelOp pixel_op = {
      between(kLinear, kBlur), between(kWarpNearest, kWarpBicubic), {}, color, width, height, 0};
  pixel_op.like_pillow = between(0, 1);
  const bool warps = pixel_op.opcode >= kAffine && pixel_op.opcode <= kUndistort;
  const double scale = between(0, 3) ? 2 : 1e6;
  for (double& value : pixel_op.value)
    value = warps ? (random_fraction() - 0.4) * scale : random_fraction();
  if (pixel_op.opcode == kPixelAffine)
    pixel_op.width = between(1, 70), pixel_op.height = between(1, 70);
  if (pixel_op.opcode == kBlur || pixel_op.opcode == kPixelate || pixel_op.opcode == kPosterize) {
    pixel_op.value[0] = between(1, pixel_op.opcode == kBlur ? 99 : 8),
    pixel_op.value[1] = between(1, 99);
  }
  if (pixel_op.opcode == kErase || pixel_op.opcode == kMix || pixel_op.opcode == kRain ||
      pixel_op.opcode == kJitter) {
    for (int i = 2; i < 6; i++) pixel_op.value[i] = between(1, pixel_op.opcode == kRain ? 4 : 60);
  }
  if (pixel_op.opcode == kBoxBlur || pixel_op.opcode == kReduce) {
    for (int i = 0; i < 2; i++) pixel_op.value[i] *= 9;
  }
  if (pixel_op.opcode == kFold) pixel_op.value[2] = 1, pixel_op.value[3] = between(0, 1);
  if ((pixel_op.opcode == kMix || pixel_op.opcode == kFold) && !may_mix)
    pixel_op.opcode = kEqualize;
  return pixel_op;
}

bool cpu_matches_kernels() {
  const bool is_uint8 = between(0, 1), uses_lut = is_uint8 && between(0, 1);
  const int channels = between(1, 4), element = uses_lut ? kLut : is_uint8 ? kByte : between(1, 3);
  const int size = uses_lut ? 1 << between(0, 3) : is_uint8 ? 1 : element == kFloat32 ? 4 : 2;
  Bytes lut(channels * 256 * size);
  for (u8& value : lut) value = u8(generator());
  const PixelOpStyle style = {
      is_uint8, channels, channels, element, size, between(0, 1) ? 1 : channels, lut.data()};

  PixelOpImage image = {
      0, 0, between(1, between(0, 1) ? 5 : 90), between(1, between(0, 1) ? 5 : 60), {}};
  const double color[] = {1, 0, 1, 0};
  int width = image.width, height = image.height;
  for (int i = between(0, 5); i > 0; i--) {
    const bool may_mix = width == image.width && height == image.height;
    image.pixel_ops.push_back(random_pixel_op(width, height, may_mix, color));
    int& opcode = image.pixel_ops.back().opcode;
    if (!is_uint8 && needs_uint8(opcode)) opcode = kGamma;
    width = image.pixel_ops.back().width, height = image.pixel_ops.back().height;
  }
  const size_t values = size_t(image.width) * image.height * channels;
  Bytes source(values * (is_uint8 ? 1 : 4));
  for (size_t i = 0; i < values; i++) {
    const float value = between(0, 500) ? float(random_fraction()) : 1e30f * between(-1, 1);
    if (is_uint8) source[i] = u8(generator());
    if (!is_uint8) std::memcpy(&source[4 * i], &value, 4);
  }
  Bytes expected(size_t(width) * height * channels * size, 1), actual(expected.size(), 2);
  apply_to_image(image, style, source.data(), expected.data());

  PixelOpPlanner planner;
  planner.add(image, style);
  GpuPlan plan = planner.finish();
  Bytes scratch(plan.tables_offset, u8(generator()));
  scratch.reserve(scratch.size() + plan.tables.size());
  scratch.insert(scratch.end(), plan.tables.begin(), plan.tables.end());
  plan.job.scratch = scratch.data(), plan.job.source = source.data(),
  plan.job.output = actual.data();
  run_launches(plan);
  return actual == expected;
}

}  // namespace

int main(int, char** arguments) {
  int equal = 0;
  for (int i = std::stoi(arguments[1]); i > 0; i--) equal += cpu_matches_kernels();
  std::cout << equal << std::endl;
}
