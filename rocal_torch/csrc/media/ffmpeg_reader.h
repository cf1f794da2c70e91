// Reads clips with FFmpeg's decoders, in software or on a hardware device.
#pragma once

#include <deque>

#include "clip_reader.h"

namespace rt {

class FfmpegReader : public ClipReader {
 public:
  explicit FfmpegReader(const HardwareDevice* device = nullptr) : device_(device) {}

  void read(std::shared_ptr<const Video> video, const std::vector<int>& frames, Mode mode,
            const FrameCallback& on_frame) override;

 private:
  bool can_switch_to(const Video& video) const override;
  void open_decoder();
  void start_at(const KeyFrame& key);
  av::Owned<av::Frame> decode_up_to(int frame);
  bool decode_more();
  void send(av::Packet* packet);
  void check_run_for_damage();
  void record_damage(int packet);
  int frame_of(const av::Frame& frame) const;

  const HardwareDevice* device_;
  std::optional<Decoder> decoder_;
  av::Owned<av::Packet> key_packet_;

  // The state of the current call to read().
  const std::vector<int>* requested_frames_ = nullptr;
  Mode mode_ = kSingleClip;
  int last_needed_packet_ = 0;
  std::vector<int> delivered_;  // frames delivered since the last check for damage

  // The state of the current run. A packet is sent with the pts `pts_base_` + its number, so frames
  // left over from an earlier run can be recognized.
  i64 pts_base_ = 0;
  int last_decoded_ = 0, keyframe_resends_ = 0;
  bool is_draining_ = false;
  std::deque<av::Owned<av::Frame>> decoded_frames_;  // decoded, but not yet delivered
  std::vector<int> damaged_packets_;
};

}  // namespace rt
