#include "read.h"

#include <cstring>

#include "../runtime/scratch.h"

namespace rt {
namespace {

// Bytes that are decoded later go straight to the batch's memory. Bytes that parsing is likely to
// replace go to a buffer that the thread reuses, which stays in its core's cache.
class ImageBuffer final : public FetchBuffer {
 public:
  enum Location { kUnused, kBatch, kTemporary };

  ImageBuffer(BatchMemory& memory, Location location) : memory_(memory), location_(location) {}

  u8* take(size_t size) override {
    thread_local Scratch<u8> temporary;
    is_used_ = true;
    return location_ == kTemporary ? temporary.take(size) : memory_.take(size);
  }

  Location location() const { return is_used_ ? location_ : kUnused; }

 private:
  BatchMemory& memory_;
  const Location location_;
  bool is_used_ = false;
};

void parse_image(const ImageBytes& image, const ReadOptions& options, BatchMemory& memory,
                 Record& record) {
  if (image.size == 0 && !image.layout.is_raw()) throw Problem{kEmpty, "is empty"};
  record.must_be_complete = options.must_be_complete;
  record.accepts_truncated = options.accepts_truncated;
  record.route = Route::kPillow;
  record.decoder = find_decoder(image);
  if (record.decoder) record.decoder->parse(image, options, memory, record);
}

void copy_to_batch(Record& record, BatchMemory& memory) {
  u8* block = memory.take(record.size);
  std::memcpy(block, record.data, record.size);
  record.set_batch_data(block, record.size);
}

}  // namespace

void read_image(const ByteSource& source, int sample, OpenFiles& files, const ReadOptions& options,
                BatchMemory& memory, Record& record) {
  const StoredLayout layout = source.layout_of(sample);
  const bool is_replaced = options.for_gpu || layout.is_raw();
  ImageBuffer buffer(memory, is_replaced ? ImageBuffer::kTemporary : ImageBuffer::kBatch);
  try {
    const ByteSpan bytes = source.fetch(sample, files, buffer);
    record.data = bytes.data;
    record.size = bytes.size;
    record.is_in_batch_memory = buffer.location() == ImageBuffer::kBatch;
    parse_image({bytes.data, bytes.size, layout}, options, memory, record);
  } catch (Problem& problem) {
    record.data = nullptr;
    record.size = 0;
    record.is_in_batch_memory = false;
    return record.fail(std::move(problem));
  }
  if (buffer.location() == ImageBuffer::kTemporary && !record.is_in_batch_memory) {
    copy_to_batch(record, memory);
  }
}

void probe_image(const ByteSource& source, int sample, OpenFiles& files, Record& record) {
  const StoredLayout layout = source.layout_of(sample);
  // A header can be long: thumbnails and color profiles come before a JPEG's size.
  const auto is_enough = [&](ByteSpan prefix) {
    const ImageBytes image = {prefix.data, prefix.size, layout};
    record.decoder = find_decoder(image);
    if (record.decoder && record.decoder->read_size(image, record)) record.route = Route::kCpu;
    return !record.decoder || record.is_native();
  };
  record.route = Route::kPillow;
  try {
    if (layout.is_raw()) {
      is_enough({});  // the layout holds the size
    } else {
      source.peek(sample, files, is_enough);
    }
  } catch (Problem& problem) {
    record.fail(std::move(problem));
  }
}

void move_record(Record& record, BatchMemory& memory) {
  if (record.is_in_batch_memory) copy_to_batch(record, memory);
}

}  // namespace rt
