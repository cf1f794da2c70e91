// A test and fuzz harness for the FLAC decoder, the parameter set tracker, the truncation checks,
// and COCO's RLE and polygon masks.

#include <cmath>
#include <cstring>
#include <numeric>

#include "../../rocal_torch/csrc/annotations/segmentation.h"
#include "../../rocal_torch/csrc/media/flac.h"
#include "../../rocal_torch/csrc/media/last_packet.h"
#include "../../rocal_torch/csrc/media/parameter_sets.h"
#include "../../rocal_torch/csrc/media/truncation.h"
#include "parser.h"

using namespace rt;

namespace {

constexpr i64 kLargestOutput = 1 << 20;  // samples or pixels; more would only be slower

u64 big_endian(const Bytes& file, size_t start, size_t count) {
  u64 value = 0;
  for (size_t at = start; at < start + count; at++)
    value = value << 8 | (at < file.size() ? file[at] : 0);
  return value;
}

// Takes the channel and frame counts from STREAMINFO, as libsndfile reports them.
bool decodes_flac(const Bytes& file) {
  ends_in_flac_frame(file.data(), file.size());
  const u64 info = big_endian(file, 18, 8);
  const int channels = (info >> 41 & 7) + 1;
  const i64 frames = info << 28 >> 28;
  if (!frames || frames * channels > kLargestOutput) return false;
  Bytes padded(file.size() + kFlacSlack);
  std::copy(file.begin(), file.end(), padded.begin());
  std::vector<i16> samples(channels * frames);
  return decode_flac(padded.data(), file.size(), channels, frames, samples.data());
}

// The input is the stream's extradata and then its packets, each with a two-byte length prefix. The
// prefix's top bit says whether the packet comes with new extradata.
bool can_start_anywhere(const std::string& codec, const Bytes& file) {
  std::vector<char> header;
  std::optional<ParameterSets> sets;
  bool all_are_seek_points = true;
  for (size_t at = 0, length; at + 2 <= file.size(); at += 2 + length) {
    length = std::min<size_t>(big_endian(file, at, 2) & 0x7FFF, file.size() - at - 2);
    std::vector<char> part(file.begin() + at + 2, file.begin() + at + 2 + length);
    if (sets) {
      is_non_reference({part.data(), length}, codec == "hevc");
      all_are_seek_points &= sets->update({part.data(), length}, file[at] >> 7).is_seek_point;
    } else {
      header = std::move(part);
      sets.emplace(codec, std::string_view(header.data(), length));
    }
  }
  expect(all_are_seek_points || sets->change_midway,
         "a change before a packet that is no seek point");
  return sets && all_are_seek_points;
}

bool is_complete(const Bytes& file) {
  try {
    i64 end = 0;
    for (const ByteRange& link : check_complete(File(path_to(file).c_str()))) {
      expect(end <= link.start && link.start < link.end, "links in order");
      end = link.end;
    }
    expect(end <= i64(file.size()), "links within the file");
    return true;
  } catch (const Problem&) {
    return false;
  }
}

// `format` is FFmpeg's name for one of the formats that have no signature.
bool ends_after_packet(const std::string& format, const Bytes& contents) {
  const File file(path_to(contents).c_str());
  FileBytes bytes(file);
  if (format == "mpegts") may_end_within_frame(bytes, 0x100);
  is_partial_audio_frame(format, contents.data(), int(contents.size()));
  return !ends_within_packet(bytes, format);
}

i64 count_mask_pixels(const std::vector<u32>& words, bool is_rle, int width, int height) {
  const i64 starts[] = {0, i64(words.size())}, objects[][3] = {{0, 1, is_rle}};
  const Segmentations segmentations = {words.data(), starts, objects};
  const Bitmap bitmap = bitmap_of(segmentations, 0, width, height);
  expect(32.0 * bitmap.bits.size() <= 3 * drawing_cost(segmentations, 0, width, height).pixels,
         "a bitmap of about the estimated size");
  const auto [across, down] = bitmap.bounds;
  expect(across.first >= 0 && across.first + across.count <= width && down.first >= 0 &&
             down.first + down.count <= height,
         "a mask within its image");
  i64 pixels = 0;
  for (const u32 word : bitmap.bits) pixels += __builtin_popcount(word);
  return pixels;
}

// The input of these two starts with the height in two bytes. They apply the same validation as
// datasets/_coco/segmentation.py.
bool rasterizes_rle(const Bytes& file, int height) {
  const auto runs =
      decode_rle_string({reinterpret_cast<const char*>(file.data()) + 2, file.size() - 2});
  if (!runs) return false;
  i64 total = 0, set = 0;
  for (size_t i = 0; i < runs->size(); i++) total += (*runs)[i], set += i % 2 * (*runs)[i];
  if (total > kLargestOutput) return false;
  const int width = divide_up(int(total), height);
  expect(count_mask_pixels({runs->begin(), runs->end()}, true, width, height) == set,
         "the RLE's area");
  return set;
}

bool rasterizes_polygon(const Bytes& file, int height) {
  std::vector<u32> words((file.size() - 2) / 8 * 2);
  if (words.empty()) return false;
  std::memcpy(words.data(), file.data() + 2, 4 * words.size());
  const auto is_near = [](u32 word) { return std::abs(bit_cast<float>(word)) <= 1e8f; };
  return std::all_of(words.begin(), words.end(), is_near) &&
         count_mask_pixels(words, false, between(1, 64), height);
}

bool accepts(const std::string& mode, const Bytes& file) {
  if (mode == "flac") return decodes_flac(file);
  if (mode == "container") return is_complete(file);
  if (has_word("mp3 aac ac3 mpeg mpegts", mode.c_str())) return ends_after_packet(mode, file);
  if (mode == "h264" || mode == "hevc") return can_start_anywhere(mode, file);
  const int height = int(big_endian(file, 0, 2));
  return file.size() > 2 && height &&
         (mode == "runs" ? rasterizes_rle : rasterizes_polygon)(file, height);
}

}  // namespace

std::string outcome_of(const std::string& mode, const Bytes& file) {
  return accepts(mode, file) ? "1" : "0";
}
