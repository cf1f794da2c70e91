// Decodes chosen frames of a video, each exactly as reading from the start would give it.
#pragma once

#include <deque>
#include <functional>
#include <list>
#include <mutex>
#include <optional>

#include "stream.h"
#include "video_index.h"

namespace rt {

struct Video {
  std::string path;
  VideoIndex index;
};

class ClipReader {
 public:
  enum Manner {
    kOnce,     // spends no work on the frames after the last
    kStaying,  // stays ready for those
    kCareful,  // starts one key frame early, and skips nothing
  };
  using Take = std::function<void(int number, const av::Frame& frame)>;

  explicit ClipReader(const VideoEngine* engine = nullptr) : engine_(engine) {}

  // `frames` ascend. Throws Problem, perhaps after some frames have been taken; then drop the
  // reader.
  void read(std::shared_ptr<const Video> video, const std::vector<int>& frames, Manner manner,
            const Take& take);

  // Higher if less work is left before `frame`; 0 if the reader is of no use for it.
  i64 aptness(const Video& video, int frame, const VideoEngine* engine) const;

  bool has_engine() const { return engine_; }
  void close_file() { demuxer_.reset(), can_go_on_ = false; }

 private:
  void open(std::shared_ptr<const Video> video);
  void open_decoder();
  bool leads_to(int frame) const;
  void start_at(const KeyFrame& key);
  av::Packet* find(const KeyFrame& key);
  av::Owned<av::Frame> decode_up_to(int frame);
  bool decode_more();
  void send(av::Packet* packet);
  void finish_run();
  void note_damage(int packet);
  int frame_of(const av::Frame& frame) const;

  const VideoEngine* engine_;
  std::shared_ptr<const Video> video_;
  std::optional<Demuxer> demuxer_;
  std::optional<Decoder> decoder_;
  av::Owned<av::Packet> key_packet_;
  bool is_fresh_ = true;  // whether the demuxer is at the start

  // Of the present call.
  const std::vector<int>* wanted_ = nullptr;
  Manner manner_ = kOnce;
  int last_needed_packet_ = 0;
  std::vector<int> taken_;  // since the last look for damage

  // Of the run of packets since the last seek. Their tags tell its frames from an earlier run's.
  i64 first_tag_ = 0;
  int first_frame_ = 0, next_packet_ = 0, last_taken_ = 0, newest_ = 0, pushes_ = 0;
  bool can_go_on_ = false, is_draining_ = false;
  std::deque<av::Owned<av::Frame>> ahead_;
  std::vector<int> damaged_;  // packets
};

// Readers between two clips, with their files and decoders open.
class IdleReaders {
 public:
  std::unique_ptr<ClipReader> take(const Video& video, int frame, const VideoEngine* engine);
  void keep(std::unique_ptr<ClipReader> reader, size_t most);
  // Keeps only the hardware decoders, which take a good part of a second each to build.
  void close_files();

 private:
  std::mutex mutex_;
  std::list<std::unique_ptr<ClipReader>> readers_;  // the oldest first
};

}  // namespace rt
