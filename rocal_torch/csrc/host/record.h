// Reading encoded images into memory, and deciding which decoder gets each.
#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "jpeg_scan.h"

namespace rt {

// Pillow refuses larger images too.
constexpr i64 kMaxPixels = 178956970;
constexpr i64 kMaxFileBytes = 1 << 30;

enum Route : int {
  kKernels,       // a baseline JPEG, staged for the GPU
  kLibjpeg,       // a JPEG, of which only the needed region is decoded
  kLibjpegWhole,  // a JPEG with no end marker: decoding all of it tells whether it is truncated
  kPillow,        // anything else
  kFailed,
};

struct Record {
  Route route = kFailed;
  const u8* data = nullptr;  // the file, or for kKernels the staged scan
  size_t size = 0;
  JpegHeader header;  // unless kPillow
  Decoding decoding;
  StagedScan scan;
  std::vector<u8> own_data;
  std::string problem;

  int width() const { return decoding.scaled(header.width); }
  int height() const { return decoding.scaled(header.height); }

  void fail(std::string why) {
    route = kFailed;
    problem = std::move(why);
  }
};

// Memory that the threads of one read share out.
class Arena {
 public:
  Arena(u8* memory, size_t capacity) : memory_(memory), capacity_(capacity) {}

  // Null when it is full. The bytes are counted all the same.
  u8* take(size_t size) {
    size = (size + 63) / 64 * 64;
    const size_t offset = wanted_.fetch_add(size);
    return offset + size <= capacity_ ? memory_ + offset : nullptr;
  }
  size_t wanted() const { return wanted_; }

 private:
  u8* const memory_;
  const size_t capacity_;
  std::atomic<size_t> wanted_{0};
};

// For the GPU, the arena gets the staged scans alone; otherwise it gets the files. If it turns out
// too small, the records are to be read again.
void read_file(const char* path, bool for_gpu, Arena& arena, Record& record);
void read_bytes(const u8* data, size_t size, bool for_gpu, Arena& arena, Record& record);

// Reads only as far as the header. A JPEG's route is then kLibjpeg, but it has no data.
void read_header(const char* path, Record& record);

}  // namespace rt
