// Builds a video's index. The packets' timestamps give the frame order where they are reliable.
// Otherwise the whole video is decoded once.

#include <algorithm>
#include <cstring>
#include <map>
#include <numeric>
#include <optional>

#include "../runtime/thread_pool.h"
#include "last_packet.h"
#include "parameter_sets.h"
#include "stream.h"
#include "truncation.h"
#include "video_index.h"

namespace rt {
namespace {

// This many frames are always decoded, to verify the order that the timestamps predict.
constexpr size_t kTrialFrames = 3;

struct PacketRecord {
  i64 pts, dts, duration, position;
  int size;
  bool is_key, is_hidden, is_seek_point;
};

struct DecodeResult {
  std::vector<int> order;  // packet numbers in output order, including hidden frames
  std::vector<bool> is_intra;
  std::optional<Picture> picture;
  int profile = 0;
  bool is_irregular = false;  // whether a frame is damaged, or differs in size or format
  // These two describe the last frame in storage order.
  bool ends_damaged = false;
  size_t last_hash = 0;
};

void stop_if(const volatile u8& stop) {
  if (stop) throw Cancelled();
}

// Returns the EXIF orientation that is closest to the frame's display matrix.
int orientation_of(const av::Frame& frame) {
  const av::SideData* side_data = av::api->av_frame_get_side_data(&frame, av::kDisplayMatrix);
  if (!side_data) return 1;
  int matrix[5];
  std::memcpy(matrix, side_data->data, sizeof matrix);
  const i64 xx = matrix[0], xy = matrix[1], yx = matrix[3], yy = matrix[4];
  if (std::abs(xx) >= std::abs(xy)) return xx >= 0 ? (yy >= 0 ? 1 : 4) : (yy >= 0 ? 2 : 3);
  return xy > 0 ? (yx > 0 ? 5 : 6) : (yx > 0 ? 8 : 7);
}

size_t hash_of_luma(const av::Frame& frame) {
  const int step = av::api->av_pix_fmt_desc_get(frame.format)->components[0].step;
  const size_t row_bytes = std::min(frame.width * step, std::abs(frame.linesize[0]));
  size_t hash = 0;
  for (i64 y = 0; y < frame.height; y++) {
    const auto* row = reinterpret_cast<const char*>(frame.data[0] + y * frame.linesize[0]);
    hash = 31 * hash + std::hash<std::string_view>()({row, row_bytes});
  }
  return hash;
}

int send_with_noise_after(Decoder& decoder, const av::Packet& packet) {
  constexpr int kNoise = 256, kPadding = 64;
  std::vector<u8> bytes(packet.data, packet.data + packet.size);
  for (int i = 0; i < kNoise; i++) bytes.push_back(u8(0xA5 + 73 * i) | 1);
  bytes.resize(bytes.size() + kPadding);
  const auto extended = av::own(av::api->av_packet_alloc());
  extended->data = bytes.data(), extended->size = packet.size + kNoise;
  extended->pts = packet.pts, extended->flags = packet.flags;
  return decoder.send(&*extended);
}

// Makes decode() examine a video's last packet, optionally with noise appended to it.
struct EndCheck {
  int last_packet = -1;
  bool adds_noise = false;
};

// Decodes up to `max_frames` frames. As in a player, a packet that fails yields no frame. The
// frames that depend on it fail later, when they are read.
DecodeResult decode(const std::string& path, size_t max_frames, const volatile u8& stop,
                    EndCheck end_check = {}) {
  Demuxer demuxer(path, av::kVideo);
  Decoder decoder(demuxer);
  DecodeResult decoded;
  for (int sent = 0, status; decoded.order.size() < max_frames; stop_if(stop)) {
    av::Packet* packet = demuxer.next();
    if (packet) packet->pts = sent++, packet->flags &= ~packet->kDiscard;
    const bool is_last = packet && packet->pts == end_check.last_packet;
    const int result = is_last && end_check.adds_noise ? send_with_noise_after(decoder, *packet)
                                                       : decoder.send(packet);
    decoded.ends_damaged |= is_last && result < 0;
    decoded.is_irregular |= result < 0;
    while (const auto frame = decoder.receive(status)) {
      if (frame->pts < 0 || frame->pts >= sent) continue;
      // An interlaced frame may have a packet for each field, and then has the first one's number.
      const int packets = frame->flags & frame->kInterlaced ? 2 : 1;
      if (end_check.last_packet >= 0 && frame->pts + packets > end_check.last_packet) {
        decoded.ends_damaged |= frame->decode_error_flags != 0;
        decoded.last_hash ^= hash_of_luma(*frame);
      }
      decoded.order.push_back(int(frame->pts));
      decoded.is_intra.push_back(frame->pict_type == av::kIntraPicture);
      if (!decoded.picture) {
        decoded.profile = decoder.profile();
        decoded.picture = {frame->width,          frame->height, frame->format,
                           frame->color_space,    frame->range,  frame->flags & frame->kInterlaced,
                           orientation_of(*frame)};
      }
      const Picture& first = *decoded.picture;
      decoded.is_irregular |= frame->is_damaged() || frame->format != first.format ||
                              frame->width != first.width || frame->height != first.height;
    }
    decoded.is_irregular |= status != av::kTryAgain && status != av::kEndOfFile;
    if (!packet) break;
  }
  if (!decoded.picture) throw Problem{kDamaged, "has no frame that can be decoded"};
  return decoded;
}

// Decodes an MPEG-TS or MPEG-PS file and checks that its last frame is complete. Such a file can
// end between two container packets but within a frame, and the H.264 and HEVC decoders may not
// report that. They do ignore whatever follows a complete frame, so the frame is truncated if
// appending bytes to it changes the picture.
DecodeResult decode_mpeg(const File& file, const std::string& path, const Demuxer& demuxer,
                         int last_packet, const volatile u8& stop) {
  DecodeResult decoded = decode(path, kMaxPackets, stop, {last_packet});
  FileBytes bytes(file);
  const bool may_be_truncated = demuxer.format() == "mpegts" &&
                                (demuxer.codec() == "h264" || demuxer.codec() == "hevc") &&
                                may_end_within_frame(bytes, demuxer.stream().id);
  if (decoded.ends_damaged ||
      (may_be_truncated &&
       decode(path, kMaxPackets, stop, {last_packet, true}).last_hash != decoded.last_hash)) {
    throw truncated_at(file.size());
  }
  return decoded;
}

// Returns the packet numbers sorted by pts. The result is empty if the timestamps are missing or
// ambiguous, or if they disagree with the trial decode.
std::vector<int> order_by_pts(const std::vector<PacketRecord>& packets, const DecodeResult& trial) {
  std::vector<int> order(packets.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(),
            [&](int a, int b) { return packets[a].pts < packets[b].pts; });
  const auto have_same_pts = [&](int a, int b) { return packets[a].pts == packets[b].pts; };
  if (packets[order[0]].pts == av::kNoPts || !packets[0].is_key ||
      std::adjacent_find(order.begin(), order.end(), have_same_pts) != order.end()) {
    return {};
  }
  for (size_t i = 0; i < trial.order.size(); i++) {
    if (i >= order.size() || trial.order[i] != order[i]) return {};
    if (packets[order[i]].is_key && !trial.is_intra[i]) return {};
  }
  return order;
}

// Fills in the index's frames and keyframes, given the packet numbers in presentation order.
void list_frames(VideoIndex& index, const std::vector<PacketRecord>& packets,
                 std::vector<int> order, bool lacks_pts) {
  std::vector<int> shown_before(packets.size(), -1);
  index.frame_of.assign(packets.size(), -1);
  i64 expected_time = 0;
  for (const int packet : order) {
    const PacketRecord& record = packets[packet];
    if (shown_before[packet] >= 0)
      throw Problem{kUnsupported,
                    "starts between keyframes, or has several frames in one packet. Re-encode it"};
    shown_before[packet] = int(index.packet_of.size());
    if (record.is_hidden) continue;
    index.frame_of[packet] = shown_before[packet];
    index.packet_of.push_back(packet);
    const i64 time = lacks_pts ? record.dts : record.pts;
    index.timestamps.push_back(time == av::kNoPts ? expected_time : time);
    expected_time = i64(u64(index.timestamps.back()) + record.duration);
  }
  if (lacks_pts) std::sort(index.timestamps.begin(), index.timestamps.end());
  if (index.packet_of.empty()) throw Problem{kEmpty, "has no visible frames"};

  int first_frame = 0;
  for (int i = 0; i < int(packets.size()); i++) {
    const PacketRecord& record = packets[i];
    if (i == 0 || (record.is_key && record.is_seek_point && shown_before[i] >= 0)) {
      first_frame = std::max(first_frame, i ? shown_before[i] : 0);
      const i64 time = record.pts == av::kNoPts || lacks_pts ? record.dts : record.pts;
      index.keys.push_back({i, first_frame, time, record.position, record.dts, record.size});
    }
    first_frame = std::max(first_frame, index.frame_of[i] + 1);
  }
}

// Some containers report one position for several packets. Keyframes that share both position and
// size cannot be told apart after a seek, so they are not used as seek points.
void drop_ambiguous_keyframes(std::vector<PacketRecord>& packets) {
  std::map<std::pair<i64, int>, int> counts;
  for (const PacketRecord& packet : packets) {
    if (packet.is_key) counts[{packet.position, packet.size}]++;
  }
  for (PacketRecord& packet : packets)
    packet.is_key = packet.is_key && counts[{packet.position, packet.size}] == 1;
}

// Returns a key that is equal for videos that can share a decoder, or 0 if this video cannot. That
// is so if the decoder learns encoder quirks from the first packet, as it does for 4:4:4 and
// lossless H.264.
u64 decoder_key(const Demuxer& demuxer, const DecodeResult& decoded) {
  const Picture& picture = *decoded.picture;
  const std::string_view codec = demuxer.codec();
  const bool is_modern = codec == "h264" || codec == "hevc" || codec == "vp9" || codec == "av1";
  const av::PixelFormat* format = av::api->av_pix_fmt_desc_get(picture.format);
  if (!is_modern || !demuxer.is_mp4_or_matroska() || !format->log2_chroma_h ||
      decoded.profile == av::kH264High444)
    return 0;
  const std::string size = std::to_string(picture.width) + "x" + std::to_string(picture.height);
  return 1 |
         std::hash<std::string>()((size + format->name).append(codec).append(demuxer.extradata()));
}

// FFmpeg's HEVC decoder keeps quiet about a damaged slice, and leaves old pixels in its place,
// unless it is told to fail on all errors. Those include harmless faults that some encoders put
// into the metadata of every keyframe, so a video whose first packet has one is exempt.
bool should_fail_on_errors(const Demuxer& demuxer, const av::Packet& first_packet) {
  if (demuxer.codec() != "hevc") return false;
  Decoder decoder(demuxer);
  decoder.fail_on_errors(), decoder.parse_only();
  return decoder.send(&first_packet) >= 0;
}

// Hardware gets only the common kind of video, on which it can be trusted to agree with software.
// For lossless H.264, which needs a higher profile, an H100 does not.
EngineCodec engine_codec(std::string_view codec, const DecodeResult& decoded, bool is_all_decoded,
                         const ParameterSets& sets) {
  const av::PixelFormat* format = av::api->av_pix_fmt_desc_get(decoded.picture->format);
  const bool is_420 = format->log2_chroma_w == 1 && format->log2_chroma_h == 1;
  if (!is_420 || decoded.is_irregular || !sets.are_all_in_extradata || sets.change_midway)
    return EngineCodec::kNone;
  if (codec == "h264" && decoded.profile <= av::kH264High10) return EngineCodec::kH264;
  if (codec == "hevc" && decoded.profile <= av::kHevcMain10) return EngineCodec::kHevc;
  if (codec == "av1") return EngineCodec::kAv1;
  if (codec == "vp8" && is_all_decoded) return EngineCodec::kVp8;
  if (codec == "vp9" && is_all_decoded) return EngineCodec::kVp9;
  return EngineCodec::kNone;
}

}  // namespace

VideoIndex VideoIndex::scan(const std::string& path, const volatile u8& stop) {
  const File file(path.c_str());
  check_complete(file);
  Demuxer demuxer(path, av::kVideo);
  demuxer.check_last_packet(file, path);
  const std::string_view codec = demuxer.codec(), extradata = demuxer.extradata();
  std::vector<PacketRecord> packets;
  ParameterSets sets(codec, extradata);
  bool has_idr_keys = codec == "h264", all_are_keys = true, ends_early = false;
  bool fails_on_errors = false;
  while (const av::Packet* packet = demuxer.next()) {
    stop_if(stop);
    if (packets.size() == kMaxPackets)
      throw Problem{kTooLarge,
                    "has more than " + std::to_string(kMaxPackets) + " frames. Split it"};
    if (packets.empty()) fails_on_errors = should_fail_on_errors(demuxer, *packet);
    const bool is_key = packet->flags & packet->kKey, is_hidden = packet->flags & packet->kDiscard;
    const auto [is_idr, is_seek_point] = sets.update(
        packet->bytes(), av::api->av_packet_get_side_data(packet, av::kNewExtradata, nullptr));
    packets.push_back({packet->pts, packet->dts, packet->duration, packet->position, packet->size,
                       is_key, is_hidden, is_seek_point});
    has_idr_keys &= !is_key || is_idr, all_are_keys &= is_key;
    ends_early = packet->flags & packet->kCorrupt;
  }
  const size_t index_entries = av::api->avformat_index_get_entries_count(&demuxer.stream());
  const auto reaches_end = [&] {
    const av::Stream& stream = demuxer.stream();
    const auto* last = av::api->avformat_index_get_entry(&stream, int(index_entries) - 1);
    return !last || *last < demuxer.file_size();
  };
  if (demuxer.is_mp4() && (ends_early || (packets.size() < index_entries && !reaches_end())))
    throw Problem{kTruncated, "is truncated after " + std::to_string(packets.size()) + " packets"};
  if (packets.empty()) throw Problem{kEmpty, "has no frames"};

  // Packets do not always match frames one to one: VP8 and VP9 have packets with hidden frames, and
  // older codecs have packets with no picture.
  const bool has_one_frame_per_packet =
      codec == "h264" ? has_idr_keys : codec == "hevc" || codec == "av1" || all_are_keys;
  DecodeResult decoded;
  std::vector<int> order;
  if (demuxer.is_mp4_or_matroska() && has_one_frame_per_packet)
    order = order_by_pts(packets, decoded = decode(path, kTrialFrames, stop));
  const bool is_ordered_by_pts = !order.empty();
  if (!demuxer.is_mp4()) drop_ambiguous_keyframes(packets);
  if (!is_ordered_by_pts) {
    decoded = demuxer.is_mpeg() ? decode_mpeg(file, path, demuxer, int(packets.size()) - 1, stop)
                                : decode(path, kMaxPackets, stop);
    order = decoded.order;
    for (size_t i = 0; i < order.size(); i++) {
      if (order[i] >= int(packets.size()))
        throw Problem{kChanged, "changed while it was being read"};
      packets[order[i]].is_key &= decoded.is_intra[i];
    }
  }

  VideoIndex index;
  list_frames(index, packets, order, demuxer.is_avi());
  for (KeyFrame& key : index.keys) key.position = sets.arrive_as_side_data ? -1 : key.position;
  // In HEVC, a frame marked as non-reference may still be referenced by a higher temporal layer.
  const bool has_one_layer = extradata.size() > 21 && (extradata[21] >> 3 & 7) == 1;
  index.header = {demuxer.file_size(),
                  sets.are_all_in_extradata ? decoder_key(demuxer, decoded) : 0,
                  *decoded.picture,
                  demuxer.stream().time_base,
                  int(packets.size()),
                  int(index.packet_of.size()),
                  is_ordered_by_pts && (has_idr_keys || (codec == "hevc" && has_one_layer)),
                  is_ordered_by_pts && has_idr_keys,
                  sets.change_midway,
                  fails_on_errors,
                  engine_codec(codec, decoded, !is_ordered_by_pts, sets)};
  return index;
}

}  // namespace rt
