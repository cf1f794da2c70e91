#include "cpu.h"

#include <cstring>

#include "../runtime/scratch.h"
#include "../runtime/simd.h"
#include "../shared/stage.h"

namespace rt {
namespace {

constexpr int kCpuRun = 32;  // pixels per run: long enough for the compiler to vectorize

void compute_stats(const Job& job, const Stage& stage, const Step& step) {
  ImageStats& stats = *job.at<ImageStats>(step.data);
  const PlanarImage image = PlanarImage::input_of(job, stage);
  PartialStats partial;
  for (int y = 0; y < stage.height; y++) {
    for (int x = 0; x < stage.width; x += kCpuRun) {
      partial.add(image.run<kCpuRun>(x, y), stage, step,
                  [&](int c, int level) { stats.histogram[c][level]++; });
    }
  }
  stats.gray_sum = partial.gray_sum;
  for (int c = 0; c < 3; c++) {
    stats.highest[c] = partial.highest[c], stats.lowest[c] = partial.lowest[c];
    finalize_stats(stats, stage, step, c);
  }
}

void run_stage(const Job job, const Stage stage) {
  const Step* steps = job.at<Step>(stage.steps);
  if (stage.step_count && needs_stats(steps->opcode)) compute_stats(job, stage, *steps);
  for (int y = 0; y < stage.height; y++) {
    for (int x = 0; x < stage.width; x += kCpuRun) apply_to_run<kCpuRun>(job, stage, x, y);
  }
}

#ifdef RT_AVX2
__attribute__((target("avx2,fma"), flatten)) void run_stage_with_avx2(const Job job,
                                                                      const Stage stage) {
  run_stage(job, stage);
}
#endif

}  // namespace

void apply_to_image(const PixelOpImage& image, const PixelOpStyle& style, const u8* source,
                    u8* output) {
  static thread_local Scratch<u8> scratch;
  PixelOpPlanner planner;
  planner.add(image, style);
  const GpuPlan plan = planner.finish();
  Job job = plan.job;
  job.scratch = scratch.take(plan.tables_offset + plan.tables.size());
  job.source = source, job.output = output;
  std::memcpy(job.scratch + plan.tables_offset, plan.tables.data(), plan.tables.size());
  auto run = run_stage;
#ifdef RT_AVX2
  if (use_avx2() && __builtin_cpu_supports("fma")) run = run_stage_with_avx2;
#endif
  for (size_t i = 0; i < planner.stage_count(); i++) run(job, job.at<Stage>(job.stages)[i]);
}

}  // namespace rt
