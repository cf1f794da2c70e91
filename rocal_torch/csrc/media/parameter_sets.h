// Tracks a video stream's parameter sets (VPS, SPS and PPS) and extradata, which a decoder keeps
// even when it is flushed. Files that were concatenated without re-encoding change them midway, and
// a decoder that holds the wrong ones may produce wrong pixels without an error.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "../shared/prelude.h"

namespace rt {

// Returns whether an Annex B packet of H.264 or HEVC is marked as a non-reference picture.
bool is_non_reference(std::string_view packet, bool is_hevc);

class ParameterSets {
 public:
  struct PacketInfo {
    bool is_idr;         // whether the packet is an H.264 IDR picture
    bool is_seek_point;  // whether a decoder that has seen only the first packet can start here
  };

  ParameterSets(std::string_view codec, std::string_view extradata);

  // Must be called for each packet, in order.
  PacketInfo update(std::string_view packet, bool has_new_extradata);

  bool are_all_in_extradata = true;
  bool change_midway = false;
  // Whether new extradata arrives as packet side data. Whether the demuxer attaches it to a packet
  // then depends on how that packet was reached.
  bool arrive_as_side_data = false;

 private:
  std::string_view extradata_;
  bool is_h264_, is_hevc_, is_first_ = true;
  int length_bytes_ = 0;  // the size of a NAL unit's length prefix; 0 for Annex B start codes
  std::set<std::string, std::less<>> in_first_packet_;
  u64 changed_types_ = 0;
};

}  // namespace rt
