// Runs kernel source on an x86-64 CPU, one thread block at a time, with a fibre for each thread.
// Compile with -DWAVE_SIZE=32 or 64. It aborts on a barrier or shuffle that some thread misses.
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "../../rocal_torch/csrc/shared/gpu_job.h"

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(...)

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
inline struct {
  unsigned x;
} threadIdx, blockIdx, blockDim;

// Saves the callee-saved registers and the stack pointer in `from`, and takes up those at `to`.
extern "C" void switch_fibre(void** from, void* to);
asm(R"(.pushsection .text
.type switch_fibre, @function
switch_fibre:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
.popsection)");

namespace emulator {

using Kernel = void (*)(rt::Job);
enum State { kRunning, kAtBarrier, kAtShuffle, kFinished };

struct Fibre {
  void* stack_pointer;
  State state;
  unsigned offered, published;
  alignas(16) char stack[32 << 10];
};

inline Fibre fibres[256];
inline void* scheduler;
inline Kernel kernel;
inline const rt::Job* job;

inline void pause(State state) {
  Fibre& self = fibres[threadIdx.x];
  self.state = state;
  switch_fibre(&self.stack_pointer, scheduler);
}

[[noreturn]] inline void fail(const char* why) {
  std::fprintf(stderr, "emulator: %s\n", why);
  std::abort();
}

inline void fibre_main() {
  for (;;) {
    kernel(*job);
    pause(kFinished);
  }
}

// Running the threads in reverse shows up barriers that are missing.
inline void run_block(int threads, bool reverse) {
  for (int i = 0; i < threads; i++) fibres[i].state = kRunning;
  for (;;) {
    int counts[4] = {};
    for (int turn = 0; turn < threads; turn++) {
      Fibre& fibre = fibres[threadIdx.x = reverse ? threads - 1 - turn : turn];
      if (fibre.state == kRunning) switch_fibre(&scheduler, fibre.stack_pointer);
      counts[fibre.state]++;
    }
    if (counts[kFinished] == threads) return;
    if (!counts[kAtShuffle] && counts[kFinished]) fail("some threads have missed a barrier");
    for (int i = 0; i < threads; i++) {
      if ((fibres[i].state == kAtShuffle) != (fibres[i - i % WAVE_SIZE].state == kAtShuffle)) {
        fail("some lanes have missed a shuffle");
      }
    }
    for (int i = 0; i < threads; i++) {
      if (fibres[i].state != (counts[kAtShuffle] ? kAtShuffle : kAtBarrier)) continue;
      fibres[i].published = fibres[i].offered;
      fibres[i].state = kRunning;
    }
  }
}

}  // namespace emulator

extern "C" void emulate(emulator::Kernel kernel, int blocks, int threads, const rt::Job* job,
                        bool reverse) {
  using emulator::fibres;
  if (threads > 256 || threads % WAVE_SIZE) emulator::fail("unsupported block size");
  emulator::kernel = kernel;
  emulator::job = job;
  blockDim.x = threads;
  for (int i = 0; i < threads; i++) {
    if (fibres[i].stack_pointer) continue;
    void** top = reinterpret_cast<void**>(fibres[i].stack + sizeof fibres[i].stack);
    top[-2] = reinterpret_cast<void*>(emulator::fibre_main);
    fibres[i].stack_pointer = top - 8;
  }
  for (int turn = 0; turn < blocks; turn++) {
    blockIdx.x = reverse ? blocks - 1 - turn : turn;
    emulator::run_block(threads, reverse);
  }
}

// The driver's functions.
template <bool kReverse>
int launch_in_order(emulator::Kernel kernel, int blocks, int, int, int threads, int, int, int,
                    void*, const rt::Job** arguments, void**) {
  emulate(kernel, blocks, threads, arguments[0], kReverse);
  return 0;
}
extern "C" void* launcher(bool reverse) {
  return reinterpret_cast<void*>(reverse ? launch_in_order<true> : launch_in_order<false>);
}
extern "C" int copy(void* to, const void* from, size_t size, void*) {
  std::memcpy(to, from, size);
  return 0;
}
extern "C" void nothing(rt::Job) {}

inline void __syncthreads() { emulator::pause(emulator::kAtBarrier); }

template <class T>
T atomicAdd(T* at, T value) {
  return (*at += value) - value;
}
inline void atomicOr(unsigned* at, unsigned value) { *at |= value; }
inline void atomicMin(int* at, int value) { *at = std::min(*at, value); }
template <class T>
void atomicMax(T* at, T value) {
  *at = std::max(*at, value);
}

namespace rt {

constexpr int kWaveSize = WAVE_SIZE;

inline u32 swap_bytes(u32 word) { return __builtin_bswap32(word); }

inline u32 from_lower_lane(u32 value, int distance) {
  const int me = threadIdx.x;
  emulator::fibres[me].offered = value;
  emulator::pause(emulator::kAtShuffle);
  return me % kWaveSize >= distance ? emulator::fibres[me - distance].published : value;
}

}  // namespace rt
