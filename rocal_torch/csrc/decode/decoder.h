// The interface of a native image decoder. To add a format, implement it and add a row to the table
// in decoder.cpp. An image that no decoder recognizes goes to Pillow.
#pragma once

#include <vector>

#include "record.h"

namespace rt {

struct ImageBytes {
  const u8* data;
  size_t size;
  StoredLayout layout;
};

// A decoder sees only fetched bytes. It has no state, since many threads call it at once.
class ImageDecoder {
 public:
  // The key under which the loader's stats() count the images that it decodes on the CPU.
  virtual const char* name() const = 0;

  // Whether the image has this format, judging by its first bytes or its layout.
  virtual bool recognizes(const ImageBytes& image) const = 0;

  // Sets the record's file_width and file_height from the start of an image. Returns false if
  // `prefix` is too short for that, or if only Pillow can read the header.
  virtual bool read_size(const ImageBytes& prefix, Record& record) const = 0;

  // Sets the record's size, orientation and route, or throws Problem. Transforms need the size
  // before they choose a region, so the usual route is kCpu, which postpones decoding. kPillow
  // declines the image. `image` is valid only during the call; `record.data` is for later.
  virtual void parse(const ImageBytes& image, const ReadOptions& options, BatchMemory& memory,
                     Record& record) const = 0;

  // Does the CPU's heavy work for a kKernels record that needs_preparing(), which would hold up the
  // threads that read. It is called after parsing, and before the record is moved.
  virtual void prepare(Record& record) const {}

  // Decodes the region that `target` needs from a kCpu or kPixels record, in the color and at the
  // scale of `record.decoding`, and resamples it into the target. It reports bad data with
  // Record::fail or Record::mark_truncated, or by changing the route to kPillow.
  virtual void decode(Record& record, const ResampleTarget& target) const = 0;

  // Whether it scales by exactly n/8, so that the last row and column may be only partly covered
  // by the image. Otherwise the image is resized to fill the scaled size.
  virtual bool scales_in_blocks() const { return false; }

 protected:
  ~ImageDecoder() = default;
};

const std::vector<const ImageDecoder*>& image_decoders();

// The first decoder that recognizes the image, or null.
const ImageDecoder* find_decoder(const ImageBytes& image);

}  // namespace rt
