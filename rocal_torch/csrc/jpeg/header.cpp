#include "header.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

namespace rt {
namespace {

int read_u16(const u8* at) { return at[0] << 8 | at[1]; }

int symbol_count(const u8* table) { return std::accumulate(table, table + 16, 0); }

// Returns false for an invalid table. That includes one with a code of all ones, which the kernels
// would mistake for a restart marker.
bool copy_huffman_table(const u8* table, bool is_dc, HuffmanSpec& spec) {
  if (!table) return false;
  for (int length = 1, code = 0; length <= 16; length++, code *= 2) {
    code += table[length - 1];
    if (code >= 1 << length) return false;
  }
  spec = {};
  std::memcpy(&spec, table, 16 + symbol_count(table));
  return !is_dc || *std::max_element(spec.symbols, spec.symbols + 256) <= 15;
}

class Parser {
 public:
  Parser(JpegHeader& header, JpegTables& tables) : header_(header), tables_(tables) {}

  bool read_segment(int marker, const u8* body, int size) {
    switch (marker) {
      case kBaseline:
      case kExtended:
      case kProgressive:
      case kArithmetic:
      case kArithmeticProgressive:
        sequential_huffman_ = marker == kBaseline || marker == kExtended;
        progressive_huffman_ = marker == kProgressive;
        return read_frame(body, size);
      case kHuffmanTables:
        return read_huffman_tables(body, size);
      case kQuantTables:
        return read_quant_tables(body, size);
      case kRestartInterval:
        if (size == 2) header_.restart_interval = read_u16(body);
        return size == 2;
      case kStartOfScan:
        return read_scan(body, size);
      case kArithmeticTables:
        has_no_arithmetic_tables_ = false;
        return true;
      case kJfif:
        jfif_ |= size >= 14 && std::memcmp(body, "JFIF", 5) == 0;
        return true;
      case kAdobe:
        if (size >= 12 && std::memcmp(body, "Adobe", 5) == 0) adobe_transform_ = body[11];
        return true;
      default:
        return marker == kComment || (marker > kJfif && marker <= kLastApplication);
    }
  }

  // Reads the header of one of several scans. Returns false unless libjpeg accepts it, with the
  // tables read so far, and without a warning.
  bool read_one_of_several_scans(const u8* body, int size, Scan& scan, u16 (&quant)[3][64]) {
    if (!frame_ || size < 6 || size != 4 + 2 * body[0] || !has_no_arithmetic_tables_) return false;
    if (header_.components != 1 &&
        !(is_ycbcr() && has_common_sampling() && frame_[0] < frame_[3] && frame_[3] < frame_[6])) {
      return false;
    }
    const u8* selection = body + size - 3;
    const int first = selection[0], last = selection[1];
    const int high_bit = selection[2] >> 4, low_bit = selection[2] & 15;
    if (progressive_huffman_) {
      if (first ? first > last || last > 63 || body[0] != 1 : last != 0) return false;
      if (low_bit > 13 || (high_bit && low_bit != high_bit - 1)) return false;
    } else if (!sequential_huffman_ || first != 0 || last != 63 || selection[2] != 0) {
      return false;
    }
    scan = {{}, first, last, low_bit, high_bit != 0, header_.restart_interval};
    for (int i = 0, c = 0; i < body[0]; i++, c++) {
      const int identifier = body[1 + 2 * i], choice = body[2 + 2 * i];
      while (c < header_.components && frame_[3 * c] != identifier) c++;
      if (c == header_.components || choice & ~0x33) return false;
      // A component keeps the quantization table that it has at its first scan.
      if (!std::exchange(was_in_a_scan_[c], true) && !copy_quant_table(c, quant[c])) return false;
      ScanComponent& part = scan.components.emplace_back();
      part.index = c;
      if (!first && !high_bit && !copy_huffman_table(huffman_[0][choice >> 4], true, part.dc))
        return false;
      if (last && !copy_huffman_table(huffman_[1][choice & 3], false, part.ac)) return false;
    }
    return true;
  }

 private:
  bool read_frame(const u8* body, int size) {
    if (frame_ || size < 6 || body[0] != 8 || size != 6 + 3 * body[5]) return false;
    frame_ = body + 6;
    header_.height = read_u16(body + 1);
    header_.width = read_u16(body + 3);
    header_.components = body[5];
    if (header_.components != 1 && header_.components != 3) return false;
    for (int c = 0; c < header_.components; c++) {
      const int h = frame_[3 * c + 1] >> 4, v = frame_[3 * c + 1] & 15;
      if (h < 1 || h > 4 || v < 1 || v > 4) return false;
      // A single component has one block per MCU, whatever its sampling factors are.
      header_.h[c] = header_.components == 1 ? 1 : h;
      header_.v[c] = header_.components == 1 ? 1 : v;
    }
    return header_.width > 0 && header_.height > 0;
  }

  bool read_huffman_tables(const u8* body, int size) {
    while (size > 0) {
      if (size < 17 || body[0] & ~0x13) return false;
      const int symbols = symbol_count(body + 1);
      if (symbols > 256 || 17 + symbols > size) return false;
      huffman_[body[0] >> 4][body[0] & 3] = body + 1;
      body += 17 + symbols;
      size -= 17 + symbols;
    }
    return true;
  }

  bool read_quant_tables(const u8* body, int size) {
    while (size > 0) {
      const int length = body[0] >> 4 ? 129 : 65;
      if (body[0] & ~0x13 || length > size) return false;
      quant_[body[0] & 3] = body;
      body += length;
      size -= length;
    }
    return true;
  }

