// Lays out a job for the kernels: its memory, its tasks and its launches. It calls no GPU library.
#pragma once

#include <cstring>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "../decode/record.h"
#include "../shared/frame_job.h"

namespace rt {

struct Launch {
  const char* kernel;
  int blocks, threads;
  int first_block = 0;
};

struct GpuPlan {
  Job job = {};            // complete except for its pointers
  std::vector<u8> tables;  // to be copied to tables_offset before the first launch
  i64 tables_offset = 0;
  std::vector<Launch> launches;
};

// Reserves `bytes` at the end of scratch memory of `total` bytes, and returns their offset.
inline i64 add_scratch(size_t& total, size_t bytes) {
  return i64(std::exchange(total, total + round_up(bytes, 128)));
}

// Appends `data` to `tables`, or zeros if it is null, and returns the offset.
inline i64 add_table(std::vector<u8>& tables, const void* data, size_t bytes) {
  const size_t offset = tables.size();
  tables.resize(offset + round_up(bytes, 16));
  if (data && bytes) std::memcpy(tables.data() + offset, data, bytes);
  return i64(offset);
}

template <class T>
i64 add_table(std::vector<u8>& tables, const std::vector<T>& items) {
  return add_table(tables, items.data(), items.size() * sizeof(T));
}

// Adds each distinct lookup table to a plan's tables only once.
class LutOffsets {
 public:
  i64 find_or_add(std::vector<u8>& tables, const u8* lut, size_t bytes) {
    const auto [entry, is_new] = offsets_.try_emplace({lut, bytes});
    if (is_new) entry->second = add_table(tables, lut, bytes);
    return entry->second;
  }

 private:
  std::map<std::pair<const u8*, size_t>, i64> offsets_;
};

// How the kernels resample one image, and where they write it.
struct GpuTarget {
  Window window;
  ResampleStyle style;
  const u8* lut;  // on the host
  int memory;
  i64 offset;  // in bytes
};

class GpuPlanner {
 public:
  // Reserves scratch memory of the given size, and returns its offset, aligned to at least 16.
  using Allocate = std::function<i64(size_t)>;

  explicit GpuPlanner(Allocate allocate) : allocate_(std::move(allocate)) {}

  // Decodes once what all the targets need. `staged` is the offset of the record's bytes, relative
  // to the `staging` argument of finish().
  void add_jpeg(const Record& record, i64 staged, const GpuTarget* targets, size_t count = 1);
  // `pixels` is the byte offset of an RGBX image in Job::source, also relative to `staging`.
  void add_pixels(i64 pixels, int width, const GpuTarget& target);
  // The frame's buffers must already be allocated in the scratch memory.
  void add_frame(FrameTask frame, const PixelSteps& steps, const GpuTarget& target);

  // Call once, after the last image.
  GpuPlan finish(i64 staging);

 private:
  ResampleTask& add_resample(const GpuTarget& target);
  AxisCoefficients allocate_coefficients(const Axis& axis, int filter);

  Allocate allocate_;
  std::vector<u8> tables_;
  LutOffsets luts_;
  std::vector<JpegTask> jpegs_;
  std::vector<FrameTask> frames_;
  std::vector<ResampleTask> resamples_;
  std::vector<u32> chunk_owner_, idct_owner_, multi_scan_owner_, color_owner_;
  std::vector<u32> frame_owner_, resample_owner_;
  bool needs_joining_ = false;  // a scan has several chunks
};

}  // namespace rt
