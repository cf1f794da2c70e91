// Converts and resamples uncompressed pixels.
#pragma once

#include "../io/layout.h"
#include "../resample/resampler.h"

namespace rt {

// Converts to four bytes per pixel: RGBX, BGRX or gray, depending on `color`.
void unpack_pixels(const u8* stored, Form form, const Shape& shape, int color, u32* out);

// Resizes an RGBX image to `scaled_width` by `scaled_height`, and resamples that into the target.
void resample_scaled(const u8* pixels, int width, int height, int scaled_width, int scaled_height,
                     const ResampleTarget& target);

// A region of an image as RGBX, for a decoder to fill. Each thread can have one at a time.
struct DecodedRegion {
  explicit DecodedRegion(const Region& region);

  size_t size() const { return size_t(region.x.count) * region.y.count; }

  // Converts the pixels to the color of `decoding`, and resamples them into the target. If they are
  // to be scaled, the region must be the whole image.
  void resample(const Decoding& decoding, ResampleTarget target) const;

  const Region region;
  u32* pixels;
};

}  // namespace rt
