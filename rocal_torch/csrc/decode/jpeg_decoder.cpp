#include "jpeg_decoder.h"

#include "../jpeg/block_positions.h"

namespace rt {
namespace {

// A scan of a few bytes makes libjpeg traverse the whole image. Encoders write about ten scans.
constexpr size_t kMaxScans = 256;

void check_scan_count(const ImageBytes& image) {
  if (count_scans(image.data, image.size) > kMaxScans)
    throw Problem{kTooLarge,
                  "is past the limit of " + std::to_string(kMaxScans) + " scans for a JPEG"};
}

bool read_header(const ImageBytes& image, JpegTables& tables, OrientationTags* tags,
                 Record& record) {
  record.header = {};
  const bool is_supported = parse_jpeg_header(image.data, image.size, record.header, tables, tags);
  record.file_width = record.header.width;
  record.file_height = record.header.height;
  return is_supported;
}

void set_route(ScanEnd end, Route if_complete, Record& record) {
  record.lacks_end_marker = end == ScanEnd::kUnterminated;
  record.route = end == ScanEnd::kComplete ? if_complete
                 : record.lacks_end_marker ? Route::kCpu
                                           : Route::kPillow;
}

}  // namespace

bool JpegDecoder::read_size(const ImageBytes& prefix, Record& record) const {
  JpegTables tables;
  return read_header(prefix, tables, nullptr, record);
}

void JpegDecoder::parse(const ImageBytes& image, const ReadOptions& options, BatchMemory& memory,
                        Record& record) const {
  JpegTables tables;
  OrientationTags tags;
  if (!read_header(image, tables, options.wants_orientation() ? &tags : nullptr, record) ||
      (options.upright && tags.irregular())) {
    check_scan_count(image);
    record.route = Route::kPillow;
    return;
  }
  const JpegHeader& header = record.header;
  check_pixels(header.width, header.height, kMaxJpegSide, options.max_pixels);
  record.tagged = tags.orientation();
  if (options.upright) record.orientation = record.tagged;

  const bool is_huge = i64(header.width) * header.height > kMaxPixels;
  const bool is_for_gpu = options.for_gpu && !is_huge;
  if (!header.single_scan) {
    if (is_for_gpu) record.multi_scan = stage_multi_scan(image.data, image.size, header, memory);
    if (record.multi_scan.memory) {
      record.route = Route::kKernels;
      return record.set_batch_data(record.multi_scan.memory, record.multi_scan.size);
    }
    check_scan_count(image);
  }
  if (!is_for_gpu || !can_stage(image.size, header)) {
    return set_route(check_scan(image.data, image.size, header), Route::kCpu, record);
  }
  const size_t size = staged_size(image.size, header);
  u8* staged = memory.take(size);
  const ScanEnd end = stage_scan(image.data, image.size, header, tables, staged, record.scan);
  set_route(end, Route::kKernels, record);
  if (record.route == Route::kKernels) record.set_batch_data(staged, size);
}

void JpegDecoder::prepare(Record& record) const {
  locate_blocks(std::exchange(record.multi_scan, {}), record.header);
}

}  // namespace rt
