// Parses the marker segments of a JPEG.
#pragma once

#include <cstddef>
#include <vector>

#include "../decode/orientation.h"

namespace rt {

enum Marker {
  kBaseline = 0xC0,
  kExtended = 0xC1,
  kProgressive = 0xC2,
  kHuffmanTables = 0xC4,
  kArithmetic = 0xC9,
  kArithmeticProgressive = 0xCA,
  kArithmeticTables = 0xCC,
  kFirstRestart = 0xD0,
  kStartOfImage = 0xD8,
  kEndOfImage = 0xD9,
  kStartOfScan = 0xDA,
  kQuantTables = 0xDB,
  kRestartInterval = 0xDD,
  kJfif = 0xE0,
  kMetadata = 0xE1,
  kAdobe = 0xEE,
  kLastApplication = 0xEF,
  kComment = 0xFE,
};

constexpr int kMaxJpegSide = 65500;  // libjpeg's limit

inline bool starts_as_jpeg(const u8* data, size_t size) {
  return size >= 2 && data[0] == 0xFF && data[1] == kStartOfImage;
}

struct JpegHeader {
  int width = 0, height = 0, components = 0;
  int h[3] = {}, v[3] = {};  // each component's blocks per MCU, horizontally and vertically
  int restart_interval = 0;  // in MCUs
  size_t scan_start = 0;
  bool single_scan = false;    // one Huffman-coded scan holds the whole image
  bool suits_kernels = false;  // libjpeg accepts this header, and the kernels can match its pixels
  bool chroma_has_own_codes = false;  // luma and chroma have different Huffman tables

  int mcus_across() const { return divide_up(width, 8 * h[0]); }
  int mcus() const { return mcus_across() * divide_up(height, 8 * v[0]); }
  int blocks_per_mcu() const { return h[0] * v[0] + h[1] * v[1] + h[2] * v[2]; }
  int blocks_across(int component) const { return divide_up(width * h[component], 8 * h[0]); }
  int blocks_down(int component) const { return divide_up(height * v[component], 8 * v[0]); }
  int interval_mcus() const { return restart_interval ? restart_interval : mcus(); }
  int intervals() const { return divide_up(mcus(), interval_mcus()); }
};

// Returns false unless this is an 8-bit JPEG with one or three components and well-formed segments.
// Fills `tables` if the kernels can decode the file, and `tags` if it is not null.
bool parse_jpeg_header(const u8* data, size_t size, JpegHeader& header, JpegTables& tables,
                       OrientationTags* tags = nullptr);

struct ScanComponent {
  int index;           // in the frame
  HuffmanSpec dc, ac;  // each is set only if the scan uses it
};

// One of the scans of a JPEG that has several.
struct Scan {
  std::vector<ScanComponent> components;
  int first, last;  // zigzag indices
  int shift;        // the lowest bit of the coefficients that it holds
  bool refines;     // whether it holds only that bit
  int restart_interval;
  size_t begin, end;  // of its data in the file; a marker follows

  bool is_interleaved() const { return components.size() > 1; }
};

// Lists the scans of a Huffman-coded JPEG, and sets each component's quantization table. The list
// is empty if libjpeg would reject a segment, if the end marker is missing, or if the kernels
// cannot match libjpeg's colors.
std::vector<Scan> list_scans(const u8* data, size_t size, u16 (&quant)[3][64]);

}  // namespace rt
