// The plan for a batch's pixel operations, which either the CPU or kernels/pixel_ops.hip executes.
//
// Each image has its own list of steps, and the steps are grouped into stages. A stage reads an
// image from memory, takes each pixel through its steps in registers, and writes the result. Only
// the first step of a stage may read other pixels or use statistics of the image.
//
// Every i64 is a byte offset into Job::scratch, unless its comment says otherwise.
#pragma once

#include "arithmetic.h"
#include "gpu_job.h"

namespace rt {

// Each opcode's name in C++ and in Python, and its parameters. Levels are on a scale of 0 to 255,
// even for float images. A key is the two values of `BatchRng.noise_key`. The order of the three
// groups matters: see starts_stage() below.
// clang-format off
#define RT_OP_CODES(X)                                                                   \
  X(kNoOp, NONE)                                                                         \
  /* These read one pixel. */                                                            \
  X(kLinear, LINEAR) /* gain, and the levels to add to red, green and blue */            \
  X(kGamma, GAMMA) /* gamma */                                                           \
  X(kTwist, TWIST) /* turns of hue, factor of saturation, gain, levels to add */         \
  X(kHue, HUE) /* turns */                                                               \
  X(kBrightness, BRIGHTNESS) /* factor */                                                \
  X(kSaturation, SATURATION) /* factor, 0, whether to make plain gray instead */         \
  X(kSolarize, SOLARIZE) /* threshold, in the image's own units */                       \
  X(kPosterize, POSTERIZE) /* bits */                                                    \
  X(kPermute, PERMUTE) /* the channels from which red, green and blue are taken */       \
  X(kTable, TABLE) /* PixelOp::table holds the new levels */                             \
  X(kVignette, VIGNETTE) /* strength */                                                  \
  X(kFog, FOG) /* strength */                                                            \
  X(kSnow, SNOW) /* key, probability of a flake at each pixel */                         \
  X(kRain, RAIN) /* key, probability, width, length, drift per row, opacity */           \
  X(kSaltAndPepper, SALT_AND_PEPPER) /* key, probability, salt fraction, salt, pepper */ \
  X(kGaussianNoise, GAUSSIAN_NOISE) /* key, mean, sigma, whether to clip */              \
  X(kErase, ERASE) /* key, x, y, width, height, whether to fill with noise */            \
  X(kMix, MIX) /* own weight, 0, and left, top, right and bottom of the region */        \
  X(kFold, FOLD) /* weight, the original's weight, is first, is last */                  \
  /* These also need statistics of the whole image. */                                   \
  X(kContrast, CONTRAST) /* factor */                                                    \
  X(kAutocontrast, AUTOCONTRAST)                                                         \
  X(kEqualize, EQUALIZE)                                                                 \
  /* These read other pixels. */                                                         \
  X(kAffine, AFFINE) /* 2 x 3, result to source, measured from their centers */          \
  X(kPerspective, PERSPECTIVE) /* 3 x 3 without the last, measured from the corner */    \
  X(kPixelAffine, PIXEL_AFFINE) /* 2 x 3, measured from the first pixel's center */      \
  X(kPillowAffine, PILLOW_AFFINE) /* 2 x 3, measured from the corner */                  \
  X(kFishEye, FISH_EYE)                                                                  \
  X(kLens, LENS) /* strength, zoom */                                                    \
  X(kUndistort, UNDISTORT) /* fx, fy, cx, cy, k1, k2, p1, p2, k3 */                      \
  X(kPixelate, PIXELATE) /* cells across and down */                                     \
  X(kJitter, JITTER) /* key, side of the neighborhood */                                 \
  X(kReduce, REDUCE) /* the width and height of the cells to average */                  \
  X(kBoxBlur, BOX_BLUR) /* x and y radius, whether they are a Gaussian's sigmas */       \
  X(kSharpness, SHARPNESS) /* factor */                                                  \
  X(kBlur, BLUR) /* width, height, sigma or 0 for a box */
// clang-format on

#define RT_ENUMERATOR(name, python_name) name,
// As a step, kBlur filters along the rows, and the planner adds kBlurDown for the columns. It also
// turns some kPillowAffine into kPickPixels, whose table has a source for each column and row.
enum OpCode : int { RT_OP_CODES(RT_ENUMERATOR) kBlurDown, kPickPixels };
#undef RT_ENUMERATOR

// Whether a step must be the first of its stage.
RT_SHARED_FUNCTION bool starts_stage(int opcode) { return opcode >= kContrast; }
RT_SHARED_FUNCTION bool reads_other_pixels(int opcode) { return opcode >= kAffine; }
RT_SHARED_FUNCTION bool needs_stats(int opcode) {
  return starts_stage(opcode) && !reads_other_pixels(opcode);
}

RT_SHARED_FUNCTION bool needs_uint8(int opcode) {
  return opcode == kTable || opcode == kPillowAffine || opcode == kReduce || opcode == kBoxBlur;
}

// How a warp samples its input. kWarpFaded is bilinear, but darkens the image's border before it
// blends in the fill, as torchvision does. kWarpBicubic is only for steps with `like_pillow`.
enum Interpolation : int { kWarpNearest, kWarpBilinear, kWarpFaded, kWarpBicubic };

// Whether a step uses the formulas of pillow_ops.h, and if so, those before or since Pillow 13.1.
enum PillowFormulas : int { kNotPillow, kTruncatingPillow, kRoundingPillow };

constexpr int kStepValues = 9;

// One operation on one image.
struct Step {
  int opcode, interpolation;
  int like_pillow;           // a PillowFormulas
  float value[kStepValues];  // the parameters, as adjusted by pixel_ops/plan.cpp
  float color[3];            // the fill color
  // An ImageStats, blur weights, a matrix, a table or running sums, depending on the opcode. For
  // kMix, it is the byte offset in Job::source of the image to mix with.
  i64 data;

  RT_SHARED_FUNCTION Noise noise() const { return {{u32(value[0]), u32(value[1])}}; }
};

// Statistics of one image. They start as zeros, and do not depend on the order of the pixels.
struct ImageStats {
  u64 gray_sum;               // in units of 2^-24
  u32 highest[3], lowest[3];  // to_sort_key() of each channel's range; `lowest` is inverted
  float mean;
  u32 histogram[3][256];  // only for kEqualize; finalize_stats() makes it a lookup table
};

// An image's element type. With kLut, uint8 values are written through Stage::lut.
enum Element : int { kByte, kFloat32, kFloat16, kBfloat16, kLut };

struct BufferRef {
  int memory, element;
  i64 offset;
};

struct Stage {
  BufferRef from, to;  // `from` is planar, and of kByte or kFloat32
  i64 original;        // the image before any step, in Job::source
  i64 steps;
  i64 lut;  // [channels][256] elements of `lut_element_size` bytes
  int lut_element_size;
  int step_count;
  int from_width, from_height, width, height;
  int channels, first_channel;  // 1 or 3 channels; other images go one channel at a time
  int to_channels, to_pixel_stride;
  int is_uint8;  // uint8 values are rounded after each step
  int first_tile, first_stats_tile;
};

constexpr int kKernelRun = 4;       // adjacent pixels that one thread processes at a time
constexpr int kPixelOpTile = 1024;  // runs that one thread block processes

}  // namespace rt
