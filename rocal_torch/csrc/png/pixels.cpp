#include "pixels.h"

#include <libdeflate.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "../io/big_endian.h"
#include "../runtime/scratch.h"
#include "unfilter.h"

namespace rt {
namespace {

constexpr size_t kMaxCompression = 1032;  // the most that Deflate can expand its input

// The pixels first, first + step, and so on, along one axis.
struct Progression {
  int first, step;

  int count_below(int end) const { return end > first ? divide_up(end - first, step) : 0; }
};

// An image of its own within the file: the whole one, or one of the seven of an interlaced file.
struct Pass {
  Progression x, y;
  int width, height;
  size_t start, pitch;  // in the decompressed data

  size_t end() const { return start + pitch * height; }
};

std::vector<Pass> passes_of(const PngHeader& header) {
  std::vector<Pass> passes;
  const auto add = [&](Progression x, Progression y) {
    const int width = x.count_below(header.width), height = y.count_below(header.height);
    const size_t start = passes.empty() ? 0 : passes.back().end();
    if (width && height)
      passes.push_back({x, y, width, height, start, 1 + header.row_bytes(width)});
  };
  const int coarsest = header.is_interlaced ? 8 : 1;
  add({0, coarsest}, {0, coarsest});
  for (int step = coarsest; step > 1; step /= 2) {
    add({step / 2, step}, {0, step});
    add({0, step / 2}, {step / 2, step});
  }
  return passes;
}

ByteSpan joined(const std::vector<ByteSpan>& parts) {
  if (parts.size() == 1) return parts[0];
  size_t size = 0;
  for (const ByteSpan& part : parts) size += part.size;
  thread_local Scratch<u8> memory;
  u8 *const start = memory.take(size + 1), *end = start;
  for (const ByteSpan& part : parts) end = std::copy_n(part.data, part.size, end);
  return {start, size};
}

// libdeflate's own zlib function does not tell a wrong checksum from a missing one.
PngOutcome decompress(ByteSpan zlib, u8* out, size_t size) {
  constexpr size_t kHeaderBytes = 2, kChecksumBytes = 4;
  const u32 header = zlib.size >= kHeaderBytes ? zlib.data[0] << 8 | zlib.data[1] : 0;
  if ((header & 0x8F20) != 0x0800 || header % 31) return PngOutcome::kIrregular;
  thread_local const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)>
      decompressor(libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!decompressor) throw std::bad_alloc();
  const u8* in = zlib.data + kHeaderBytes;
  size_t available = zlib.size - kHeaderBytes, read, written;
  if (libdeflate_deflate_decompress_ex(decompressor.get(), in, available, out, size, &read,
                                       &written) != LIBDEFLATE_SUCCESS) {
    return PngOutcome::kIrregular;
  }
  if (written < size) return PngOutcome::kEndsEarly;
  if (read + kChecksumBytes > available) return PngOutcome::kIrregular;
  const bool agrees = libdeflate_adler32(1, out, size) == read_big_endian(in + read);
  return agrees ? PngOutcome::kDone : PngOutcome::kBadChecksum;
}

// Filters treat a sample's two bytes separately, so the low ones can be dropped before unfiltering.
void keep_high_bytes(u8* samples, size_t count) {
  for (size_t i = 0; i < count; i++) samples[i] = samples[2 * i];
}

// Turns unfiltered units into RGBX pixels.
class Colors {
 public:
  Colors(const PngHeader& header, ByteSpan palette)
      : is_direct_(header.channels() >= 3), depth_(std::min(header.depth, 8)) {
    if (header.color_type == PngHeader::kPalette) {
      known_ = u32(palette.size / 3);
      for (u32 i = 0; i < known_; i++) std::memcpy(&table_[i], palette.data + 3 * i, 3);
    } else {
      known_ = 1 << depth_;
      for (u32 i = 0; i < known_; i++) table_[i] = i * 255 / (known_ - 1) * 0x010101;
    }
  }

  int units_for(int pixels) const { return divide_up(pixels * depth_, 8); }

  // Writes the pixels `first` to `end`, `step` apart. Returns false if one is not in the palette.
  bool write(const u32* units, int first, int end, u32* out, size_t step) const {
    if (is_direct_ && step == 1) return std::copy(units + first, units + end, out), true;
    u32 highest = 0;
    for (int x = first; x < end; x++, out += step) {
      if (is_direct_) {
        *out = units[x];
      } else {
        const u32 bit = x * depth_;
        const u32 index = units[bit / 8] >> (8 - depth_ - bit % 8) & ((1 << depth_) - 1);
        highest = std::max(highest, index);
        *out = table_[index];
      }
    }
    return is_direct_ || highest < known_;
  }

 private:
  const bool is_direct_;
  const int depth_;
  u32 known_, table_[256] = {};
};

bool decode_pass(const PngHeader& header, const Colors& colors, const Pass& pass, u8* rows,
                 const Region& region, u32* out) {
  const int left = pass.x.count_below(region.x.first), top = pass.y.count_below(region.y.first);
  const int right = pass.x.count_below(region.x.first + region.x.count);
  const int bottom = pass.y.count_below(region.y.first + region.y.count);
  for (int y = 0; y < pass.height; y++) {
    if (rows[y * pass.pitch] > kLastFilterType) return false;
  }
  if (left == right || top == bottom) return true;
  for (int y = 0; y < bottom && header.depth == 16; y++) {
    keep_high_bytes(rows + y * pass.pitch + 1, size_t(right) * header.channels());
  }
  Unfilterer unfilterer({rows, pass.pitch, bottom, header.channels()}, colors.units_for(right));
  out += pass.x.first + left * pass.x.step - region.x.first;
  for (int y = 0; y < bottom; y++) {
    const u32* units = unfilterer.next_row();
    if (y < top) continue;
    const size_t row = pass.y.first + y * pass.y.step - region.y.first;
    if (!colors.write(units, left, right, out + row * region.x.count, pass.x.step)) return false;
  }
  return true;
}

}  // namespace

PngOutcome decode_png(const PngHeader& header, const PngChunks& chunks, const Region& region,
                      u32* out) {
  const std::vector<Pass> passes = passes_of(header);
  const ByteSpan compressed = joined(chunks.pixel_data);
  const size_t size = passes.back().end();
  if (size / kMaxCompression > compressed.size) return PngOutcome::kEndsEarly;
  thread_local Scratch<u8> memory;
  u8* rows = memory.take(size + 2 * FilteredRows::kSlack) + FilteredRows::kSlack;
  const PngOutcome outcome = decompress(compressed, rows, size);
  if (outcome != PngOutcome::kDone) return outcome;
  const Colors colors(header, chunks.palette);
  for (const Pass& pass : passes) {
    if (!decode_pass(header, colors, pass, rows + pass.start, region, out))
      return PngOutcome::kIrregular;
  }
  return PngOutcome::kDone;
}

}  // namespace rt
