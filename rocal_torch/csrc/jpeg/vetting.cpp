#include "vetting.h"

#include <cstring>

#include "../io/big_endian.h"
#include "scan.h"

namespace rt {
namespace {

constexpr int kColorProfile = 0xE2, kPhotoshop = 0xED;

// Whether each of a Photoshop segment's resources lies within it. A resource has a signature, an
// ID, a name and data. The last two start with their lengths, and are padded to even ones.
bool has_whole_resources(const u8* body, size_t size) {
  size_t at = sizeof "Photoshop 3.0";
  while (at + 4 <= size && std::memcmp(body + at, "8BIM", 4) == 0) {
    if (at + 7 > size) return false;
    at = round_up(at + 7 + body[at + 6], 2);
    if (at + 4 > size) return false;
    const size_t length = read_big_endian(body + at);
    if (length > size - at - 4) return false;
    at = round_up(at + 4 + length, 2);
  }
  return true;
}

// Pillow reads fixed positions of the segments that it knows, and parses the multi-picture and
// Photoshop ones.
bool is_odd(int marker, const u8* body, size_t size) {
  if (marker == kColorProfile) return size < 14 || std::memcmp(body, "ICC_PROFILE", 12) != 0;
  if (marker == kPhotoshop) return !has_whole_resources(body, size);
  return (marker == kJfif || marker == kAdobe) && size < 12;
}

}  // namespace

std::optional<VettedJpeg> vet_jpeg(const u8* data, size_t size) {
  JpegHeader header;
  JpegTables tables;
  if (!parse_jpeg_header(data, size, header, tables)) return {};
  if (max_of(header.width, header.height) > kMaxJpegSide) return {};
  VettedJpeg jpeg = {header.width, header.height, header.components, false, false};
  for (size_t at = 2; at < header.scan_start;) {
    const int marker = data[at + 1];
    if (data[at] != 0xFF || marker == 0xFF || marker == 0) return {};
    const size_t length = data[at + 2] << 8 | data[at + 3];
    jpeg.has_tags |= marker == kMetadata;
    jpeg.has_odd_metadata |= is_odd(marker, data + at + 4, length - 2);
    at += 2 + length;
  }
  const bool is_regular =
      header.single_scan
          ? can_stage(size, header) && check_scan(data, size, header) == ScanEnd::kComplete
          : !list_scans(data, size, tables.quant).empty();
  return is_regular ? std::optional(jpeg) : std::nullopt;
}

}  // namespace rt
