// Basic types and helpers, and all the differences between hiprtc, NVRTC and a host compiler.
//
// The run-time compilers have no standard headers, so code that is compiled for the GPU may use
// only what is declared here. NVRTC also refuses lambdas that have `auto` parameters.
#pragma once

#if defined(__HIP__) || defined(__CUDACC_RTC__)
#define RT_SHARED_FUNCTION __device__ inline
#define RT_UNROLL _Pragma("unroll")
#define RT_LARGE_FUNCTION __device__ __noinline__  // inlining it would slow down compilation
#else
#define RT_SHARED_FUNCTION inline
#define RT_UNROLL
#define RT_LARGE_FUNCTION inline
#endif

// RT_MATH(f) names the compiler's built-in f. Use it only for memcpy and for floorf, rintf, truncf,
// sqrtf and fmaf, which give the same bits on every device.
#if defined(__CUDACC_RTC__) && !defined(__HIP__)
#define RT_MATH(function) function
#else
#define RT_MATH(function) __builtin_##function
#endif

namespace rt {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i16 = short;
using i64 = long long;

// These two are not called min and max, because the GPU compilers define those names.
template <class T>
RT_SHARED_FUNCTION T min_of(T a, T b) {
  return a < b ? a : b;
}

template <class T>
RT_SHARED_FUNCTION T max_of(T a, T b) {
  return a < b ? b : a;
}

RT_SHARED_FUNCTION int clamp(int value, int low, int high) {
  return min_of(max_of(value, low), high);
}

RT_SHARED_FUNCTION int divide_up(int value, int divisor) { return (value + divisor - 1) / divisor; }

template <class T>
RT_SHARED_FUNCTION T round_up(T value, int unit) {
  return (value + unit - 1) / unit * unit;
}

// Like C++20's std::bit_cast.
template <class To, class From>
RT_SHARED_FUNCTION To bit_cast(From from) {
  To to;
  RT_MATH(memcpy)(&to, &from, sizeof to);
  return to;
}

// The wavefront (warp) size and two intrinsics. shuffle_up returns the `value` of the lane that is
// `distance` below the caller. In the tests, tests/native/emulator.h defines these for the host.
#if defined(__HIP__)
#if defined(__GFX8__) || defined(__GFX9__)
constexpr int kWaveSize = 64;
#else
constexpr int kWaveSize = 32;
#endif
__device__ inline u32 shuffle_up(u32 value, int distance) { return __shfl_up(value, distance); }
__device__ inline u32 swap_bytes(u32 word) { return __builtin_bswap32(word); }
#elif defined(__CUDACC_RTC__)
constexpr int kWaveSize = 32;
__device__ inline u32 shuffle_up(u32 value, int distance) {
  return __shfl_up_sync(~0u, value, distance);
}
__device__ inline u32 swap_bytes(u32 word) { return __byte_perm(word, 0, 0x0123); }
#endif

}  // namespace rt
