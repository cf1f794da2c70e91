// The index of a video: which packet each frame comes from, and where decoding can start.
//
// Packets are numbered in storage order, and frames in presentation order. The decoder gets each
// packet's number in place of its pts, so a decoded frame identifies its packet in any container.
#pragma once

#include <string>
#include <vector>

#include "../decode/orientation.h"
#include "ffmpeg.h"

namespace rt {

constexpr int kVideoIndexVersion = 5;
constexpr int kMaxPackets = 1 << 24;

// The codecs whose standards require bit-exact decoding, so that hardware gives the same pixels.
enum class EngineCodec : int { kNone, kH264, kHevc, kVp8, kVp9, kAv1 };

struct KeyFrame {
  int packet;
  int first_frame;  // frames from this one on depend on no earlier packet
  i64 seek_time;    // the timestamp to pass to av_seek_frame
  // These identify the packet after a seek. If `position` is -1, it is found by counting packets.
  i64 position, dts;
  int size;
};

// The format of a video's frames, taken from the first one.
struct Picture {
  int width, height;  // as stored, before rotation
  int format, color_space, range;
  int is_interlaced;
  int orientation;  // an EXIF orientation, from 1 to 8

  int display_width() const { return Orientation(orientation).transposed() ? height : width; }
  int display_height() const { return Orientation(orientation).transposed() ? width : height; }
};

struct VideoIndex {
  struct Header {
    i64 file_size;
    u64 decoder_key;  // videos with equal keys can share a decoder; 0 means no sharing
    Picture picture;
    av::Rational time_base;
    int packet_count, frame_count;
    int can_skip_non_reference;  // whether frames marked as non-reference can safely be skipped
    int has_idr_keys;            // whether it is H.264 and every keyframe is an IDR picture
    int changes_parameter_sets;  // if so, each seek needs a new decoder
    int fails_on_errors;         // whether the decoder is told not to ignore errors
    EngineCodec engine_codec;    // kNone if the video must be decoded in software
  } header;
  static_assert(std::has_unique_object_representations_v<Header>, "it is stored as plain bytes");

  std::vector<KeyFrame> keys;
  std::vector<int> packet_of;   // for each frame
  std::vector<int> frame_of;    // for each packet; -1 if it is not shown
  std::vector<i64> timestamps;  // for each frame

  // Returns the last keyframe from which `frame` can be decoded.
  const KeyFrame& key_for(int frame) const;
  double seconds(int frame) const {
    return double(timestamps.at(frame)) * header.time_base.numerator / header.time_base.denominator;
  }

  // Builds a file's index. Throws Problem if the file is bad, and Cancelled once `stop` is set.
  static VideoIndex scan(const std::string& path, const volatile u8& stop);

  // Serializes the index, in about two bytes per frame.
  std::string packed() const;
  static VideoIndex unpacked(std::string_view bytes);
};

}  // namespace rt
