// Wrappers for FFmpeg's demuxers and decoders. They throw Problem on failure.
#pragma once

#include <optional>
#include <string_view>

#include "ffmpeg.h"
#include "file_bytes.h"

namespace rt {

// Throws Problem if `status` is an FFmpeg error. `what` completes a sentence whose subject is the
// file, and FFmpeg's error text is appended to it.
void check_ffmpeg(int status, ProblemCode code, const char* what);

// Reads the packets of a file's first video stream or first audio stream.
class Demuxer {
 public:
  // If `part` is given, only those bytes are read, as if they were the whole file.
  Demuxer(const std::string& path, av::MediaType type, std::optional<ByteRange> part = {});

  // Throws Problem if the last packet is cut off, in a format that `check_complete` does not cover.
  void check_last_packet(const File& file, const std::string& path) const;

  // Returns the next packet, which is valid until the next call, or null at the end of the file.
  av::Packet* next();
  // Seeks to a keyframe at or before `timestamp`. Returns false on failure.
  bool seek(i64 timestamp);

  i64 file_size() const { return file_size_; }
  const av::Stream& stream() const { return *stream_; }
  std::string_view codec() const { return av::api->avcodec_get_name(stream_->parameters->codec); }
  std::string_view extradata() const { return stream_->parameters->extradata_bytes(); }
  std::string_view format() const { return *container_->format_name; }
  bool is_mp4() const { return has_format("mov,"); }
  bool is_avi() const { return has_format("avi"); }
  // True for MPEG-TS and MPEG-PS, whose packets may end anywhere within a frame.
  bool is_mpeg() const { return has_format("mpeg"); }
  // These containers store the codec parameters in their header, and one picture in each packet.
  bool is_mp4_or_matroska() const { return is_mp4() || has_format("matroska,"); }
  // MPEG-TS also marks packets as corrupt where files were concatenated. So its flag counts only
  // for HEVC, whose decoder, unlike the others, does not detect a real loss itself.
  bool has_lost_data(const av::Packet& packet) const {
    return packet.flags & packet.kCorrupt && (!has_format("mpegts") || codec() == "hevc");
  }

 private:
  bool has_format(std::string_view prefix) const;

  i64 file_size_;
  av::Owned<av::FormatContext> container_;
  av::Owned<av::Packet> packet_;
  av::Stream* stream_ = nullptr;
};

// A GPU's hardware video decoder, as an FFmpeg device context. It is never freed.
struct HardwareDevice {
  // An empty `node` lets FFmpeg choose the GPU. If `cuda_stream` is given, the device shares the
  // calling thread's CUDA context.
  HardwareDevice(const std::string& kind, const std::string& node, void* cuda_stream);

  int type;
  av::BufferRef* context = nullptr;
};

// Converts the packets of H.264 or HEVC to Annex B, in which NAL units begin with start codes.
class AnnexBFilter {
 public:
  explicit AnnexBFilter(const Demuxer& demuxer);

  std::string_view parameter_sets() const { return filter_->output->extradata_bytes(); }
  void convert(av::Packet& packet);

 private:
  av::Owned<av::Filter> filter_;
};

class Decoder {
 public:
  // FFmpeg falls back to software for a stream that the device does not support.
  explicit Decoder(const Demuxer& demuxer, const HardwareDevice* device = nullptr);

  // A null packet starts draining the buffered frames. Returns FFmpeg's status.
  int send(const av::Packet* packet) { return av::api->avcodec_send_packet(&*context_, packet); }
  // Returns the next frame, or null if `status` is set to an FFmpeg error.
  av::Owned<av::Frame> receive(int& status);
  void flush() { av::api->avcodec_flush_buffers(&*context_); }
  // Returns the profile_idc of H.264 or HEVC, once a frame has been decoded.
  int profile() const;
  void verify_checksums();
  void fail_on_errors();
  void parse_only();
  void skip_non_reference(bool skip);

 private:
  av::Owned<av::CodecContext> context_;
  bool is_skipping_ = false;
};

}  // namespace rt
