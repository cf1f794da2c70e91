// Follows the settings of a stream, which a decoder keeps through any flush. Files that were joined
// without re-encoding change them midway, and a decoder with the wrong ones may not notice.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "../shared/prelude.h"

namespace rt {

class ParameterSets {
 public:
  struct Verdict {
    bool is_idr;    // of H.264
    bool can_lead;  // whether a decoder that has seen only the first packet can start here
  };

  ParameterSets(std::string_view codec, std::string_view header);

  // To be called for each packet, in order.
  Verdict follow(std::string_view packet, bool brings_new_header);

  bool are_all_in_header = true;
  bool change_midway = false;
  bool come_beside_packets = false;  // then whether a packet has them depends on the way to it

 private:
  std::string_view header_;
  bool is_h264_, is_hevc_, is_first_ = true;
  int length_bytes_ = 0;  // before each unit; 0 where start codes part them
  std::set<std::string, std::less<>> in_first_packet_;
  u64 changed_types_ = 0;
};

}  // namespace rt
