#include "webp_decoder.h"

#include <webp/decode.h>
#include <webp/demux.h>

#include <algorithm>
#include <cstring>
#include <memory>

namespace rt {
namespace {

struct StillImage {
  ByteSpan frame = {};  // empty if the file is animated, truncated or invalid
  bool may_have_orientation = false;
};

// Pillow reads the container with the same library, so the two agree on which files are valid.
StillImage find_still_image(const u8* data, size_t size) {
  const WebPData file = {data, size};
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> demuxer(WebPDemux(&file),
                                                                     WebPDemuxDelete);
  if (!demuxer) return {};
  const u32 flags = WebPDemuxGetI(demuxer.get(), WEBP_FF_FORMAT_FLAGS);
  WebPIterator frame;
  if (flags & ANIMATION_FLAG || !WebPDemuxGetFrame(demuxer.get(), 1, &frame)) return {};
  const StillImage image = {{frame.fragment.bytes, frame.fragment.size},
                            (flags & (EXIF_FLAG | XMP_FLAG)) != 0};
  WebPDemuxReleaseIterator(&frame);
  return image;
}

// libwebp upsamples chroma as if the image ended where the region does, and moves an odd edge. The
// region goes down to the last row, because only decoding that shows whether the data is complete.
Region with_margins(const Region& needed, int width, int height) {
  constexpr int kMargin = 2;
  const int left = std::max(needed.x.first - kMargin, 0) & ~1;
  const int top = std::max(needed.y.first - kMargin, 0) & ~1;
  const int right = std::min(needed.x.first + needed.x.count + kMargin, width);
  return {{left, right - left}, {top, height - top}};
}

}  // namespace

bool WebpDecoder::recognizes(const ImageBytes& image) const {
  return image.size >= 12 && std::memcmp(image.data, "RIFF", 4) == 0 &&
         std::memcmp(image.data + 8, "WEBP", 4) == 0;
}

bool WebpDecoder::read_size(const ImageBytes& prefix, Record& record) const {
  return WebPGetInfo(prefix.data, prefix.size, &record.file_width, &record.file_height);
}

void WebpDecoder::parse(const ImageBytes& image, const ReadOptions& options, BatchMemory&,
                        Record& record) const {
  if (!read_size(image, record)) return;
  check_pixels(record.file_width, record.file_height, kMaxSide, options.max_pixels);
  const StillImage still = find_still_image(image.data, image.size);
  if (!still.frame.size || (still.may_have_orientation && options.wants_orientation())) return;
  record.route = Route::kCpu;
}

void WebpDecoder::decode(Record& record, const ResampleTarget& target) const {
  const DecodedRegion decoded(
      with_margins(record.region_for(target), record.file_width, record.file_height));
  const auto [x, y] = decoded.region;
  WebPDecoderConfig config;
  WebPInitDecoderConfig(&config);
  WebPDecoderOptions& options = config.options;
  options.use_cropping = 1;
  options.crop_left = x.first, options.crop_width = x.count;
  options.crop_top = y.first, options.crop_height = y.count;
  config.output.colorspace = MODE_RGBA;
  config.output.is_external_memory = 1;
  config.output.u.RGBA = {reinterpret_cast<u8*>(decoded.pixels), 4 * x.count, 4 * decoded.size()};
  const ByteSpan frame = find_still_image(record.data, record.size).frame;
  if (WebPDecode(frame.data, frame.size, &config) == VP8_STATUS_OK) {
    decoded.resample(record.decoding, target);
  } else {
    record.route = Route::kPillow;
  }
}

}  // namespace rt
