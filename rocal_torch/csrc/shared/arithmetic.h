// Functions that every vendor's library rounds in a way of its own. These use only operations that
// IEEE 754 defines to the bit, so all devices agree. They are good to about one part in a million.
#pragma once

#include "prelude.h"

namespace rt {

constexpr float kPi = 3.14159265f, kLogOfTwo = 0.693147181f;

RT_SHARED_FUNCTION float floor_of(float x) { return RT_MATH(floorf)(x); }
RT_SHARED_FUNCTION float whole_part(float x) { return RT_MATH(truncf)(x); }
RT_SHARED_FUNCTION float nearest_whole(float x) { return RT_MATH(rintf)(x); }
RT_SHARED_FUNCTION float root_of(float x) { return RT_MATH(sqrtf)(x); }
RT_SHARED_FUNCTION float multiply_add(float a, float b, float c) { return RT_MATH(fmaf)(a, b, c); }

// What is not a number becomes `low`.
RT_SHARED_FUNCTION float limited(float x, float low, float high) {
  const float raised = x > low ? x : low;
  return raised < high ? raised : high;
}

RT_SHARED_FUNCTION float exponential(float power) {
  const float x = limited(power, -80, 80), twos = nearest_whole(x * (1 / kLogOfTwo));
  const float r = multiply_add(twos, -kLogOfTwo, x);
  const float tail = 1 / 24.f + r * (1 / 120.f + r * (1 / 720.f + r * (1 / 5040.f)));
  const float series = 1 + r * (1 + r * (1 / 2.f + r * (1 / 6.f + r * tail)));
  return series * same_bits<float>((int(twos) + 127) << 23);
}

// Of a positive number.
RT_SHARED_FUNCTION float logarithm(float x) {
  constexpr u32 kRootOfHalf = 0x3F3504F3;
  const u32 bits = same_bits<u32>(x);
  const int twos = int(bits - kRootOfHalf) >> 23;
  const float near_one = same_bits<float>(bits - (u32(twos) << 23));
  const float s = (near_one - 1) / (near_one + 1), t = s * s;
  return twos * kLogOfTwo + 2 * s * (1 + t * (1 / 3.f + t * (1 / 5.f + t * (1 / 7.f + t / 9))));
}

// Within a quarter turn of 0.
RT_SHARED_FUNCTION float sine(float x) {
  const float t = x * x, tail = 1 / 5040.f - t * (1 / 362880.f - t * (1 / 39916800.f));
  return x * (1 - t * (1 / 6.f - t * (1 / 120.f - t * tail)));
}

// atan(x) / x. Halving the angle three times makes the series short.
RT_SHARED_FUNCTION float arc_ratio(float x) {
  float ratio = 1;
  for (int i = 0; i < 3; i++) {
    const float shrink = 1 / (1 + root_of(1 + x * x));
    x *= shrink, ratio *= 2 * shrink;
  }
  const float t = x * x;
  return ratio * (1 - t * (1 / 3.f - t * (1 / 5.f - t * (1 / 7.f - t / 9))));
}

RT_SHARED_FUNCTION u16 to_bfloat16(float x) {
  const u32 bits = same_bits<u32>(x);
  return x == x ? u16((bits + 0x7FFF + (bits >> 16 & 1)) >> 16) : u16(0x7FC0);
}

RT_SHARED_FUNCTION u16 to_float16(float x) {
  const u32 bits = same_bits<u32>(x), size = bits & 0x7FFFFFFF;
  // Adding a half leaves just the bits of a subnormal, rounded.
  const u32 tiny = same_bits<u32>(same_bits<float>(size) + 0.5f) - 0x3F000000;
  const u32 usual = least((size - 0x38000000 + 0xFFF + (size >> 13 & 1)) >> 13, 0x7C00u);
  return u16((bits >> 16 & 0x8000) | (size < 0x38800000 ? tiny : x == x ? usual : 0x7E00));
}

// Random numbers for each pixel of an image, as a function of a key and the pixel's number.
struct Noise {
  u32 key[2];

  // From [0, 1). Each `stream` is independent of the others.
  RT_SHARED_FUNCTION float uniform(u32 pixel, u32 stream) const {
    const u32 bits =
        scramble(scramble(pixel ^ scramble(key[0])) + scramble(key[1] + stream * kOdd));
    return float(int(bits >> 8)) * 0x1p-24f;
  }

  RT_SHARED_FUNCTION float normal(u32 pixel, u32 stream) const {
    const float radius = root_of(-2 * logarithm(1 - uniform(pixel, 2 * stream)));
    return radius * sine(kPi * (uniform(pixel, 2 * stream + 1) - 0.5f));
  }

  static constexpr u32 kOdd = 0x9E3779B9;

  // MurmurHash3's last step.
  static RT_SHARED_FUNCTION u32 scramble(u32 bits) {
    bits = (bits ^ bits >> 16) * 0x85EBCA6B;
    bits = (bits ^ bits >> 13) * 0xC2B2AE35;
    return bits ^ bits >> 16;
  }
};

}  // namespace rt
