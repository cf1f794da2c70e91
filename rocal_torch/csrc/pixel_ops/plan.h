// Groups each image's pixel operations into stages, and lays those out in scratch memory.
#pragma once

#include <atomic>
#include <vector>

#include "../runtime/gpu_plan.h"
#include "../shared/pixel_op_job.h"

namespace rt {

// The formulas that operations with `like_pillow` use. A process has only one Pillow.
inline std::atomic<PillowFormulas> installed_pillow = kTruncatingPillow;

// One pixel operation, with its parameters for one image.
struct PixelOp {
  int opcode, interpolation;
  double value[kStepValues];
  const double* color;  // the fill color, with one value per channel
  int width, height;    // of its result
  i64 partner;          // for kMix: the element offset of the other image in the source
  bool like_pillow = false;
  const u8* table = nullptr;  // for kTable: [3][256] levels
};

// An image's input and output formats.
struct PixelOpStyle {
  bool is_uint8;  // otherwise the source is float32
  int channels;
  int output_channels, output_element, element_size, pixel_stride;
  const u8* lut;  // for kLut
};

struct PixelOpImage {
  i64 source, output;  // element offsets
  int width, height;
  std::vector<PixelOp> pixel_ops;
  int output_memory = kInOutput;
};

class PixelOpPlanner {
 public:
  // The plan leaves the first `reserved` bytes of the scratch memory alone.
  explicit PixelOpPlanner(size_t reserved = 0) : scratch_bytes_(reserved) {}

  void add(const PixelOpImage& image, const PixelOpStyle& style);

  // Call once, after the last image. The CPU ignores the launches and runs the stages in order.
  GpuPlan finish();
  size_t stage_count() const { return stages_.size(); }

 private:
  void add_planes(const PixelOpImage& image, int first_channel, int channels);
  void add_steps(const PixelOp& pixel_op, int first_channel, int channels, i64& sums);
  void add_blur_axis(Step step, int opcode, double size, double sigma, double area);
  void add_box_blur(Step step, const PixelOp& pixel_op);
  void add_pillow_warp(Step step, const PixelOp& pixel_op);
  void append(const Step& step, int width, int height);
  void connect_stages(size_t first);
  std::vector<Launch> launches(std::vector<u32>& owners);
  i64 allocate(size_t bytes) { return add_scratch(scratch_bytes_, bytes); }

  PixelOpStyle style_ = {};  // of the image that is being added
  LutOffsets luts_;
  std::vector<Stage> stages_;
  std::vector<size_t> rounds_;  // each stage's index among the stages of its image
  std::vector<Step> steps_;
  std::vector<u8> tables_;  // offsets are relative to its start until finish() relocates them
  size_t scratch_bytes_;
};

}  // namespace rt