  bool read_scan(const u8* body, int size) {
    if (!frame_ || size < 1 || size != 4 + 2 * body[0]) return false;
    header_.single_scan = sequential_huffman_ && body[0] == header_.components;
    const u8* selection = body + size - 3;
    header_.suits_kernels = header_.single_scan && has_no_arithmetic_tables_ && selection[0] == 0 &&
                            selection[1] == 63 && selection[2] == 0 &&
                            (header_.components == 1 || (is_ycbcr() && has_common_sampling())) &&
                            copy_tables(body + 1);
    return true;
  }

  // Guesses the color space as libjpeg does.
  bool is_ycbcr() const {
    if (jfif_) return true;
    if (adobe_transform_ >= 0) return adobe_transform_ != 0;
    return !(frame_[0] == 'R' && frame_[3] == 'G' && frame_[6] == 'B');
  }

  bool has_common_sampling() const {
    const int *h = header_.h, *v = header_.v;
    // libjpeg does not filter chroma that is two samples wide or less.
    return h[1] == h[2] && v[1] == v[2] && header_.blocks_per_mcu() <= 10 &&
           (h[0] == h[1] || (h[0] == 2 * h[1] && header_.width > 4)) &&
           (v[0] == v[1] || v[0] == 2 * v[1]);
  }

  bool copy_quant_table(int component, u16 (&table)[64]) const {
    const int choice = frame_[3 * component + 2];
    if (choice > 3 || !quant_[choice]) return false;
    const u8* quant = quant_[choice];
    for (int i = 0; i < 64; i++)
      table[i] = quant[0] >> 4 ? read_u16(quant + 1 + 2 * i) : quant[1 + i];
    return true;
  }

  // `scan` holds each component's identifier and its choice of Huffman tables.
  bool copy_tables(const u8* scan) {
    const int last = header_.components - 1;
    if (last &&
        (scan[3] != scan[5] || scan[0] == scan[2] || scan[0] == scan[4] || scan[2] == scan[4])) {
      return false;
    }
    for (int index = 0; index < 3; index++) {
      const int c = std::min(index, last);
      if (scan[2 * c] != frame_[3 * c] || !copy_quant_table(c, tables_.quant[index])) return false;
    }
    for (int kind = 0; kind < 2; kind++) {
      const int choice = scan[2 * std::min(kind, last) + 1];
      if (choice & ~0x33 || !copy_huffman_table(huffman_[0][choice >> 4], true, tables_.dc[kind]) ||
          !copy_huffman_table(huffman_[1][choice & 3], false, tables_.ac[kind])) {
        return false;
      }
    }
    header_.chroma_has_own_codes = std::memcmp(tables_.dc, tables_.dc + 1, sizeof(HuffmanSpec)) ||
                                   std::memcmp(tables_.ac, tables_.ac + 1, sizeof(HuffmanSpec));
    return true;
  }

  JpegHeader& header_;
  JpegTables& tables_;
  const u8* frame_ = nullptr;  // identifier, sampling and quantization table of each component
  const u8* huffman_[2][4] = {};
  const u8* quant_[4] = {};
  bool was_in_a_scan_[3] = {};
  bool sequential_huffman_ = false, progressive_huffman_ = false;
  bool has_no_arithmetic_tables_ = true, jfif_ = false;
  int adobe_transform_ = -1;
};

// Returns the position of the first marker after a scan's data, or `size`. It skips restarts.
size_t end_of_scan(const u8* data, size_t size, size_t at) {
  while (const void* found = std::memchr(data + at, 0xFF, size - at)) {
    at = static_cast<const u8*>(found) - data;
    if (at + 1 == size) break;
    if (data[at + 1] != 0 && (data[at + 1] & ~7) != kFirstRestart) return at;
    at += 2;
  }
  return size;
}

}  // namespace

std::vector<Scan> list_scans(const u8* data, size_t size, u16 (&quant)[3][64]) {
  constexpr size_t kMostScans = 64;
  JpegHeader header;
  JpegTables tables;
  Parser parser(header, tables);
  std::vector<Scan> scans;
  for (size_t at = 2; at + 2 <= size && data[at] == 0xFF;) {
    const int marker = data[at + 1];
    if (marker == kEndOfImage) return scans;
    const size_t length = at + 4 <= size ? read_u16(data + at + 2) : 0;
    if (length < 2 || at + 2 + length > size) return {};
    const u8* body = data + at + 4;
    at += 2 + length;
    if (marker != kStartOfScan) {
      if (!parser.read_segment(marker, body, int(length - 2))) return {};
      continue;
    }
    if (scans.size() == kMostScans) return {};
    Scan& scan = scans.emplace_back();
    if (!parser.read_one_of_several_scans(body, int(length - 2), scan, quant)) return {};
    scan.begin = at;
    scan.end = at = end_of_scan(data, size, at);
  }
  return {};
}

bool parse_jpeg_header(const u8* data, size_t size, JpegHeader& header, JpegTables& tables,
                       OrientationTags* tags) {
  if (!starts_as_jpeg(data, size)) return false;
  Parser parser(header, tables);
  for (size_t at = 2; at + 4 <= size;) {
    const int marker = data[at + 1];
    if (data[at] != 0xFF || marker == 0xFF || marker == 0) {  // libjpeg skips such bytes too
      at++;
      continue;
    }
    const size_t length = read_u16(data + at + 2);
    if (length < 2 || at + 2 + length > size) return false;
    if (!parser.read_segment(marker, data + at + 4, int(length - 2))) return false;
    if (tags && marker == kMetadata) tags->read_segment(data + at + 4, length - 2);
    at += 2 + length;
    if (marker == kStartOfScan) {
      header.scan_start = at;
      return true;
    }
  }
  return false;
}

}  // namespace rt
