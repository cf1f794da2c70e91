// Reads clips with NVIDIA's video engines. The index tells which frame each packet holds, so frames
// are taken in decoding order. Nothing waits for reordering, and only requested frames are copied.
#pragma once

#include <deque>
#include <exception>
#include <set>

#include "clip_reader.h"
#include "nvdec_decoder.h"

namespace rt {

class NvdecReader : public ClipReader {
 public:
  explicit NvdecReader(std::shared_ptr<const Nvdec> nvdec) : nvdec_(std::move(nvdec)) {}
  ~NvdecReader() override;

  // AV1 is left to FFmpeg's hardware decoding, because this class is untested with it.
  static bool reads(EngineCodec codec) { return codec != EngineCodec::kAv1; }

  void read(std::shared_ptr<const Video> video, const std::vector<int>& frames, Mode mode,
            const FrameCallback& on_frame) override;
  bool recover() override;

 private:
  // A picture that has been queued, and has yet to be checked or delivered.
  struct Pending {
    int surface, packet;
  };

  bool can_switch_to(const Video& video) const override;
  bool is_requested(int packet) const;
  void start_at(const KeyFrame& key);
  void send(av::Packet& packet);
  void parse(nv::Packet packet);
  void add_frame(int surface);
  void finish_oldest();
  void finish_all();

  // The parser calls these three.
  int on_sequence(nv::Sequence& sequence);
  int on_picture(nv::Picture& picture);
  int on_display(nv::Display& display);
  template <auto kMethod, class Argument>
  static int call(void* reader, Argument* argument);

  const std::shared_ptr<const Nvdec> nvdec_;
  std::map<Nvdec::Format, NvdecDecoder> decoders_;

  // The state of the current call to read().
  const std::vector<int>* requested_frames_ = nullptr;
  const FrameCallback* on_frame_ = nullptr;
  std::set<int> delivered_packets_;
  std::deque<Pending> pending_;
  std::exception_ptr callback_error_;

  // The state of the current run.
  NvHandle parser_ = {nullptr, nullptr};
  NvdecDecoder* decoder_ = nullptr;
  std::optional<AnnexBFilter> annex_b_;  // only for H.264 and HEVC
  std::map<int, int> packet_in_surface_;
  int frames_in_packet_ = 0;
};

}  // namespace rt
