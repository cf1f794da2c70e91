#include "frames.h"

#include <cstring>
#include <string_view>
#include <tuple>

#include "../runtime/simd.h"
#include "stream.h"

namespace rt {
namespace {

using av::api;
using Format = av::PixelFormat;

// Returns whether copy_plane() can read this format: each sample is one byte, or two bytes in
// native byte order, and samples are evenly spaced along a row.
bool is_simple(const Format& format) {
  if (format.flags & ~(Format::kRgb | Format::kAlpha | Format::kPlanar)) return false;
  const int depth = format.components[0].depth;
  for (int i = 0; i < format.component_count; i++) {
    const auto& component = format.components[i];
    if (component.depth != depth || component.shift + depth > (depth > 8 ? 16 : 8)) return false;
  }
  return depth >= 8 && std::string_view(format.name) != "uyyvyy411";
}

// Returns the pixel format in which frames are staged. swscale converts unusual formats to RGB.
int staged_format(const Picture& picture) {
  const bool is_usable = is_simple(*api->av_pix_fmt_desc_get(picture.format));
  return is_usable ? picture.format : api->av_get_pix_fmt("rgb24");
}

bool have_same_sampling(const Format& a, const Format& b) {
  const auto traits = [](const Format& format) {
    return std::tuple(format.flags & Format::kRgb, format.component_count < 3, format.log2_chroma_w,
                      format.log2_chroma_h, format.components[0].depth);
  };
  return traits(a) == traits(b);
}

// Returns Kr and Kb, the weights of red and blue in luma, for an ITU-T H.273 matrix code. The
// default is BT.601, as in FFmpeg.
std::pair<double, double> luma_coefficients(int color_space) {
  switch (color_space) {
    case 1:
      return {0.2126, 0.0722};
    case 4:
      return {0.30, 0.11};
    case 7:
      return {0.212, 0.087};
    case 9:
    case 10:
      return {0.2627, 0.0593};
    case 8:
    case 11 ... 17:
      throw Problem{kUnsupported,
                    "has a color matrix other than BT.601, 709 or 2020. Re-encode it"};
    default:
      return {0.299, 0.114};
  }
}

void set_color_matrix(FrameTask& task, const Format& format, const Picture& picture) {
  const int depth = format.components[0].depth;
  const double unit = 1 << (depth - 8), full = 255.0 / ((1 << depth) - 1);
  if (format.flags & Format::kRgb || format.component_count < 3) {
    const float scale = float(full);
    task.red = {{scale, 0, 0}, 0}, task.green = {{0, scale, 0}, 0}, task.blue = {{0, 0, scale}, 0};
    return;
  }
  const bool is_full_range = picture.range == av::kFullRange;
  const double luma = is_full_range ? full : 255 / (219 * unit),
               black = is_full_range ? 0 : 16 * unit;
  const double chroma = is_full_range ? full : 255 / (224 * unit);
  const auto mix = [&](double cb_weight, double cr_weight) {
    const double offset = -luma * black - 128 * unit * chroma * (cb_weight + cr_weight);
    return ChannelMix{{float(luma), float(chroma * cb_weight), float(chroma * cr_weight)},
                      float(offset)};
  };
  const auto [red, blue] = luma_coefficients(picture.color_space);
  const double green = 1 - red - blue;
  task.red = mix(0, 2 * (1 - red));
  task.green = mix(-2 * blue * (1 - blue) / green, -2 * red * (1 - red) / green);
  task.blue = mix(2 * (1 - blue), 0);
}

template <class Sample>
void copy_plane(const av::Frame& frame, const Format::Component& component, const Region& region,
                u8* to) {
  const int step = component.step, shift = component.shift, count = region.x.count;
  for (int y = 0; y < region.y.count; y++, to += count * sizeof(Sample)) {
    const u8* from = frame.data[component.plane] + component.offset + i64(region.x.first) * step +
                     i64(region.y.first + y) * frame.linesize[component.plane];
    if (step == sizeof(Sample) && !shift) {
      std::memcpy(to, from, count * sizeof(Sample));
      continue;
    }
    const auto gather = [&](auto stride) {
      for (i64 x = 0; x < count; x++) {
        Sample sample;
        std::memcpy(&sample, from + x * stride, sizeof sample);
        reinterpret_cast<Sample*>(to)[x] = sample >> shift;
      }
    };
    // The compiler vectorizes a constant step. These are the ones of hardware decoders' frames.
    if (step == 2)
      gather(std::integral_constant<int, 2>());
    else if (step == 4)
      gather(std::integral_constant<int, 4>());
    else
      gather(step);
  }
}

// The CPU equivalent of kernels/frames.hip. Each chroma row is upsampled first, so that the
// compiler can vectorize the main loop.
template <class Sample, int kColor>
[[gnu::always_inline]] inline void convert(FrameTask task, const u8* planes, u32* __restrict out) {
  thread_local Scratch<Sample> memory;
  const int width = task.width;
  Sample* upsampled = memory.take(2 * size_t(width) + 2);
  const auto row = [&](int plane, i64 start) {
    return reinterpret_cast<const Sample*>(planes + task.planes[plane]) + start;
  };
  task.color = kColor;
  for (int y = 0; y < task.height; y++, out += width) {
    for (int plane = 1; plane < 3 && (!y || task.chroma_row(y) != task.chroma_row(y - 1));
         plane++) {
      const Sample* __restrict from = row(plane, i64(task.chroma_row(y)) * task.chroma_width());
      Sample* __restrict to = upsampled + (plane - 1) * (width + 1);
      if (task.shift_x == 1) {
        for (i64 x = 0; x < task.chroma_width(); x++) to[2 * x] = to[2 * x + 1] = from[x];
      } else {
        for (int x = 0; x < width; x++) to[x] = from[x >> task.shift_x];
      }
    }
    const Sample *first = row(0, i64(y) * width), *second = upsampled,
                 *third = upsampled + width + 1;
    for (int x = 0; x < width; x++) out[x] = task.pixel(first[x], second[x], third[x]);
  }
}

[[gnu::always_inline]] inline void convert_any(const FrameTask& task, const u8* planes, u32* out) {
  const bool wide = task.sample_bytes == 2;
  if (task.color == kRgb)
    wide ? convert<u16, kRgb>(task, planes, out) : convert<u8, kRgb>(task, planes, out);
  else if (task.color == kBgr)
    wide ? convert<u16, kBgr>(task, planes, out) : convert<u8, kBgr>(task, planes, out);
  else
    wide ? convert<u16, kGray>(task, planes, out) : convert<u8, kGray>(task, planes, out);
}

#ifdef RT_AVX2
RT_AVX2 void convert_with_avx2(const FrameTask& task, const u8* planes, u32* out) {
  convert_any(task, planes, out);
}
#endif

void convert_planes(const FrameTask& task, const u8* planes, u32* out) {
#ifdef RT_AVX2
  if (use_avx2()) return convert_with_avx2(task, planes, out);
#endif
  convert_any(task, planes, out);
}

}  // namespace

FramePart::FramePart(const Picture& picture, const Window& window, const ResampleStyle& style,
                     int color)
    : picture_(picture) {
  const Format& format = *api->av_pix_fmt_desc_get(staged_format(picture));
  const Region region = Orientation(picture.orientation)
                            .stored(needed_region(window, style), picture.width, picture.height);
  task_.shift_x = format.log2_chroma_w, task_.shift_y = format.log2_chroma_h;
  left_ = region.x.first >> task_.shift_x << task_.shift_x;
  task_.has_interlaced_chroma = picture.is_interlaced && task_.shift_y == 1;
  const int rows = task_.has_interlaced_chroma ? 4 : 1 << task_.shift_y;  // rows sharing chroma
  top_ = region.y.first / rows * rows;
  task_.width = region.x.first + region.x.count - left_;
  task_.height = region.y.first + region.y.count - top_;
  task_.chroma_height =
      divide_up(min_of(round_up(task_.height, rows), picture.height - top_), 1 << task_.shift_y);
  task_.sample_bytes = format.components[0].depth > 8 ? 2 : 1;
  task_.color = color;
  set_color_matrix(task_, format, picture);

  plane_count_ = format.component_count < 3 ? 1 : 3;  // gray reads its one plane three times
  const size_t luma = size_t(task_.width) * task_.height;
  const size_t chroma = size_t(task_.chroma_width()) * task_.chroma_height;
  for (int i = 0; i < plane_count_; i++) {
    task_.planes[i] = i64(staged_bytes_);
    staged_bytes_ += round_up((i ? chroma : luma) * task_.sample_bytes, 16);
  }
}

void FramePart::stage(const av::Frame& frame, u8* planes) const {
  const Format& format = *api->av_pix_fmt_desc_get(frame.format);
  const Region luma = {{left_, task_.width}, {top_, task_.height}};
  const Region chroma = {{left_ >> task_.shift_x, task_.chroma_width()},
                         {top_ >> task_.shift_y, task_.chroma_height}};
  const auto copy = task_.sample_bytes == 1 ? copy_plane<u8> : copy_plane<u16>;
  for (int i = 0; i < plane_count_; i++)
    copy(frame, format.components[i], i ? chroma : luma, planes + task_.planes[i]);
}

void FramePart::render(const av::Frame& frame, const ResampleTarget& target) const {
  thread_local Scratch<u8> memory;
  u8* planes = memory.take(staged_bytes_ + pixel_bytes() + Resampler::kRowSlack);
  u8* pixels = planes + staged_bytes_;
  stage(frame, planes);
  convert_planes(task_, planes, reinterpret_cast<u32*>(pixels));
  Resampler& resampler = Resampler::start(target);
  const Region& region = resampler.region();
  if (Orientation(picture_.orientation).upright()) {
    const size_t first = size_t(region.y.first - top_) * task_.width + region.x.first - left_;
    resampler.add_rows(pixels + 4 * first, 4 * size_t(task_.width), region.y.count);
  } else {
    resampler.add_oriented_image(pixels, steps());
  }
  resampler.finish();
}

FrameTask FramePart::task(i64 staged, i64 pixels) const {
  FrameTask task = task_;
  for (i64& plane : task.planes) plane += staged;
  task.pixels = pixels;
  return task;
}

PixelSteps FramePart::steps() const {
  return Orientation(picture_.orientation)
      .steps(picture_.width, picture_.height, left_, top_, task_.width);
}

void check_colors(const Picture& picture) { luma_coefficients(picture.color_space); }

av::Owned<av::Frame> to_host_frame(const av::Frame& decoded, const Picture& picture) {
  av::Owned<av::Frame> downloaded;
  if (decoded.hw_frames_ctx) {
    downloaded = av::own(api->av_frame_alloc());
    check_ffmpeg(api->av_hwframe_transfer_data(&*downloaded, &decoded, 0), kUnreadable,
                 "cannot be decoded");
  }
  const av::Frame& frame = downloaded ? *downloaded : decoded;
  const int target_format = staged_format(picture);
  const Format& format = *api->av_pix_fmt_desc_get(frame.format);
  if (frame.width == picture.width && frame.height == picture.height && is_simple(format) &&
      have_same_sampling(format, *api->av_pix_fmt_desc_get(target_format))) {
    return downloaded;
  }
  // swscale handles the rest, such as paletted formats and streams that change size midway.
  constexpr int kExactBicubic = 1 << 2 | 1 << 18 | 1 << 19;
  const av::Owned<av::Scaler> scaler(
      api->sws_getContext(frame.width, frame.height, frame.format, picture.width, picture.height,
                          target_format, kExactBicubic, nullptr, nullptr, nullptr));
  if (!scaler)
    throw Problem{kUnsupported,
                  "has a pixel format that cannot be converted: " + std::string(format.name)};
  av::Owned<av::Frame> scaled = av::own(api->av_frame_alloc());
  scaled->width = picture.width, scaled->height = picture.height, scaled->format = target_format;
  check_ffmpeg(api->av_frame_get_buffer(&*scaled, 0), kTooLarge, "is too large");
  check_ffmpeg(api->sws_scale(&*scaler, frame.data, frame.linesize, 0, frame.height, scaled->data,
                              scaled->linesize),
               kUnsupported, "cannot be converted");
  return scaled;
}

}  // namespace rt
