#include "ffmpeg_reader.h"

#include <algorithm>
#include <utility>

namespace rt {
namespace {

constexpr int kMaxDecoderDelay = 17;  // the most frames that an H.264 decoder can buffer

}  // namespace

void FfmpegReader::read(std::shared_ptr<const Video> video, const std::vector<int>& frames,
                        Mode mode, const FrameCallback& on_frame) {
  open(std::move(video));
  if (!decoder_) open_decoder();
  const VideoIndex& index = video_->index;
  requested_frames_ = &frames, mode_ = mode, last_needed_packet_ = 0;
  for (const int frame : frames)
    last_needed_packet_ = std::max(last_needed_packet_, index.packet_of[frame]);
  for (const int frame : frames) {
    const bool is_in_current_run =
        frame != frames[0] && index.key_for(frame).packet <= next_packet_;
    if (!is_in_current_run && !can_continue_to(frame)) {
      check_run_for_damage();
      const KeyFrame* key = &index.key_for(frame);
      start_at(mode == kRecovery && key->packet ? key[-1] : *key);
    }
    on_frame(frame, *decode_up_to(frame));
    delivered_.push_back(last_delivered_ = frame);
  }
  check_run_for_damage();
  can_continue_ &= mode == kSequential;
}

bool FfmpegReader::can_switch_to(const Video& video) const {
  const VideoIndex::Header &next = video.index.header, &current = video_->index.header;
  return next.decoder_key && next.decoder_key == current.decoder_key &&
         next.fails_on_errors == current.fails_on_errors;
}

// The demuxer must be at the start of the file.
void FfmpegReader::open_decoder() {
  decoder_.emplace(*demuxer_, device_);
  if (video_->index.header.fails_on_errors) decoder_->fail_on_errors();
  if (!video_->index.header.decoder_key) {
    // The first packet may carry parameters that the decoder needs for all later packets.
    av::Packet* first = demuxer_->next();
    if (first) first->pts = av::kNoPts, decoder_->send(first);
    is_demuxer_at_start_ = false, is_draining_ = true;
  }
}

// Seeks to a keyframe and starts a new run.
void FfmpegReader::start_at(const KeyFrame& key) {
  if (video_->index.header.changes_parameter_sets && pts_base_) {
    reopen();
    open_decoder();
  }
  // Flush only when necessary: it makes FFmpeg recreate a hardware H.264 decoder, which takes as
  // long as decoding many clips.
  if (is_draining_ || !video_->index.header.has_idr_keys) decoder_->flush();
  av::Packet* packet = seek(key);
  key_packet_ = av::own(av::api->av_packet_clone(packet));
  decoded_frames_.clear(), damaged_packets_.clear();
  pts_base_ += kMaxPackets;
  last_decoded_ = -1, keyframe_resends_ = 0, is_draining_ = false;
  send(packet);
}

av::Owned<av::Frame> FfmpegReader::decode_up_to(int wanted) {
  while (!decoded_frames_.empty() || decode_more()) {
    av::Owned<av::Frame> frame = std::move(decoded_frames_.front());
    decoded_frames_.pop_front();
    if (frame_of(*frame) == wanted) return frame;
    if (frame_of(*frame) > wanted) break;
  }
  throw damage_at(wanted);
}

// Decodes one more frame into `decoded_frames_`. Returns false if no frame is left.
bool FfmpegReader::decode_more() {
  for (int status;;) {
    if (av::Owned<av::Frame> frame = decoder_->receive(status)) {
      if (frame->pts < pts_base_) continue;
      if (device_ && !frame->hw_frames_ctx)
        throw Problem{kUnsupported, "has a format that the video engine does not support"};
      if (frame->is_damaged()) record_damage(int(frame->pts - pts_base_));
      last_decoded_ = std::max(last_decoded_, frame_of(*frame));
      decoded_frames_.push_back(std::move(frame));
      return true;
    }
    if (is_draining_) return false;
    if (status != av::kTryAgain) record_damage(next_packet_ - 1);
    const bool resends_keyframe = device_ && video_->index.header.has_idr_keys;
    const bool has_enough =
        mode_ != kSequential && !resends_keyframe && next_packet_ > last_needed_packet_;
    if (av::Packet* packet = has_enough || keyframe_resends_ ? nullptr : demuxer_->next()) {
      send(packet);
    } else if (resends_keyframe && keyframe_resends_++ < kMaxDecoderDelay) {
      // Draining would require a flush afterward. Instead, resend the keyframe until it has pushed
      // the buffered frames out of the decoder.
      key_packet_->pts = av::kNoPts, can_continue_ = false;
      decoder_->skip_non_reference(false);
      decoder_->send(&*key_packet_);
    } else {
      decoder_->send(nullptr);
      is_draining_ = true, can_continue_ = false;
    }
  }
}

void FfmpegReader::send(av::Packet* packet) {
  const VideoIndex& index = video_->index;
  const int number = count_packet();
  const int frame = index.frame_of[number];
  const bool is_needed =
      std::binary_search(requested_frames_->begin(), requested_frames_->end(), frame) ||
      (mode_ == kSequential && frame > requested_frames_->back());
  decoder_->skip_non_reference(index.header.can_skip_non_reference && mode_ != kRecovery &&
                               !is_needed);
  packet->pts = pts_base_ + number, packet->flags &= ~packet->kDiscard;
  if (decoder_->send(packet) < 0 || demuxer_->has_lost_data(*packet)) record_damage(number);
}

// Throws if a delivered frame may depend on a damaged packet. A B-frame is output before some of
// its references, and damage to those is reported only when they are output, so this first decodes
// that far.
void FfmpegReader::check_run_for_damage() {
  const VideoIndex& index = video_->index;
  const std::vector<int> delivered = std::exchange(delivered_, {});
  if (delivered.empty()) return;
  int last_reference = 0;
  for (int packet = index.key_for(delivered.back()).packet; packet < next_packet_; packet++) {
    if (packet <= last_needed_packet_)
      last_reference = std::max(last_reference, index.frame_of[packet]);
  }
  // Hardware decoders report no damage, and have few spare frame buffers.
  while (!device_ && last_decoded_ < last_reference && decode_more()) continue;
  for (const int frame : delivered) {
    for (const int packet : damaged_packets_) {
      if (packet >= index.key_for(frame).packet && packet <= index.packet_of[frame])
        throw damage_at(frame);
    }
  }
}

void FfmpegReader::record_damage(int packet) {
  if (!is_leading(packet)) damaged_packets_.push_back(packet);
}

int FfmpegReader::frame_of(const av::Frame& frame) const {
  return video_->index.frame_of.at(frame.pts - pts_base_);
}

}  // namespace rt
