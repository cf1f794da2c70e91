// Takes small images through random edits with the host code and with the emulated kernels, and
// prints how many came out equal. Each buffer is a heap block of its exact size.

#include <cstring>
#include <iostream>

#include "../../rocal_torch/csrc/host/editor.h"
#include "random_cases.h"

using namespace rt;

namespace {

double share() { return between(0, 1000) / 1000.0; }

Edit random_edit(int width, int height, bool may_mix, const double* colour) {
  Edit edit = {between(kLinear, kBlur), between(kClosest, kCubic), {}, colour, width, height, 0};
  edit.like_pillow = between(0, 1);
  const bool warps = edit.kind >= kAffine && edit.kind <= kUndistort;
  const double scale = between(0, 3) ? 2 : 1e6;
  for (double& value : edit.value) value = warps ? (share() - 0.4) * scale : share();
  if (edit.kind == kPixelAffine) edit.width = between(1, 70), edit.height = between(1, 70);
  if (edit.kind == kBlur || edit.kind == kPixelate || edit.kind == kPosterize) {
    edit.value[0] = between(1, edit.kind == kBlur ? 99 : 8), edit.value[1] = between(1, 99);
  }
  if (edit.kind == kErase || edit.kind == kMix || edit.kind == kRain || edit.kind == kJitter) {
    for (int i = 2; i < 6; i++) edit.value[i] = between(1, edit.kind == kRain ? 4 : 60);
  }
  if (edit.kind == kFold) edit.value[2] = 1, edit.value[3] = between(0, 1);
  if ((edit.kind == kMix || edit.kind == kFold) && !may_mix) edit.kind = kEqualize;
  return edit;
}

bool comes_out_equal() {
  const bool whole = between(0, 1), toned = whole && between(0, 1);
  const int channels = between(1, 4), element = toned ? kToned : whole ? kByte : between(1, 3);
  const int size = toned ? 1 << between(0, 3) : whole ? 1 : element == kFloat32 ? 4 : 2;
  Bytes tone(channels * 256 * size);
  for (u8& value : tone) value = u8(generator());
  const EditStyle style = {
      whole, channels, channels, element, size, between(0, 1) ? 1 : channels, tone.data()};

  EditedImage image = {
      0, 0, between(1, between(0, 1) ? 5 : 90), between(1, between(0, 1) ? 5 : 60), {}};
  const double colour[] = {1, 0, 1, 0};
  int width = image.width, height = image.height;
  for (int i = between(0, 5); i > 0; i--) {
    const bool may_mix = width == image.width && height == image.height;
    image.edits.push_back(random_edit(width, height, may_mix, colour));
    width = image.edits.back().width, height = image.edits.back().height;
  }
  const size_t values = size_t(image.width) * image.height * channels;
  Bytes source(values * (whole ? 1 : 4));
  for (size_t i = 0; i < values; i++) {
    const float value = between(0, 500) ? float(share()) : 1e30f * between(-1, 1);
    if (whole) source[i] = u8(generator());
    if (!whole) std::memcpy(&source[4 * i], &value, 4);
  }
  Bytes expected(size_t(width) * height * channels * size, 1), actual(expected.size(), 2);
  edit_image(image, style, source.data(), expected.data());

  EditPlanner planner(style);
  planner.add(image);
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
  for (int i = std::stoi(arguments[1]); i > 0; i--) equal += comes_out_equal();
  std::cout << equal << std::endl;
}
