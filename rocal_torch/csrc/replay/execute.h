// Runs compiled units on the CPU, or plans them for the GPU. Both give the same pixels.
#pragma once

#include "../runtime/gpu_batch.h"
#include "compile.h"

namespace rt {

// In both functions, `records` is indexed by source, and `addresses` by output.

// Returns a source that only Pillow can decode, or -1 once the unit's outputs are complete.
int run_on_cpu(const Unit& unit, const std::vector<const Record*>& records, const i64* addresses);

// Plans the units whose sources are all staged, and ignores the others. The addresses are offsets
// from Job::output. GpuBatch::refused returns sources.
GpuBatch plan_for_gpu(const std::vector<Unit>& units, const std::vector<const Record*>& records,
                      const i64* addresses, size_t capacity);

}  // namespace rt
