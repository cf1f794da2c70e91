#include "parameter_sets.h"

#include <algorithm>

namespace rt {
namespace {

using namespace std::string_view_literals;

// It is searched for each unit. Sets beyond this count as new ones, which only makes seeks slower.
constexpr size_t kLongestHeader = 8 << 10;

// Takes the first unit off `rest`.
std::string_view next_unit(std::string_view& rest, int length_bytes) {
  constexpr std::string_view kStartCode = "\0\0\1"sv;
  size_t start = length_bytes, length = 0;
  if (length_bytes) {
    for (const char byte : rest.substr(0, start)) length = length << 8 | u8(byte);
  } else {
    start = std::min(rest.find(kStartCode), rest.size()) + kStartCode.size();
    length = std::min(rest.find(kStartCode, start), rest.size() + kStartCode.size()) - start;
  }
  rest.remove_prefix(std::min(start, rest.size()));
  const std::string_view unit = rest.substr(0, length);
  rest.remove_prefix(unit.size());
  return unit.substr(0, unit.find_last_not_of('\0') + 1);
}

}  // namespace

ParameterSets::ParameterSets(std::string_view codec, std::string_view header)
    : header_(header.substr(0, kLongestHeader)),
      is_h264_(codec == "h264"),
      is_hevc_(codec == "hevc") {
  const size_t at = is_h264_ ? 4 : 21;
  if (header_.size() > at && (header_[0] || header_[1] || u8(header_[2]) > 1))
    length_bytes_ = (header_[at] & 3) + 1;
}

ParameterSets::Verdict ParameterSets::follow(std::string_view packet, bool brings_new_header) {
  bool is_idr = false;
  u64 own_types = 0;
  while ((is_h264_ || is_hevc_) && !packet.empty()) {
    const std::string_view unit = next_unit(packet, length_bytes_);
    if (unit.empty()) continue;
    const int type = is_h264_ ? unit[0] & 31 : unit[0] >> 1 & 63;
    is_idr |= is_h264_ && type == 5;
    if (is_h264_ ? type != 7 && type != 8 : type < 32 || type > 34) continue;
    own_types |= u64(1) << type;
    const bool is_in_header = header_.find(unit) != header_.npos;
    are_all_in_header &= is_in_header;
    if (is_first_) in_first_packet_.emplace(unit);
    // What the first packet brings may have replaced the header's.
    if (in_first_packet_.empty() ? !is_in_header : !in_first_packet_.count(unit))
      changed_types_ |= u64(1) << type;
  }
  if (brings_new_header) {
    are_all_in_header = false;
    come_beside_packets |= !is_first_;
    own_types = ~u64(0), changed_types_ |= !is_first_;
  }
  is_first_ = false, change_midway = changed_types_;
  return {is_idr, !(changed_types_ & ~own_types)};
}

}  // namespace rt
