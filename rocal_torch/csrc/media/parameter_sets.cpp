#include "parameter_sets.h"

#include <algorithm>

namespace rt {
namespace {

using namespace std::string_view_literals;

// The extradata is searched once per parameter set, so its size is capped. Sets beyond the cap
// count as new ones, which only makes seeking slower.
constexpr size_t kMaxExtradataSize = 8 << 10;

// Removes the first NAL unit from `rest` and returns it.
std::string_view next_nal_unit(std::string_view& rest, int length_bytes) {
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

int type_of(std::string_view unit, bool is_hevc) {
  return is_hevc ? unit[0] >> 1 & 63 : unit[0] & 31;
}

}  // namespace

bool is_non_reference(std::string_view packet, bool is_hevc) {
  while (!packet.empty()) {
    const std::string_view unit = next_nal_unit(packet, 0);
    if (unit.empty()) continue;
    const int type = type_of(unit, is_hevc);
    if (is_hevc && type < 32) return type < 16 && type % 2 == 0;
    if (!is_hevc && type >= 1 && type <= 5) return !(unit[0] >> 5 & 3);
  }
  return false;
}

ParameterSets::ParameterSets(std::string_view codec, std::string_view extradata)
    : extradata_(extradata.substr(0, kMaxExtradataSize)),
      is_h264_(codec == "h264"),
      is_hevc_(codec == "hevc") {
  const size_t at = is_h264_ ? 4 : 21;
  if (extradata_.size() > at && (extradata_[0] || extradata_[1] || u8(extradata_[2]) > 1))
    length_bytes_ = (extradata_[at] & 3) + 1;
}

ParameterSets::PacketInfo ParameterSets::update(std::string_view packet, bool has_new_extradata) {
  bool is_idr = false;
  u64 types_in_packet = 0;
  while ((is_h264_ || is_hevc_) && !packet.empty()) {
    const std::string_view unit = next_nal_unit(packet, length_bytes_);
    if (unit.empty()) continue;
    const int type = type_of(unit, is_hevc_);
    is_idr |= is_h264_ && type == 5;
    if (is_h264_ ? type != 7 && type != 8 : type < 32 || type > 34) continue;
    types_in_packet |= u64(1) << type;
    const bool is_in_extradata = extradata_.find(unit) != extradata_.npos;
    are_all_in_extradata &= is_in_extradata;
    if (is_first_) in_first_packet_.emplace(unit);
    // Parameter sets in the first packet may have replaced those in the extradata.
    if (in_first_packet_.empty() ? !is_in_extradata : !in_first_packet_.count(unit))
      changed_types_ |= u64(1) << type;
  }
  if (has_new_extradata) {
    are_all_in_extradata = false;
    arrive_as_side_data |= !is_first_;
    types_in_packet = ~u64(0), changed_types_ |= !is_first_;
  }
  is_first_ = false, change_midway = changed_types_;
  return {is_idr, !(changed_types_ & ~types_in_packet)};
}

}  // namespace rt
