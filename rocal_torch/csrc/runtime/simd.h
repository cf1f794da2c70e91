// Vector code is compiled function by function and chosen at run time, so one build runs anywhere.
#pragma once

#include <cstdlib>

// A function that is always inlined takes on the instruction set of its caller.
#define RT_INLINE __attribute__((always_inline)) inline

#if defined(__x86_64__)
#include <immintrin.h>
#define RT_AVX2 __attribute__((target("avx2,prfchw")))
#define RT_BMI2 __attribute__((target("avx2,bmi,bmi2,movbe,popcnt")))
#endif

namespace rt {

#ifdef RT_AVX2
inline bool use_avx2() {
  static const bool use = __builtin_cpu_supports("avx2") && !std::getenv("ROCAL_TORCH_NO_SIMD");
  return use;
}

// AMD's processors before Zen 3 have BMI2, but take up to hundreds of cycles for its PDEP.
inline bool use_bmi2() {
  static const bool use = use_avx2() && __builtin_cpu_supports("bmi2") &&
                          !__builtin_cpu_is("amdfam15h") && !__builtin_cpu_is("amdfam17h");
  return use;
}
#endif

}  // namespace rt
