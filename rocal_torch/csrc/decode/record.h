// One fetched image, and what is known about it before any pixel is decoded.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "../io/byte_source.h"
#include "../jpeg/multi_scan.h"
#include "../jpeg/scan.h"
#include "../runtime/arena.h"
#include "pixels.h"

namespace rt {

class ImageDecoder;

// The largest image that the kernels decode or a transform produces. Pillow's default limit for
// files is the same.
constexpr i64 kMaxPixels = 178956970;
// The largest image in a file, even if the user raises Pillow's limit: pixel indices are ints.
constexpr i64 kMaxFilePixels = 2'000'000'000;
// A long, thin image is a small file, but resizing its width first can take a lot of memory.
constexpr int kMaxSide = 1 << 18;

// Throws Problem if an image is too large.
void check_pixels(int width, int height, int longest_side = kMaxSide, i64 max_pixels = kMaxPixels);

// Who produces a record's pixels. Routes do not name formats, so a new format needs no new route.
enum class Route {
  kPixels,   // already RGBX in the batch's memory, which either device can resample
  kKernels,  // staged in the batch's memory for the GPU's decoding kernels
  kCpu,      // decoded by `Record::decoder`
  kPillow,   // left to Pillow, the fallback
  kFailed,
};

struct ReadOptions {
  bool for_gpu = false;
  bool upright = false;  // apply the EXIF orientation
  int color = kRgb;
  bool reports_orientation = false;  // parse the EXIF orientation even if it is not applied
  bool must_be_complete = true;      // check the rows below the needed region too
  bool accepts_truncated = false;    // leave a truncated file to Pillow instead of failing
  i64 max_pixels = kMaxPixels;       // for encoded images
  bool clips_16_bit_gray = false;    // as Pillow does, instead of keeping the high bytes

  bool wants_orientation() const { return upright || reports_orientation; }
};

struct Record {
  Route route = Route::kFailed;
  const ImageDecoder* decoder = nullptr;  // null if no native decoder recognizes the format
  std::optional<Problem> problem;         // for kFailed

  // The fetched bytes. For kPixels and kKernels, what the decoder has turned them into.
  const u8* data = nullptr;
  size_t size = 0;
  bool is_in_batch_memory = false;  // otherwise `data` is in the ByteSource

  int file_width = 0, file_height = 0;  // before scaling and orientation; not reliable for kPillow
  Orientation orientation;              // the one to apply
  Orientation tagged;                   // the one that the file states
  Decoding decoding;
  bool must_be_complete = false, accepts_truncated = false;  // as in ReadOptions

  // Only for JPEG, which the kernels decode too.
  JpegHeader header;
  StagedScan scan;
  StagedMultiScan multi_scan;
  bool lacks_end_marker = false;  // then only decoding all of it shows whether it is truncated

  // The size after scaling, first without and then with the orientation.
  int stored_width() const { return decoding.scaled(file_width); }
  int stored_height() const { return decoding.scaled(file_height); }
  int width() const { return orientation.transposed() ? stored_height() : stored_width(); }
  int height() const { return orientation.transposed() ? stored_width() : stored_height(); }

  Region whole() const { return {{0, file_width}, {0, file_height}}; }

  // What a DecodedRegion has to cover for this target.
  Region region_for(const ResampleTarget& target) const {
    return decoding.scale_num == 8 ? needed_region(target.window, target.style) : whole();
  }

  bool is_native() const { return route != Route::kPillow && route != Route::kFailed; }

  // Whether ImageDecoder::prepare has work to do.
  bool needs_preparing() const { return !multi_scan.scans.empty(); }

  // Whether the GPU can produce the pixels at this scale.
  bool is_staged(int scale_num) const {
    return route == Route::kKernels || (route == Route::kPixels && scale_num == 8);
  }

  // Replaces the fetched bytes with a block from BatchMemory.
  void set_batch_data(const u8* block, size_t block_size) {
    data = block;
    size = block_size;
    is_in_batch_memory = true;
  }

  void fail(Problem why) {
    route = Route::kFailed;
    problem = std::move(why);
  }

  void mark_truncated() {
    if (accepts_truncated) {
      route = Route::kPillow;
    } else {
      fail({kTruncated, "is truncated"});
    }
  }
};

}  // namespace rt
