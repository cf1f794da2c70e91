// Crops, resizes, pads and flips one image on the CPU, exactly as kernels/resample.hip does.
#pragma once

#include "../runtime/scratch.h"
#include "../shared/gpu_job.h"

namespace rt {

// How to resample one image, and where to write it.
struct ResampleTarget {
  Window window;
  ResampleStyle style;
  const u8* lut;  // [channels][256] elements
  u8* output;
  bool only_copies = false;  // allows a shortcut
};

// Returns the target that copies a region to `pixels` as RGBX.
ResampleTarget copy_of(const Region& region, u8* pixels);

// The filter coefficients of one axis, laid out for SIMD multiplies of 16 by 16 bits. Each output
// pixel has `groups` groups of four weights, which are zero past the end of its span. A group holds
// the upper parts of its four weights, and then their lower kLowBits bits.
struct CoefficientTable {
  static constexpr int kLowBits = 11;
  struct Group {
    i16 high[4], low[4];
    int weight(int i) const { return high[i] * (1 << kLowBits) + low[i]; }
  };

  int outputs, groups;
  Span* spans;  // relative to the start of the needed region
  Group* weights;

  const Group* weights_of(int output) const { return weights + size_t(output) * groups; }
};

// A streaming resampler: it takes the rows of the needed source region from top to bottom, so the
// caller does not have to hold them all. If the width is resampled first, it stores each row at the
// output's width. Otherwise it buffers a few source rows, and computes each resized row as soon as
// all its source rows have arrived.
class Resampler {
 public:
  // Vector loads may read this many bytes past a row's last needed pixel.
  static constexpr int kRowSlack = 16;

  // Starts an image on the calling thread's resampler, which reuses its memory between images.
  static Resampler& start(const ResampleTarget& target);

  // The part of the source image that the output depends on.
  const Region& region() const { return region_; }

  // Adds the next `count` rows. `pixels` points to the region's left edge in the first of them, and
  // `pitch` is in bytes.
  void add_rows(const u8* pixels, size_t pitch, int count);

  // Adds all the rows at once, from an image that is stored rotated or flipped.
  void add_oriented_image(const u8* pixels, const PixelSteps& steps);

  // Writes the output. Call it after all the rows have been added.
  void finish();

 private:
  struct CoefficientMemory {
    Scratch<Span> spans;
    Scratch<CoefficientTable::Group> weights;
    Scratch<int> one_output;
  };
  static CoefficientTable find_coefficients(const Axis& axis, const ResampleStyle& style,
                                            int origin, CoefficientMemory& memory);

  void add_rows_height_first(const u8* pixels, size_t pitch, int count);
  // Computes the resized rows whose source rows are all in `buffered_rows_`.
  void resample_ready_rows();
  // Returns output row `y`, or null if the whole row is the fill color.
  u32* output_row(int y);

  ResampleTarget target_;
  Region region_;
  CoefficientTable x_coefficients_, y_coefficients_;
  u32 *narrow_rows_, *line_;  // the rows at the output's width, and one output row
  size_t narrow_pitch_;
  int rows_added_;

  // These are used only if the height is resampled first. `y_coefficients_` then describes the rows
  // `visible_` of the resized image, in source order, and `narrow_rows_` receives those rows.
  bool height_first_;
  Span visible_;
  u32 *buffered_rows_, *intermediate_rows_;  // recent source rows; a few vertically resampled rows
  size_t wide_pitch_;                        // of both, in pixels
  int first_buffered_, max_buffered_, rows_resampled_;

  CoefficientMemory x_memory_, y_memory_;
  Scratch<u32> pixel_memory_, wide_memory_, oriented_memory_;
};

// The [3][256] lookup table that leaves uint8 pixels unchanged.
const u8* identity_lut();

bool is_identity_lut(const u8* lut, int channels, int element_size);

// Resamples an RGBX image that is entirely in memory.
void resample_image(const u8* pixels, int width, const ResampleTarget& target);

}  // namespace rt
