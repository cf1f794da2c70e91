#include "gpu_plan.h"

#include <algorithm>
#include <cstring>

namespace rt {
namespace {

// One launch of join_chunks synchronizes nearly every file. Each further launch fixes chunks that
// were still out of sync at their end, and costs almost nothing if there are none.
constexpr int kJoinLaunches = 3;

// Assigns the next `count` thread blocks to the task `owner`, and returns the first of them.
int claim(std::vector<u32>& owners, int count, size_t owner) {
  const int first = int(owners.size());
  owners.resize(first + count, u32(owner));
  return first;
}

// The MCUs that hold `pixels`, and the neighbors that chroma upsampling reads.
Span covering_mcus(Span pixels, int size, int luma_blocks, int chroma_blocks, int scale_num) {
  const int margin = chroma_blocks && luma_blocks != chroma_blocks ? 2 : 0;
  const int side = scale_num * luma_blocks, first = std::max(pixels.first - margin, 0) / side;
  return {first, divide_up(std::min(pixels.first + pixels.count + margin, size), side) - first};
}

// When downscaling chroma that is subsampled on both axes, libjpeg uses a larger inverse DCT
// instead of upsampling.
int block_side_of(const JpegHeader& header, int component, int scale_num) {
  const bool halved = header.h[component] < header.h[0] && header.v[component] < header.v[0];
  return halved && scale_num < 8 ? 2 * scale_num : scale_num;
}

}  // namespace

void GpuPlanner::add_jpeg(const Record& record, i64 staged, const GpuTarget* targets,
                          size_t count) {
  const JpegHeader& header = record.header;
  JpegTask task = {};
  task.tables = staged;
  task.interval_ends = staged + i64(record.scan.interval_ends);
  task.components = header.components;
  task.decoding = record.decoding;
  task.width = record.stored_width();
  task.height = record.stored_height();
  task.mcus_across = header.mcus_across();
  task.blocks_per_mcu = header.blocks_per_mcu();
  // If all blocks share their Huffman tables, a thread cannot synchronize to a position in the MCU.
  task.table_period = header.chroma_has_own_codes ? task.blocks_per_mcu : 1;
  task.all_blocks = header.mcus() * task.blocks_per_mcu;
  task.scan_bits = record.scan.bits;
  task.interval_mcus = header.interval_mcus();

  const Region upright = needed_region(targets, count);
  const Region needed = record.orientation.stored(upright, task.width, task.height);
  const int left = needed.x.first / 4 * 4;
  task.quads = divide_up(needed.x.first + needed.x.count - left, 4);
  task.area = {{left, 4 * task.quads}, needed.y};
  const int scale_num = task.decoding.scale_num;
  task.mcus = {covering_mcus(task.area.x, task.width, header.h[0], header.h[1], scale_num),
               covering_mcus(task.area.y, task.height, header.v[0], header.v[1], scale_num)};
  task.needed_blocks =
      (task.mcus.y.first + task.mcus.y.count) * task.mcus_across * task.blocks_per_mcu;

  for (int c = 0, in_mcu = 0; c < header.components; c++) {
    const int per_mcu = header.h[c] * header.v[c];
    const int side = block_side_of(header, c, scale_num), mcu_width = header.h[c] * side;
    const int first = task.mcus.x.first * mcu_width / 4 * 4;
    const int pitch = round_up((task.mcus.x.first + task.mcus.x.count) * mcu_width, 4) - first;
    const i64 plane = allocate_(size_t(pitch) * task.mcus.y.count * header.v[c] * side);
    task.component[c] = {header.h[c], header.v[c], in_mcu, task.area_blocks,
                         side,        first,       pitch,  plane};
    in_mcu += per_mcu;
    task.area_blocks += task.mcus.x.count * task.mcus.y.count * per_mcu;
  }
  const int quads = task.quads * needed.y.count;
  task.pixels = allocate_(size_t(quads) * 16);

  const size_t index = jpegs_.size();
  task.has_several_scans = !header.single_scan;
  if (header.single_scan) {
    task.lookups = allocate_(sizeof(u16) * 2 * kLookupsPerKind * kLookupSize);
    task.block_bits = allocate_(sizeof(u32) * (task.needed_blocks + 1));
    task.block_dc = allocate_(sizeof(u16) * task.needed_blocks);
    const int chunks = divide_up(task.scan_bits, kChunkSegments * kSegmentBits);
    task.first_chunk = claim(chunk_owner_, chunks, index);
    needs_joining_ |= chunks > 1;
  }
  task.first_idct_tile = claim(header.single_scan ? idct_owner_ : multi_scan_owner_,
                               divide_up(task.area_blocks, kIdctThreads), index);
  task.first_color_tile = claim(color_owner_, divide_up(quads, kColorTile), index);
  jpegs_.push_back(task);

  for (size_t i = 0; i < count; i++) {
    ResampleTask& resample = add_resample(targets[i]);
    resample.pixels = task.pixels;
    resample.steps =
        record.orientation.steps(task.width, task.height, left, needed.y.first, 4 * task.quads);
    resample.jpeg = int(index);
  }
}

void GpuPlanner::add_pixels(i64 pixels, int width, const GpuTarget& target) {
  ResampleTask& resample = add_resample(target);
  resample.pixels = pixels;
  resample.steps = {0, 1, width};
  resample.jpeg = -1;
}

void GpuPlanner::add_frame(FrameTask frame, const PixelSteps& steps, const GpuTarget& target) {
  const int tiles = divide_up(frame.width * frame.height, kFrameTile);
  frame.first_tile = claim(frame_owner_, tiles, frames_.size());
  frames_.push_back(frame);
  add_pixels(frame.pixels, frame.width, target);
  resamples_.back().steps = steps;
}

ResampleTask& GpuPlanner::add_resample(const GpuTarget& target) {
  const auto& [window, style, lut, memory, offset] = target;
  ResampleTask task = {window, style, memory, offset};
  task.lut = luts_.find_or_add(tables_, lut, size_t(style.channels) * 256 * style.element_size);
  task.height_first = resamples_height_first(window, style);
  task.x = allocate_coefficients(window.x, style.filter);
  task.y = allocate_coefficients(window.y, style.filter);
  const int tiles = divide_up(window.x.view_length, kResampleTile) *
                    divide_up(window.y.view_length, kResampleTile);
  task.first_tile = claim(resample_owner_, tiles, resamples_.size());
  return resamples_.emplace_back(task);
}

AxisCoefficients GpuPlanner::allocate_coefficients(const Axis& axis, int filter) {
  return {allocate_(sizeof(Span) * axis.view_length),
          allocate_(sizeof(int) * axis.view_length * max_coefficients(axis, filter))};
}

GpuPlan GpuPlanner::finish(i64 staging) {
  GpuPlan plan;
  plan.tables = std::move(tables_);
  Job& job = plan.job;
  for (JpegTask& task : jpegs_) {
    task.tables += staging;
    task.interval_ends += staging;
  }
  for (ResampleTask& task : resamples_) task.pixels += task.jpeg < 0 ? staging : 0;
  job.chunks = allocate_(sizeof(Chunk) * chunk_owner_.size());

  std::vector<i64*> offsets;
  const auto append = [&](i64& offset, const auto& items) {
    offset = add_table(plan.tables, items);
    offsets.push_back(&offset);
  };
  append(job.jpegs, jpegs_);
  append(job.resamples, resamples_);
  append(job.tasks, frames_);
  append(job.task_owner, frame_owner_);
  append(job.chunk_owner, chunk_owner_);
  append(job.idct_owner, idct_owner_);
  append(job.multi_scan_owner, multi_scan_owner_);
  append(job.color_owner, color_owner_);
  append(job.resample_owner, resample_owner_);
  append(job.refused, std::vector<u32>(jpegs_.size()));
  plan.tables_offset = allocate_(plan.tables.size());
  auto* resamples = reinterpret_cast<ResampleTask*>(plan.tables.data() + job.resamples);
  for (size_t i = 0; i < resamples_.size(); i++) resamples[i].lut += plan.tables_offset;
  for (i64* offset : offsets) *offset += plan.tables_offset;

  const auto launch = [&](const char* kernel, size_t blocks, int threads) {
    if (blocks) plan.launches.push_back({kernel, int(blocks), threads});
  };
  launch("build_lookups", 2 * jpegs_.size(), kThreads);
  launch("guess_states", chunk_owner_.size(), kChunkSegments);
  for (int join = 0; join < kJoinLaunches && needs_joining_; join++) {
    launch("join_chunks", chunk_owner_.size(), kChunkSegments);
  }
  launch("locate_blocks", chunk_owner_.size(), kChunkSegments);
  launch("sum_dc", 3 * jpegs_.size(), kThreads);
  const bool scales = std::any_of(jpegs_.begin(), jpegs_.end(), [](const JpegTask& task) {
    return task.decoding.scale_num != 8;
  });
  launch(scales ? "inverse_dct_scaled" : "inverse_dct", idct_owner_.size(), kIdctThreads);
  launch("inverse_dct_multi_scan", multi_scan_owner_.size(), kIdctThreads);
  launch("convert_color", color_owner_.size(), kThreads);
  launch("convert_frames", frame_owner_.size(), kThreads);
  launch("find_coefficients", 2 * resamples_.size(), kThreads);
  launch("resample", resample_owner_.size(), kThreads);
  return plan;
}

}  // namespace rt
