#include "chunks.h"

#include <libdeflate.h>

#include <climits>
#include <string_view>

#include "../io/big_endian.h"

namespace rt {
namespace {

using namespace std::string_view_literals;

constexpr auto kSignature = "\x89PNG\r\n\x1a\n"sv;
constexpr size_t kHeaderBytes = 33;    // the signature and the IHDR chunk
constexpr size_t kChunkOverhead = 12;  // its length, type and checksum

std::string_view text_at(const u8* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

bool is_valid_depth(int color_type, int depth) {
  const bool is_packed = depth == 1 || depth == 2 || depth == 4;
  switch (color_type) {
    case PngHeader::kGray:
      return is_packed || depth == 8 || depth == 16;
    case PngHeader::kPalette:
      return is_packed || depth == 8;
    case PngHeader::kRgb:
    case PngHeader::kGrayAlpha:
    case PngHeader::kRgba:
      return depth == 8 || depth == 16;
    default:
      return false;
  }
}

// These are the chunks in which Pillow looks for an orientation.
bool may_hold_orientation(std::string_view type, std::string_view body) {
  if (type != "tEXt" && type != "zTXt" && type != "iTXt") return type == "eXIf";
  const std::string_view keyword = body.substr(0, body.find('\0'));
  return keyword == "exif" || keyword == "Raw profile type exif" || keyword == "xmp" ||
         keyword == "XML:com.adobe.xmp";
}

}  // namespace

bool starts_as_png(const u8* data, size_t size) {
  return text_at(data, size).substr(0, kSignature.size()) == kSignature;
}

bool parse_png_header(const u8* data, size_t size, PngHeader& header) {
  if (size < kHeaderBytes || !starts_as_png(data, size)) return false;
  if (text_at(data + kSignature.size(), 8) != "\0\0\0\rIHDR"sv) return false;
  const u8* body = data + kSignature.size() + 8;
  const u32 width = read_big_endian(body), height = read_big_endian(body + 4);
  if (!width || !height || width > INT_MAX || height > INT_MAX) return false;
  header = {int(width), int(height), body[8], body[9], body[12] == 1};
  return is_valid_depth(header.color_type, header.depth) && !body[10] && !body[11] && body[12] <= 1;
}

PngChunks list_png_chunks(const u8* data, size_t size, bool verifies_checksums) {
  PngChunks chunks;
  bool is_regular = true;
  for (size_t at = kSignature.size(); size - at >= kChunkOverhead;) {
    const size_t length = read_big_endian(data + at);
    if (length > size - at - kChunkOverhead) break;
    const std::string_view type = text_at(data + at + 4, 4);
    const ByteSpan body = {data + at + 8, length};
    if (type == "IEND") {
      chunks.is_regular = is_regular && !chunks.pixel_data.empty();
      break;
    }
    const bool is_first = at == kSignature.size();
    if (verifies_checksums && (is_first || type == "PLTE" || type == "IDAT")) {
      const u32 checksum = libdeflate_crc32(0, type.data(), type.size() + length);
      chunks.has_bad_checksum |= checksum != read_big_endian(body.data + length);
    }
    if (type == "IDAT") {
      is_regular &= !chunks.has_late_metadata;
      chunks.pixel_data.push_back(body);
    } else if (type == "PLTE") {
      is_regular &= chunks.pixel_data.empty() && !chunks.palette.data;
      is_regular &= length % 3 == 0 && length <= 3 * 256;
      chunks.palette = body;
    } else if (!is_first) {
      const bool is_ancillary = type[0] >= 'a' && type[0] <= 'z';
      is_regular &= is_ancillary && type != "acTL" && type != "fcTL" && type != "fdAT";
      chunks.has_late_metadata |= !chunks.pixel_data.empty();
      chunks.may_have_orientation |= may_hold_orientation(type, text_at(body.data, length));
    }
    at += kChunkOverhead + length;
  }
  return chunks;
}

}  // namespace rt
