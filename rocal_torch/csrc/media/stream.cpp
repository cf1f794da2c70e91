#include "stream.h"

#include "../decode/record.h"
#include "last_packet.h"
#include "truncation.h"

namespace rt {
namespace {

using av::api;

// The demuxers that FFmpeg may use. Playlists and concat scripts are excluded because they would
// open other files or hosts, whatever their file extension.
constexpr const char* kContainers =
    "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,gif,ivf,yuv4mpegpipe,mxf,nut,rm,dv,"
    "mp3,aac,flac,wav,w64,aiff,caf,au,amr,ac3,eac3,wv,ape,nistsphere";

struct Options {
  av::Dictionary* entries = nullptr;
  ~Options() { api->av_dict_free(&entries); }
  void set(const char* key, const std::string& value) {
    api->av_dict_set(&entries, key, value.c_str(), 0);
  }
};

av::Owned<av::FormatContext> open_container(const std::string& path, std::optional<ByteRange> part,
                                            const char* flags = nullptr) {
  Options options;
  options.set("protocol_whitelist", part ? "subfile,file" : "file");
  options.set("format_whitelist", kContainers);
  if (flags) options.set("fflags", flags);
  if (part) {
    options.set("start", std::to_string(part->start));
    options.set("end", std::to_string(part->end));
  }
  av::FormatContext* opened = nullptr;
  const std::string url = (part ? "subfile:file:" : "file:") + path;
  check_ffmpeg(api->avformat_open_input(&opened, url.c_str(), nullptr, &options.entries), kDamaged,
               "is damaged, or of no known format");
  return av::own(opened);
}

// NUT's frame headers can be parsed only with tables from the start of the file, so FFmpeg reads
// them. A packet is truncated if reading it reaches the end of the file.
bool nut_is_truncated(FileBytes& file, const std::string& path) {
  // Most complete files end in an index, whose last bytes give its length.
  const i64 end = file.end_before_tags();
  if (file.has("NX", end - file.big_endian(end - 12, 8))) return false;
  const auto container = open_container(path, {}, "+noparse+nofillin");
  const auto packet = av::own(api->av_packet_alloc());
  for (; api->av_read_frame(&*container, &*packet) >= 0; api->av_packet_unref(&*packet)) {
    if (api->avio_feof(container->io)) return packet->position <= end;
  }
  return false;
}

// Returns a decoder that can use `device` for this stream, or null if there is none.
const av::Codec* hardware_codec(const Demuxer& demuxer, const HardwareDevice& device) {
  void* iterator = nullptr;
  while (const av::Codec* codec = api->av_codec_iterate(&iterator)) {
    if (codec->id != demuxer.stream().parameters->codec || !api->av_codec_is_decoder(codec))
      continue;
    for (int i = 0; const auto* config = api->avcodec_get_hw_config(codec, i); i++) {
      if (config->device_type == device.type && config->methods & config->kMethodHwDeviceCtx)
        return codec;
    }
  }
  return nullptr;
}

// Returns AVCodecContext::hw_device_ctx. It has no AVOption, but the field after it has one.
av::BufferRef*& hw_device_ctx_of(av::CodecContext* context) {
  const int next = api->av_opt_find(context, "hwaccel_flags", nullptr, 0, 0)->offset;
  return reinterpret_cast<av::BufferRef**>(reinterpret_cast<u8*>(context) + next)[-1];
}

}  // namespace

void check_ffmpeg(int status, ProblemCode code, const char* what) {
  if (status >= 0) return;
  char reason[128];
  api->av_strerror(status, reason, sizeof reason);
  throw Problem{code, std::string(what) + " (" + reason + ")"};
}

Demuxer::Demuxer(const std::string& path, av::MediaType type, std::optional<ByteRange> part)
    : file_size_(File(path.c_str()).size()), packet_(av::own(api->av_packet_alloc())) {
  if (!file_size_) throw Problem{kEmpty, "is empty"};
  container_ = open_container(path, part);
  av::FormatContext* opened = &*container_;
  // Probing decodes some frames, which would add much to the time per clip, so it is skipped for
  // containers that do not need it.
  if (!is_mp4_or_matroska() && !is_avi())
    check_ffmpeg(api->avformat_find_stream_info(opened, nullptr), kDamaged, "is damaged");

  for (unsigned i = 0; i < opened->stream_count; i++) {
    av::Stream* stream = opened->streams[i];
    if (!stream_ && stream->parameters->type == type &&
        !(stream->disposition & av::kAttachedPicture))
      stream_ = stream;
    else
      stream->discard = av::kDiscardAll;
  }
  if (!stream_)
    throw Problem{kUnsupported, type == av::kVideo ? "has no video stream" : "has no audio stream"};
}

void Demuxer::check_last_packet(const File& file, const std::string& path) const {
  FileBytes bytes(file);
  const bool is_truncated =
      format() == "nut" ? nut_is_truncated(bytes, path) : ends_within_packet(bytes, format());
  if (is_truncated) throw truncated_at(file.size());
}

av::Packet* Demuxer::next() {
  do {
    api->av_packet_unref(&*packet_);
    int status = api->av_read_frame(&*container_, &*packet_);
    // The MPEG-TS demuxer returns EAGAIN after it has skipped the padding at the end of a file.
    if (status == av::kTryAgain && api->avio_feof(container_->io))
      status = api->av_read_frame(&*container_, &*packet_);
    if (status == av::kEndOfFile) return nullptr;
    check_ffmpeg(status, kDamaged, "is truncated or damaged");
  } while (packet_->stream_index != stream_->index || !packet_->size);
  return &*packet_;
}

bool Demuxer::seek(i64 timestamp) {
  return api->av_seek_frame(&*container_, stream_->index, timestamp, av::kSeekBackward) >= 0;
}

bool Demuxer::has_format(std::string_view prefix) const {
  return format().substr(0, prefix.size()) == prefix;
}

HardwareDevice::HardwareDevice(const std::string& kind, const std::string& node, void* cuda_stream)
    : type(api->av_hwdevice_find_type_by_name(kind.c_str())) {
  if (!type) throw Problem{kUnsupported, "is not in this build of FFmpeg"};
  Options options;
  if (cuda_stream) options.set("current_ctx", "1");
  const char* name = node.empty() ? nullptr : node.c_str();
  check_ffmpeg(api->av_hwdevice_ctx_create(&context, type, name, options.entries, 0), kUnsupported,
               "cannot be opened");
  // On the default stream, each frame would wait for the training step.
  if (cuda_stream)
    reinterpret_cast<av::HwDeviceContext*>(context->data)->cuda_context_and_stream[1] = cuda_stream;
}

AnnexBFilter::AnnexBFilter(const Demuxer& demuxer) {
  const std::string name = std::string(demuxer.codec()) + "_mp4toannexb";
  av::Filter* filter = nullptr;
  check_ffmpeg(api->av_bsf_list_parse_str(name.c_str(), &filter), kUnsupported,
               "cannot be converted");
  filter_ = av::own(filter);
  check_ffmpeg(api->avcodec_parameters_copy(filter->input, demuxer.stream().parameters), kTooLarge,
               "is too large");
  check_ffmpeg(api->av_bsf_init(filter), kDamaged, "is damaged");
}

void AnnexBFilter::convert(av::Packet& packet) {
  check_ffmpeg(api->av_bsf_send_packet(&*filter_, &packet), kDamaged, "is damaged");
  check_ffmpeg(api->av_bsf_receive_packet(&*filter_, &packet), kDamaged, "is damaged");
}

Decoder::Decoder(const Demuxer& demuxer, const HardwareDevice* device) {
  const av::Stream& stream = demuxer.stream();
  const av::Codec* hardware = device ? hardware_codec(demuxer, *device) : nullptr;
  const av::Codec* codec =
      hardware ? hardware : api->avcodec_find_decoder(stream.parameters->codec);
  if (!codec)
    throw Problem{kUnsupported,
                  "has a codec that FFmpeg cannot decode: " + std::string(demuxer.codec())};
  context_ = av::own(api->avcodec_alloc_context3(codec));
  check_ffmpeg(api->avcodec_parameters_to_context(&*context_, stream.parameters), kDamaged,
               "is damaged");
  int width = 0, height = 0;
  api->av_opt_get_image_size(&*context_, "video_size", 0, &width, &height);
  check_pixels(width, height);
  if (hardware) hw_device_ctx_of(&*context_) = api->av_buffer_ref(device->context);

  Options options;
  options.set("threads", "1");
  options.set("max_pixels", std::to_string(kMaxPixels));
  options.set("pkt_timebase", std::to_string(stream.time_base.numerator) + "/" +
                                  std::to_string(stream.time_base.denominator));
  // Otherwise the decoder guesses the reordering depth, and drops a frame each time it is too low.
  if (demuxer.codec() == "h264") options.set("strict", "strict");
  // By default AMF sorts the timestamps, which would give frames the numbers of other packets.
  if (hardware) options.set("timestamp_mode", "presentation");
  check_ffmpeg(api->avcodec_open2(&*context_, codec, &options.entries), kUnsupported,
               "cannot be decoded");
}

av::Owned<av::Frame> Decoder::receive(int& status) {
  av::Owned<av::Frame> frame = av::own(api->av_frame_alloc());
  status = api->avcodec_receive_frame(&*context_, &*frame);
  return status ? nullptr : std::move(frame);
}

int Decoder::profile() const {
  i64 profile = 0;
  api->av_opt_get_int(&*context_, "profile", 0, &profile);
  return u8(profile);  // FFmpeg keeps H.264's constraint flags in the higher bits
}

void Decoder::verify_checksums() {
  api->av_opt_set_int(&*context_, "err_detect", av::kVerifyChecksums | av::kFailOnErrors, 0);
}

void Decoder::fail_on_errors() {
  api->av_opt_set_int(&*context_, "err_detect", av::kFailOnErrors, 0);
}

void Decoder::parse_only() { api->av_opt_set_int(&*context_, "skip_frame", av::kDiscardAll, 0); }

void Decoder::skip_non_reference(bool skip) {
  if (skip != is_skipping_)
    api->av_opt_set_int(&*context_, "skip_frame", skip ? av::kDiscardNonReference : 0, 0);
  is_skipping_ = skip;
}

}  // namespace rt
