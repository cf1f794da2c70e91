#include "png_decoder.h"

#include <algorithm>

#include "../png/pixels.h"

namespace rt {
namespace {

Problem bad_checksum() { return {kDamaged, "is damaged: a checksum does not match its data"}; }

// Whether a 16-bit image might be blank in 8 bits. _decoders/pillow_modes.py decides about those.
bool may_be_blank(const DecodedRegion& whole) {
  constexpr u8 kDarkestVisible = 16;
  u8 low = 255, high = 0;
  for (size_t i = 0; i < whole.size(); i++) {
    const u32 pixel = whole.pixels[i];
    low = std::min(low, u8(pixel));
    high = std::max({high, u8(pixel), u8(pixel >> 8), u8(pixel >> 16)});
  }
  return high < kDarkestVisible || high - low <= 1;
}

}  // namespace

bool PngDecoder::recognizes(const ImageBytes& image) const {
  return starts_as_png(image.data, image.size);
}

bool PngDecoder::read_size(const ImageBytes& prefix, Record& record) const {
  PngHeader header;
  if (!parse_png_header(prefix.data, prefix.size, header)) return false;
  record.file_width = header.width, record.file_height = header.height;
  return true;
}

void PngDecoder::parse(const ImageBytes& image, const ReadOptions& options, BatchMemory&,
                       Record& record) const {
  PngHeader header;
  if (!parse_png_header(image.data, image.size, header)) return;
  const PngChunks chunks = list_png_chunks(image.data, image.size, /*verifies_checksums=*/true);
  if (chunks.has_bad_checksum && options.must_be_complete) throw bad_checksum();
  check_pixels(header.width, header.height, kMaxSide, options.max_pixels);
  const bool is_clipped = options.clips_16_bit_gray && header.depth == 16 && header.channels() == 1;
  if (!chunks.is_regular || chunks.has_bad_checksum || is_clipped) return;
  if (chunks.may_have_orientation && options.wants_orientation()) return;
  record.file_width = header.width, record.file_height = header.height;
  record.route = Route::kCpu;
}

void PngDecoder::decode(Record& record, const ResampleTarget& target) const {
  PngHeader header;
  parse_png_header(record.data, record.size, header);
  const PngChunks chunks = list_png_chunks(record.data, record.size, /*verifies_checksums=*/false);
  const DecodedRegion decoded(header.depth == 16 ? record.whole() : record.region_for(target));
  const PngOutcome outcome = decode_png(header, chunks, decoded.region, decoded.pixels);
  if (outcome == PngOutcome::kDone && !(header.depth == 16 && may_be_blank(decoded))) {
    decoded.resample(record.decoding, target);
  } else if (outcome == PngOutcome::kBadChecksum && record.must_be_complete) {
    record.fail(bad_checksum());
  } else if (outcome == PngOutcome::kEndsEarly && record.must_be_complete) {
    record.mark_truncated();
  } else {
    record.route = Route::kPillow;
  }
}

}  // namespace rt
