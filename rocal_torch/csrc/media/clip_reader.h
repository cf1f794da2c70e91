// Decodes selected frames of a video. Seeking is exact: each frame has the same pixels as when the
// video is decoded from the start.
#pragma once

#include <functional>
#include <optional>

#include "stream.h"
#include "video_index.h"

namespace rt {

struct Video {
  std::string path;
  VideoIndex index;
};

// A demuxer and a decoder that stay open between clips, and can move on to another video. This
// class finds the packets, and a subclass decodes them. The packets that it has sent to the decoder
// since the last seek are called a run.
class ClipReader {
 public:
  enum Mode {
    kSingleClip,  // does no work for frames after the last requested one
    kSequential,  // stays ready to continue with the following frames
    kRecovery,    // starts one keyframe early, and skips no frames
  };
  using FrameCallback = std::function<void(int number, const av::Frame& frame)>;

  virtual ~ClipReader() = default;

  // Calls `on_frame` once for each of `frames`, which must be in ascending order. The calls may be
  // in any order. It may throw Problem, even after some frames have been delivered. The reader must
  // then be discarded, unless recover() returns true.
  virtual void read(std::shared_ptr<const Video> video, const std::vector<int>& frames, Mode mode,
                    const FrameCallback& on_frame) = 0;

  virtual bool recover() { return false; }

  // Rates this reader for decoding `frame`: the less work it needs to get there, the higher the
  // score. Returns 0 if the reader cannot be reused for this video.
  i64 reuse_score(const Video& video, int frame) const;

  void close_file() { demuxer_.reset(), can_continue_ = false; }

 protected:
  // Returns whether the decoder also suits `video`, which is not the current one.
  virtual bool can_switch_to(const Video& video) const = 0;

  void open(std::shared_ptr<const Video> video);
  void reopen();
  bool can_continue_to(int frame) const;
  // Starts a new run, and returns the keyframe's packet.
  av::Packet* seek(const KeyFrame& key);
  // Returns the number of the packet that the demuxer has just returned.
  int count_packet();
  bool is_leading(int packet) const;
  static Problem damage_at(int frame);

  std::shared_ptr<const Video> video_;
  std::optional<Demuxer> demuxer_;
  bool is_demuxer_at_start_ = true;

  // The state of the current run.
  int first_frame_ = 0, next_packet_ = 0, last_delivered_ = 0;
  bool can_continue_ = false;
};

}  // namespace rt
