// Divides a batch's GPU work into groups that each fit the scratch memory, and submits them.
#pragma once

#include <map>
#include <stdexcept>

#include "../resample/resampler.h"
#include "gpu_plan.h"

namespace rt {

struct BatchTargets {
  const Window* windows;
  const i64* offsets;  // in elements
  ResampleStyle style;
  const u8* lut;

  ResampleTarget one(int i, u8* output) const {
    return {windows[i], style, lut, output + offsets[i] * style.element_size};
  }
  GpuTarget on_gpu(int i) const {
    return {windows[i], style, lut, kInOutput, offsets[i] * style.element_size};
  }
};

struct PackedImage {
  i64 offset;
  int width;
};

// Entry points of the HIP runtime or the CUDA driver. Both take the same arguments.
struct Driver {
  using Launch = int (*)(void* kernel, u32 grid_x, u32 grid_y, u32 grid_z, u32 block_x, u32 block_y,
                         u32 block_z, u32 shared_bytes, void* stream, void** arguments,
                         void** extra);
  using Copy = int (*)(void* to, const void* from, size_t size, void* stream);

  Launch launch;
  Copy upload, download;
  std::map<std::string, void*> kernels;
};

struct DriverError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class GpuBatch {
 public:
  struct Group {
    GpuPlan plan;
    std::vector<int> samples;  // for each JPEG task, its position in the batch
    size_t scratch_bytes = 0;
    const u8* staged = nullptr;  // the range of host memory to upload
    size_t staged_bytes = 0;
    i64 staged_offset = 0;

    i64 allocate(size_t bytes) { return add_scratch(scratch_bytes, bytes); }
    size_t refused_at() const { return plan.job.refused - plan.tables_offset; }
  };

  // Plans the staged records, which must all lie in one block of memory, and ignores the others.
  // Only a group of one image can exceed `capacity`.
  GpuBatch(const std::vector<Record*>& records, const BatchTargets& targets, size_t capacity);
  GpuBatch(const std::vector<PackedImage>& images, const BatchTargets& targets);
  explicit GpuBatch(std::vector<Group> groups) : groups_(std::move(groups)) {}
  explicit GpuBatch(GpuPlan plan);  // its tables must come last in its scratch memory

  // Plans items whose inputs lie in `staging`, from `starts[i]` to `starts[i + 1]`. `add` plans one
  // item, given the offset of its input in the scratch memory.
  using AddItem = std::function<void(int item, i64 input, GpuPlanner& planner, Group& group)>;
  static GpuBatch upload_in_groups(const u8* staging, const std::vector<size_t>& starts,
                                   size_t capacity, const AddItem& add);

  void append(GpuBatch other);

  size_t scratch_bytes() const;    // what the largest group needs
  size_t undivided_bytes() const;  // what the batch would need as a single group
  size_t table_bytes() const;

  // Queues the groups one after another. `tables` is host memory of table_bytes(); it and the
  // records are in use until the stream has finished. A null `source` means the scratch memory.
  void submit(const Driver& driver, void* stream, u8* tables, u8* scratch, const u8* source,
              u8* output) const;

  // The samples that the kernels could not decode. Valid once the stream has finished.
  std::vector<int> refused(const u8* tables) const;

 private:
  static Group plan(const std::vector<Record*>& records, const std::vector<int>& samples,
                    const BatchTargets& targets);

  std::vector<Group> groups_;
};

}  // namespace rt
