#include "video_index.h"

#include <algorithm>
#include <cstring>

namespace rt {
namespace {

// Calls `code` on each number that follows the header. They are differences, and so mostly small.
template <class Index, class Code>
void each_number(Index& index, Code code) {
  KeyFrame before = {};
  for (auto& key : index.keys) {
    code(key.packet, before.packet), code(key.first_frame, key.packet);
    code(key.seek_time, before.seek_time), code(key.position, before.position);
    code(key.dts, key.seek_time), code(key.size, 0);
    before = key;
  }
  u64 time = 0, step = 0;
  for (size_t i = 0; i < index.packet_of.size(); i++) {
    code(index.packet_of[i], i ? index.packet_of[i - 1] : 0);
    code(index.timestamps[i], time + step);
    step = index.timestamps[i] - time, time += step;
  }
}

}  // namespace

const KeyFrame& VideoIndex::key_for(int frame) const {
  const auto is_later = [](int frame, const KeyFrame& key) { return frame < key.first_frame; };
  return std::upper_bound(keys.begin() + 1, keys.end(), frame, is_later)[-1];
}

std::string VideoIndex::packed() const {
  std::string bytes(reinterpret_cast<const char*>(&header), sizeof header);
  const auto write = [&](u64 value, u64 expected) {
    const u64 difference = value - expected;
    u64 rest = difference << 1 ^ -(difference >> 63);
    for (; rest >= 128; rest >>= 7) bytes += char(rest | 128);
    bytes += char(rest);
  };
  write(keys.size(), 0);
  each_number(*this, write);
  return bytes;
}

VideoIndex VideoIndex::unpacked(std::string_view bytes) {
  VideoIndex index;
  size_t at = bytes.copy(reinterpret_cast<char*>(&index.header), sizeof header);
  const auto read = [&](auto& value, u64 expected) {
    u64 folded = 0;
    for (int shift = 0, byte = 128; byte & 128; shift += 7)
      byte = u8(bytes.at(at++)), folded |= u64(byte & 127) << shift;
    value = expected + (folded >> 1 ^ -(folded & 1));
  };
  size_t key_count;
  read(key_count, 0);
  index.keys.resize(key_count);
  index.packet_of.resize(index.header.frame_count);
  index.timestamps.resize(index.header.frame_count);
  each_number(index, read);
  index.frame_of.resize(index.header.packet_count, -1);
  for (int i = 0; i < index.header.frame_count; i++) index.frame_of.at(index.packet_of[i]) = i;
  return index;
}

}  // namespace rt
