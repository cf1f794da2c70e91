// Takes a run of pixels through one stage. The CPU and the kernels both call apply_to_run().
#pragma once

#include "gather_ops.h"
#include "image_stats.h"
#include "noise_ops.h"

namespace rt {

// Reads a run of the batch's input image that starts at `offset` in Job::source.
template <int N>
RT_SHARED_FUNCTION PixelRun<N> input_run(const Job& job, const Stage& stage, i64 offset, int x,
                                         int y) {
  return PlanarImage::at(job.source + offset, !stage.is_uint8, stage.width, stage.height,
                         stage.channels)
      .run<N>(x, y);
}

// kMix: inside a rectangle, blends the run with the same pixels of another image.
template <int N>
RT_SHARED_FUNCTION void mix(PixelRun<N>& run, const Job& job, const Step& step,
                            const Stage& stage) {
  const int left = int(step.value[2]) - run.x, right = int(step.value[4]) - run.x;
  if (run.y < int(step.value[3]) || run.y >= int(step.value[5]) || left >= N || right <= 0) return;
  const PixelRun<N> partner = input_run<N>(job, stage, step.data, run.x, run.y);
  const ValueRange value_range = ValueRange::of(stage);
  run.map_values([&](float value, int c, int i) {
    const float other = partner.value[c][i];
    const float mixed = step.like_pillow
                            ? pillow::blend(other, value, step)
                            : value_range.rounded(other * step.value[1] + value * step.value[0]);
    return ((i >= left) & (i < right)) ? mixed : value;
  });
}

// kFold, which mixes AugMix's chains: adds the weighted run to the running sums and resets it to
// the original image for the next chain. After the last chain, the run gets the sums instead.
template <int N>
RT_SHARED_FUNCTION void fold(PixelRun<N>& run, const Job& job, const Step& step,
                             const Stage& stage) {
  const PixelRun<N> original = input_run<N>(job, stage, stage.original, run.x, run.y);
  const bool is_first = step.value[2] != 0, is_last = step.value[3] != 0;
  const ValueRange value_range = ValueRange::of(stage);
  const int count = stage.width - run.x, plane = stage.width * stage.height,
            planes = stage.channels;
  float* sums = job.at<float>(step.data) + run.y * stage.width + run.x;
  run.map_values([&](float value, int c, int i) {
    if (i >= count || c >= planes) return value;
    float& stored = sums[c * plane + i];
    const float sum =
        (is_first ? step.value[1] * original.value[c][i] : stored) + step.value[0] * value;
    if (is_last) return value_range.is_uint8 ? value_range.clamp_truncated(sum) : sum;
    stored = sum;
    return original.value[c][i];
  });
}

template <int N>
RT_SHARED_FUNCTION void add_vignette(PixelRun<N>& run, float strength, const Stage& stage) {
  const ValueRange value_range = ValueRange::of(stage);
  const int cx = stage.width / 2, cy = stage.height / 2;
  const float radius = max_of(max_of(cx, cy), 1), rate = -strength / (4 * radius * radius);
  const float dy = run.y - cy;
  run.map_pixels([&](Rgb pixel, int i) {
    const float dx = run.x + i - cx, gain = exponential(rate * (dx * dx + dy * dy));
    return pixel.map([&](float value, int) { return value_range.rounded(value * gain); });
  });
}

template <int N>
RT_SHARED_FUNCTION void apply_pillow_step(PixelRun<N>& run, const Job& job, const Step& step) {
  const float param = step.value[0];
  switch (step.opcode) {
    case kHue:
      return run.map_pixels([&](Rgb pixel, int) { return pillow::rotate_hue(pixel, int(param)); });
    case kSaturation:
      return run.map_pixels([&](Rgb pixel, int) {
        const float gray = pillow::to_gray(pixel);
        return pixel.map([&](float value, int) { return pillow::blend(gray, value, step); });
      });
    case kAutocontrast:
      return run.map_values([&](float value, int c, int) {
        const ImageStats& stats = *job.at<ImageStats>(step.data);
        return pillow::autocontrast(value, channel_min(stats, c), channel_max(stats, c), step);
      });
    case kBrightness:
    case kContrast: {
      const float base = step.opcode == kContrast ? job.at<ImageStats>(step.data)->mean : 0;
      return run.map_values(
          [&](float value, int, int) { return pillow::blend(base, value, step); });
    }
  }
}

// Applies a step that reads no other pixel.
template <int N>
RT_SHARED_FUNCTION void apply_step(PixelRun<N>& run, const Job& job, const Step& step,
                                   const Stage& stage) {
  const ValueRange value_range = ValueRange::of(stage);
  const float param = step.value[0], level = value_range.one_level();
  if (step.like_pillow && step.opcode != kMix) return apply_pillow_step(run, job, step);
  switch (step.opcode) {
    case kLinear:
      return run.map_values([&](float value, int c, int) {
        return value_range.clamp_rounded(param * value + step.value[1 + c] * level);
      });
    case kGamma:
      return run.map_values(
          [&](float value, int, int) { return adjust_gamma(value, param, value_range); });
    case kTwist:
    case kHue: {
      const bool twists = step.opcode == kTwist;
      const float saturation = twists ? step.value[1] : 1;
      run.map_values([&](float value, int, int) { return value_range.to_fraction(value); });
      run.map_pixels(
          [&](Rgb pixel, int) { return adjust_hue_saturation(pixel, param, saturation); });
      const float gain = step.value[2] * value_range.max_value, offset = step.value[3] * level;
      if (twists) {
        run.map_values([&](float fraction, int, int) {
          return value_range.clamp_rounded(gain * fraction + offset);
        });
      } else if (value_range.is_uint8) {
        run.map_values([&](float fraction, int, int) { return fraction_to_uint8(fraction); });
      }
      return;
    }
    case kBrightness:
    case kContrast: {
      const float base = step.opcode == kContrast ? job.at<ImageStats>(step.data)->mean : 0;
      return run.map_values(
          [&](float value, int, int) { return blend(base, value, step, value_range); });
    }
    case kSaturation:
      return run.map_pixels([&](Rgb pixel, int) {
        const float gray = to_gray(pixel, value_range);
        // Conversion to gray does not clamp, because normalized values lie outside the range.
        return pixel.map([&](float value, int) {
          return step.value[2] != 0 ? gray : blend(gray, value, step, value_range);
        });
      });
    case kSolarize:
      return run.map_values([&](float value, int, int) {
        return value >= param ? value_range.max_value - value : value;
      });
    case kPosterize:
      return run.map_values(
          [&](float value, int, int) { return posterize(value, param, value_range); });
    case kPermute:
      return run.map_pixels([&](Rgb pixel, int) {
        return pixel.map([&](float, int c) {
          const float other = step.value[c] < 2 ? pixel.g : pixel.b;
          return step.value[c] < 1 ? pixel.r : other;
        });
      });
    case kTable: {
      const u8* table = job.at<u8>(step.data);
      return run.map_values(
          [&](float value, int c, int) { return table[c * 256 + (int(value) & 255)]; });
    }
    case kVignette:
      return add_vignette(run, param, stage);
    case kFog:
      return run.map_pixels([&](Rgb pixel, int) { return add_fog(pixel, param, value_range); });
    case kSnow:
      return add_snow(run, step, stage);
    case kRain:
      return add_rain(run, step, stage);
    case kSaltAndPepper:
      return add_salt_and_pepper(run, step, stage);
    case kGaussianNoise:
      return add_gaussian_noise(run, step, stage);
    case kErase:
      return erase(run, step, stage);
    case kMix:
      return mix(run, job, step, stage);
    case kFold:
      return fold(run, job, step, stage);
    case kAutocontrast:
      return run.map_values([&](float value, int c, int) {
        return autocontrast(value, *job.at<ImageStats>(step.data), c, value_range);
      });
    case kEqualize:
      return run.map_values([&](float value, int c, int) {
        return equalize(value, *job.at<ImageStats>(step.data), c, value_range);
      });
  }
}

template <class T, int N>
RT_SHARED_FUNCTION void write_through_lut(const ImageWriter& writer, const PixelRun<N>& run,
                                          const Job& job, const Stage& stage) {
  const T* lut = job.at<T>(stage.lut) + stage.first_channel * 256;
  writer.write<T>(run, [&](float value, int c) { return lut[c * 256 + (int(value) & 255)]; });
}

// Writes a run to the stage's output, in its element type.
template <int N>
RT_SHARED_FUNCTION void store(const PixelRun<N>& run, const Job& job, const Stage& stage) {
  const ImageWriter writer = {job.writable(stage.to.memory) + stage.to.offset, stage.width,
                              stage.height, stage.to_channels, stage.to_pixel_stride};
  switch (stage.to.element) {
    case kByte:
      return writer.write<u8>(run, [](float value, int) { return u8(int(value)); });
    case kFloat32:
      return writer.write<float>(run, [](float value, int) { return value; });
    case kFloat16:
      return writer.write<u16>(run, [](float value, int) { return to_float16(value); });
    case kBfloat16:
      return writer.write<u16>(run, [](float value, int) { return to_bfloat16(value); });
  }
  switch (stage.lut_element_size) {
    case 1:
      return write_through_lut<u8>(writer, run, job, stage);
    case 2:
      return write_through_lut<u16>(writer, run, job, stage);
    case 4:
      return write_through_lut<u32>(writer, run, job, stage);
    default:
      return write_through_lut<u64>(writer, run, job, stage);
  }
}

// Reads the run at (x, y), applies all the steps of the stage and writes the result.
template <int N>
RT_SHARED_FUNCTION void apply_to_run(const Job& job, const Stage& stage, int x, int y) {
  const Step* steps = job.at<Step>(stage.steps);
  const PlanarImage image = PlanarImage::input_of(job, stage);
  const int opcode = stage.step_count ? steps[0].opcode : kNoOp;
  PixelRun<N> run = {x, y, {}};
  if (!reads_other_pixels(opcode)) {
    run = image.run<N>(x, y);
  } else if (opcode == kSharpness) {
    sharpen(run, image, steps[0], ValueRange::of(stage));
  } else if (opcode == kPickPixels) {
    pillow::pick_pixels(run, image, steps[0], stage.width, job.at<int>(steps[0].data));
  } else if (opcode == kReduce) {
    pillow::reduce(run, image, steps[0]);
  } else if (opcode == kBoxBlur) {
    pillow::box_blur(run, image, steps[0]);
  } else if (opcode >= kBlur) {
    blur(run, image, steps[0], job.at<float>(steps[0].data), ValueRange::of(stage));
  } else if (steps[0].like_pillow) {
    pillow::warp(run, image, steps[0], job.at<double>(steps[0].data));
  } else {
    warp(run, image, steps[0], stage);
  }
  for (int i = reads_other_pixels(opcode); i < stage.step_count; i++) {
    apply_step(run, job, steps[i], stage);
    // A gray image must stay three equal channels, even if the step treats them differently.
    if (stage.channels == 1) run.map_pixels([](Rgb p, int) { return Rgb{p.r, p.r, p.r}; });
  }
  store(run, job, stage);
}

}  // namespace rt
