#include "clip_reader.h"

#include <utility>

namespace rt {

i64 ClipReader::reuse_score(const Video& video, int frame) const {
  if (video.path == video_->path) return can_continue_to(frame) ? 3 + next_packet_ : 2;
  return can_switch_to(video);
}

void ClipReader::open(std::shared_ptr<const Video> video) {
  const bool is_open = demuxer_ && video->path == video_->path;
  video_ = std::move(video);
  if (!is_open) reopen();
}

void ClipReader::reopen() {
  demuxer_.emplace(video_->path, av::kVideo);
  is_demuxer_at_start_ = true, can_continue_ = false;
  if (demuxer_->file_size() != video_->index.header.file_size)
    throw Problem{kChanged, "has changed since the dataset was built"};
}

// Returns whether continuing the current run reaches `frame` without a seek.
bool ClipReader::can_continue_to(int frame) const {
  return can_continue_ && frame > last_delivered_ && frame < video_->index.header.frame_count &&
         video_->index.key_for(frame).packet <= next_packet_;
}

// Containers seek by different
// timestamps, and some do so inexactly, so this scans for the exact packet after seeking. It tries
// the previous keyframe next, and finally counts packets from the start of the file.
av::Packet* ClipReader::seek(const KeyFrame& key) {
  first_frame_ = key.first_frame, next_packet_ = key.packet, can_continue_ = true;
  const bool was_at_start = std::exchange(is_demuxer_at_start_, false);
  const KeyFrame* first = video_->index.keys.data();
  for (const KeyFrame* from = &key; from >= first && from >= &key - 1; from--) {
    if ((was_at_start && !key.packet) || key.position < 0 || from->seek_time == av::kNoPts) break;
    if (!demuxer_->seek(from->seek_time)) continue;
    // An MP4 edit list can play the same packet twice, so its position alone is ambiguous.
    const bool by_dts = demuxer_->is_mp4();
    while (av::Packet* packet = demuxer_->next()) {
      if (packet->position == key.position && (!by_dts || packet->dts == key.dts) &&
          packet->size == key.size && packet->flags & packet->kKey) {
        return packet;
      }
      if (by_dts ? packet->dts > key.dts : packet->position > key.position) break;
    }
  }
  if (!was_at_start || key.packet) demuxer_.emplace(video_->path, av::kVideo);
  for (int number = 0; av::Packet* packet = demuxer_->next(); number++) {
    if (number == key.packet) return packet;
  }
  throw damage_at(key.first_frame);
}

int ClipReader::count_packet() {
  if (next_packet_ >= video_->index.header.packet_count)
    throw Problem{kChanged, "has changed since the dataset was built"};
  return next_packet_++;
}

// Returns whether a packet is a leading frame of an open GOP. Those lack their references after a
// seek, and no requested frame depends on them.
bool ClipReader::is_leading(int packet) const {
  const int frame = video_->index.frame_of.at(packet);
  return frame < first_frame_ && (frame >= 0 || packet <= video_->index.packet_of[first_frame_]);
}

Problem ClipReader::damage_at(int frame) {
  return {kDamaged, "is damaged at frame " + std::to_string(frame)};
}

}  // namespace rt
