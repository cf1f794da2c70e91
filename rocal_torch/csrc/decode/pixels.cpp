#include "pixels.h"

#include <utility>

#include "../shared/decoding.h"

namespace rt {
namespace {

// The step and the color are constants so that the compiler can vectorize the loop.
template <int kStep, int kColor>
void unpack(const u8* red, const u8* green, const u8* blue, size_t count, u32* __restrict out) {
  for (size_t i = 0; i < count; i++) {
    out[i] = pack_pixel(red[kStep * i], green[kStep * i], blue[kStep * i], kColor);
  }
}

template <int kColor>
auto unpacker(int step) {
  return step == 1 ? unpack<1, kColor> : step == 3 ? unpack<3, kColor> : unpack<4, kColor>;
}

}  // namespace

void unpack_pixels(const u8* stored, Form form, const Shape& shape, int color, u32* out) {
  const size_t count = size_t(shape.width) * shape.height;
  const bool planar = form == kPlanarRgb || form == kPlanarBgr;
  const size_t channel_stride = shape.channels == 1 ? 0 : planar ? count : 1;
  const u8 *red = stored, *green = stored + channel_stride, *blue = stored + 2 * channel_stride;
  if (form == kInterleavedBgr || form == kPlanarBgr) std::swap(red, blue);
  if (color == kBgr) std::swap(red, blue);
  const int step = planar ? 1 : shape.channels;
  (color >= kLuma ? unpacker<kGray>(step) : unpacker<kRgb>(step))(red, green, blue, count, out);
}

void resample_scaled(const u8* pixels, int width, int height, int scaled_width, int scaled_height,
                     const ResampleTarget& target) {
  if (scaled_width == width && scaled_height == height) {
    return resample_image(pixels, width, target);
  }
  thread_local Scratch<u8> memory;
  u8* scaled = memory.take(size_t(4) * scaled_width * scaled_height);
  const Window window = {resize_only_axis(width, scaled_width),
                         resize_only_axis(height, scaled_height)};
  const ResampleStyle style = {kBilinear, kConstant, 0, 3, 1, 4, target.style.axis_order};
  resample_image(pixels, width, {window, style, identity_lut(), scaled});
  resample_image(scaled, scaled_width, target);
}

DecodedRegion::DecodedRegion(const Region& region) : region(region) {
  thread_local Scratch<u32> memory;
  pixels = memory.take(size());
}

void DecodedRegion::resample(const Decoding& decoding, ResampleTarget target) const {
  for (size_t i = 0, count = decoding.color == kRgb ? 0 : size(); i < count; i++) {
    pixels[i] = pack_pixel(u8(pixels[i]), u8(pixels[i] >> 8), u8(pixels[i] >> 16), decoding.color);
  }
  target.window.x.start -= region.x.first, target.window.y.start -= region.y.first;
  const int width = region.x.count, height = region.y.count;
  resample_scaled(reinterpret_cast<const u8*>(pixels), width, height, decoding.scaled(width),
                  decoding.scaled(height), target);
}

}  // namespace rt
