#include "plan.h"

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "../runtime/require.h"

namespace rt {
namespace {

// A blur weight below this is lost to float rounding next to the center weight of 1.
constexpr double kMinBlurWeight = 1e-8;

i64 bytes_of(const Stage& stage, int element) {
  return i64(stage.width) * stage.height * stage.channels * (element == kByte ? 1 : 4);
}

bool is_projective(int opcode) {
  return opcode == kAffine || opcode == kPerspective || opcode == kPillowAffine;
}

// Whether Step::data is an offset into the planner's tables.
bool has_table(const Step& step) {
  return needs_stats(step.opcode) || step.opcode >= kBlur || step.opcode == kTable ||
         (step.like_pillow && is_projective(step.opcode));
}

bool differs_in_pillow(int opcode) {
  return opcode == kHue || opcode == kSaturation || opcode == kContrast || opcode == kMix ||
         opcode == kBrightness || opcode == kAutocontrast || opcode == kSharpness ||
         is_projective(opcode);
}

// Appends the source index of each of `count` pixels, or -1 if it is outside the source. Pillow
// steps through them by repeated addition, whose rounding errors decide the ties.
void append_sources(std::vector<int>& sources, double offset, double step, int count, int length) {
  double position = offset + step * 0.5;
  for (int i = 0; i < count; i++, position += step) {
    sources.push_back(position >= 0 && position < length ? int(position) : -1);
  }
}

// Rounds one row of an affine matrix as Pillow does, which works in 16.16 fixed point from the
// center of the first pixel.
void round_to_fixed_point(double* row) {
  const auto rounded = [](double value) { return std::floor(value * 65536 + 0.5) / 65536; };
  const double at_first_pixel = rounded(row[2] + row[0] * 0.5 + row[1] * 0.5);
  row[0] = rounded(row[0]), row[1] = rounded(row[1]);
  row[2] = at_first_pixel - (row[0] + row[1]) * 0.5;
}

// Returns the radius of a box blur that has this standard deviation when it is applied three times
// (Gwosdek and others, "Theoretical foundations of Gaussian convolution by extended box
// filtering").
float box_radius_for(float sigma) {
  const float variance = sigma * sigma / 3;
  const float length = float(std::sqrt(12.0 * variance + 1));
  const float whole = float(std::floor((length - 1.0) / 2));
  const float excess = (2 * whole + 1) * (whole * (whole + 1) - 3 * variance);
  return whole + excess / (6 * (variance - (whole + 1) * (whole + 1)));
}

}  // namespace

void PixelOpPlanner::add(const PixelOpImage& image, const PixelOpStyle& style) {
  style_ = style;
  if (style_.channels == 1 || style_.channels == 3) return add_planes(image, 0, style_.channels);
  for (int channel = 0; channel < style_.channels; channel++) add_planes(image, channel, 1);
}

void PixelOpPlanner::add_planes(const PixelOpImage& image, int first_channel, int channels) {
  const size_t first = stages_.size();
  const i64 start = image.source + i64(first_channel) * image.width * image.height;
  Stage stage = {};
  stage.original = start * (style_.is_uint8 ? 1 : 4);
  stage.from = {kInSource, style_.is_uint8 ? kByte : kFloat32, stage.original};
  stage.steps = i64(steps_.size());
  stage.from_width = stage.width = image.width;
  stage.from_height = stage.height = image.height;
  stage.to_channels = stage.channels = channels;
  stage.first_channel = first_channel;
  stage.to_pixel_stride = 1;
  stage.is_uint8 = style_.is_uint8;
  stages_.push_back(stage);
  rounds_.push_back(0);

  i64 sums = -1;
  for (const PixelOp& pixel_op : image.pixel_ops)
    add_steps(pixel_op, first_channel, channels, sums);
  connect_stages(first);

  Stage& last = stages_.back();
  const i64 channel_stride = style_.pixel_stride == 1 ? i64(last.width) * last.height : 1;
  const i64 output = image.output + first_channel * channel_stride;
  last.to = {image.output_memory, style_.output_element, output * style_.element_size};
  if (style_.output_element == kLut) {
    const size_t bytes = size_t(style_.output_channels) * 256 * style_.element_size;
    last.lut = luts_.find_or_add(tables_, style_.lut, bytes);
    last.lut_element_size = style_.element_size;
  }
  last.to_pixel_stride = style_.pixel_stride;
  if (channels == style_.channels) last.to_channels = style_.output_channels;
}

void PixelOpPlanner::add_steps(const PixelOp& pixel_op, int first_channel, int channels,
                               i64& sums) {
  require(style_.is_uint8 || !needs_uint8(pixel_op.opcode), "uint8 images for this operation");
  const bool like_pillow =
      pixel_op.opcode == kPillowAffine || pixel_op.opcode == kReduce ||
      (pixel_op.like_pillow && style_.is_uint8 && differs_in_pillow(pixel_op.opcode));
  Step step = {pixel_op.opcode,
               pixel_op.interpolation,
               like_pillow ? installed_pillow.load() : kNotPillow,
               {},
               {},
               0};
  std::copy_n(pixel_op.value, kStepValues, step.value);
  for (int c = 0; c < 3; c++) step.color[c] = float(pixel_op.color[first_channel + c % channels]);
  const Stage current = stages_.back();
  switch (pixel_op.opcode) {
    case kPermute:
      if (channels == 1) return;
      break;
    case kHue:
      if (like_pillow) step.value[0] = float(int(pixel_op.value[0] * 255));
      [[fallthrough]];
    case kSaturation:
      if (channels == 1) return;
      [[fallthrough]];
    case kBrightness:
    case kContrast:
    case kSharpness:
      step.value[1] = float(1 - pixel_op.value[0]);
      break;
    case kAffine:
    case kPerspective:
    case kPillowAffine:
      if (like_pillow) return add_pillow_warp(step, pixel_op);
      for (int i = 0; i < 6; i++) step.value[i] /= 0.5f * (i < 3 ? current.width : current.height);
      break;
    case kTable:
      step.data = add_table(tables_, pixel_op.table, 3 * 256);
      break;
    case kReduce:
      for (int i = 0; i < 2; i++) step.value[i] = std::clamp(step.value[i], 1.f, 256.f);
      break;
    case kBoxBlur:
      return add_box_blur(step, pixel_op);
    case kMix:
      step.value[1] = float(1 - pixel_op.value[0]);
      step.data = pixel_op.partner + i64(first_channel) * current.width * current.height;
      step.data *= style_.is_uint8 ? 1 : 4;
      break;
    case kFold:
      step.data = sums = sums < 0 ? allocate(bytes_of(current, kFloat32)) : sums;
      break;
    case kBlur: {
      const double sigma = pixel_op.value[2],
                   area = sigma ? 0 : pixel_op.value[0] * pixel_op.value[1];
      add_blur_axis(step, kBlur, pixel_op.value[0], sigma, area);
      return add_blur_axis(step, kBlurDown, pixel_op.value[1], sigma, area);
    }
  }
  if (needs_stats(pixel_op.opcode)) {
    step.data = add_table(
        tables_, nullptr,
        pixel_op.opcode == kEqualize ? sizeof(ImageStats) : offsetof(ImageStats, histogram));
  }
  append(step, pixel_op.width, pixel_op.height);
}

void PixelOpPlanner::add_blur_axis(Step step, int opcode, double size, double sigma, double area) {
  std::vector<double> weights = {1};
  double total = 1;
  for (int offset = 1; offset <= int(size) / 2; offset++) {
    const double weight = sigma ? std::exp(-0.5 * offset * offset / (sigma * sigma)) : 1;
    if (weight < kMinBlurWeight) break;
    weights.push_back(weight);
    total += 2 * weight;
  }
  std::vector<float> normalized;
  for (const double weight : weights) normalized.push_back(float(sigma ? weight / total : 1));
  step.opcode = opcode;
  step.value[0] = float(normalized.size() - 1);
  step.value[1] = float(area);
  step.data = add_table(tables_, normalized);
  append(step, stages_.back().width, stages_.back().height);
}

void PixelOpPlanner::add_box_blur(Step step, const PixelOp& pixel_op) {
  const bool is_gaussian = pixel_op.value[2] != 0;
  for (int axis = 0; axis < 2; axis++) {
    const float given = float(pixel_op.value[axis]);
    const float radius = is_gaussian ? box_radius_for(given) : given;
    const u32 inner = u32(0x1p24f / (radius * 2 + 1));
    step.value[0] = std::trunc(radius), step.value[1] = float(axis), step.value[2] = float(inner);
    step.value[3] = float(((1 << 24) - (2 * int(radius) + 1) * inner) / 2);
    for (int i = 0; radius != 0 && i < (is_gaussian ? 3 : 1); i++) {
      append(step, pixel_op.width, pixel_op.height);
    }
  }
}

void PixelOpPlanner::add_pillow_warp(Step step, const PixelOp& pixel_op) {
  const int from_size[] = {stages_.back().width, stages_.back().height};
  std::vector<double> m(pixel_op.value, pixel_op.value + 8);
  for (int axis = 0; axis < 2 && step.opcode == kAffine; axis++) {  // from centers to corners
    double* row = &m[3 * axis];
    row[2] += (from_size[axis] - row[0] * pixel_op.width - row[1] * pixel_op.height) / 2;
  }
  const bool is_nearest_affine = step.opcode != kPerspective && step.interpolation == kWarpNearest;
  if (is_nearest_affine && m[1] == 0 && m[3] == 0) {
    std::vector<int> sources;
    append_sources(sources, m[2], m[0], pixel_op.width, from_size[0]);
    append_sources(sources, m[5], m[4], pixel_op.height, from_size[1]);
    step.opcode = kPickPixels;
    step.data = add_table(tables_, sources);
  } else {
    if (is_nearest_affine) round_to_fixed_point(&m[0]), round_to_fixed_point(&m[3]);
    step.data = add_table(tables_, m);
  }
  append(step, pixel_op.width, pixel_op.height);
}

void PixelOpPlanner::append(const Step& step, int width, int height) {
  if (starts_stage(step.opcode) && stages_.back().step_count) {
    Stage next = stages_.back();
    next.from_width = next.width, next.from_height = next.height;
    next.steps = i64(steps_.size());
    next.step_count = 0;
    stages_.push_back(next);
    rounds_.push_back(rounds_.back() + 1);
  }
  Stage& stage = stages_.back();
  stage.width = width, stage.height = height;
  stage.step_count++;
  steps_.push_back(step);
}

// Connects each stage's output to the next one's input, alternating between two buffers.
void PixelOpPlanner::connect_stages(size_t first) {
  i64 sizes[2] = {};
  for (size_t i = first; i + 1 < stages_.size(); i++) {
    const bool unrounded = !style_.is_uint8 || steps_[stages_[i].steps].opcode == kBlur;
    stages_[i].to = {kInScratch, unrounded ? kFloat32 : kByte, 0};
    sizes[i % 2] = std::max(sizes[i % 2], bytes_of(stages_[i], stages_[i].to.element));
  }
  const i64 buffers[2] = {allocate(sizes[0]), allocate(sizes[1])};
  for (size_t i = first; i + 1 < stages_.size(); i++) {
    stages_[i].to.offset = buffers[i % 2];
    stages_[i + 1].from = stages_[i].to;
  }
}

std::vector<Launch> PixelOpPlanner::launches(std::vector<u32>& owners) {
  std::vector<std::vector<u32>> rounds(*std::max_element(rounds_.begin(), rounds_.end()) + 1);
  for (size_t i = 0; i < stages_.size(); i++) rounds[rounds_[i]].push_back(u32(i));
  std::vector<Launch> launches;
  // Adds a launch for the stages `members`. If `first_tile` is null, each gets one thread block.
  const auto launch = [&](const char* kernel, const std::vector<u32>& members,
                          int Stage::* first_tile) {
    const int first_block = int(owners.size());
    for (const u32 member : members) {
      Stage& stage = stages_[member];
      const int tiles = divide_up(divide_up(stage.width, kKernelRun) * stage.height, kPixelOpTile);
      if (first_tile) stage.*first_tile = int(owners.size());
      owners.resize(owners.size() + (first_tile ? tiles : 1), member);
    }
    const int blocks = int(owners.size()) - first_block;
    if (blocks) launches.push_back({kernel, blocks, kThreads, first_block});
  };
  for (const std::vector<u32>& members : rounds) {
    std::vector<u32> with_stats;
    std::copy_if(members.begin(), members.end(), std::back_inserter(with_stats), [&](u32 i) {
      return stages_[i].step_count && needs_stats(steps_[stages_[i].steps].opcode);
    });
    launch("count_pixels", with_stats, &Stage::first_stats_tile);
    launch("finish_stats", with_stats, nullptr);
    launch("apply_pixel_ops", members, &Stage::first_tile);
  }
  return launches;
}

GpuPlan PixelOpPlanner::finish() {
  GpuPlan plan;
  std::vector<u32> owners;
  plan.launches = launches(owners);
  const i64 start = plan.tables_offset = i64(scratch_bytes_);
  const auto append_table = [&](const auto& items) { return start + add_table(tables_, items); };
  for (Step& step : steps_) step.data += has_table(step) ? start : 0;
  const i64 steps = append_table(steps_);
  for (Stage& stage : stages_) {
    stage.steps = steps + stage.steps * i64(sizeof(Step));
    stage.lut += start;
  }
  plan.job.stages = append_table(stages_);
  plan.job.stage_owner = append_table(owners);
  plan.tables = std::move(tables_);
  return plan;
}

}  // namespace rt
