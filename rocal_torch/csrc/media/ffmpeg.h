// The part of FFmpeg's ABI that we use. The libraries are the ones that PyAV ships.
//
// Each struct is declared only up to the last field that we need, so only FFmpeg may allocate one.
// FFmpeg keeps these layouts stable within a major version, and _runtime/media_libraries.py lists
// the versions that match. tests/native/check_ffmpeg.cpp maps each name to FFmpeg's own and checks
// it against FFmpeg's headers.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "../shared/prelude.h"
#include "library.h"

namespace rt::av {

constexpr i64 kNoPts = INT64_MIN;
constexpr int kEndOfFile = -0x20464F45, kTryAgain = -11;
constexpr int kSeekBackward = 1, kDiscardNonReference = 8, kDiscardAll = 48;
constexpr int kNewExtradata = 1, kVerifyChecksums = 1, kFailOnErrors = 8;
constexpr int kAttachedPicture = 1 << 10, kIntraPicture = 1, kFullRange = 2, kDisplayMatrix = 6;
constexpr int kH264High10 = 110, kH264High444 = 244, kHevcMain10 = 2;
enum MediaType : int { kVideo, kAudio };

struct Rational {
  int numerator, denominator;
};

struct BufferRef {
  void* buffer;
  u8* data;
};

struct Packet {
  enum : int { kKey = 1, kCorrupt = 2, kDiscard = 4 };
  void* buffer;
  i64 pts, dts;
  u8* data;
  int size, stream_index, flags;
  void* side_data;
  int side_data_count;
  i64 duration, position;

  std::string_view bytes() const { return {reinterpret_cast<const char*>(data), size_t(size)}; }
};

struct Frame {
  enum : int { kCorrupt = 1, kInterlaced = 8 };
  u8* data[8];
  int linesize[8];
  u8** extended_data;
  int width, height, nb_samples, format, pict_type;
  Rational sample_aspect_ratio;
  i64 pts, packet_dts;
  Rational time_base;
  int quality;
  void* opaque;
  int repeat_pict, sample_rate;
  void *buffers[8], *extended_buffers;
  int extended_buffer_count;
  void* side_data;
  int side_data_count, flags, range, color_primaries, color_trc, color_space, chroma_location;
  i64 best_effort_timestamp;
  void* metadata;
  int decode_error_flags;
  void *hw_frames_ctx, *opaque_ref;
  size_t crop[4];
  void* private_ref;
  int channel_order, channels;

  bool is_damaged() const { return flags & kCorrupt || decode_error_flags; }
};

struct SideData {
  int type;
  const u8* data;
};

struct CodecParameters {
  int type, codec;
  u32 codec_tag;
  const u8* extradata;
  int extradata_size;

  std::string_view extradata_bytes() const {
    return {reinterpret_cast<const char*>(extradata), size_t(extradata_size)};
  }
};

// The context of a bitstream filter.
struct Filter {
  const void *av_class, *filter, *private_data;
  CodecParameters *input, *output;
};

struct Stream {
  const void* av_class;
  int index, id;
  const CodecParameters* parameters;
  void* private_data;
  Rational time_base;
  i64 start_time, duration, frame_count;
  int disposition, discard;
};

struct FormatContext {
  const void* av_class;
  const char* const* format_name;
  void *output_format, *private_data, *io;
  int flags;
  unsigned stream_count;
  Stream** streams;
};

struct Codec {
  const char *name, *long_name;
  int type, id;
};

struct CodecHwConfig {
  enum : int { kMethodHwDeviceCtx = 1 };
  int format, methods, device_type;
};

struct HwDeviceContext {
  const void* av_class;
  int type;
  void** cuda_context_and_stream;
};

struct Option {
  const char *name, *help;
  int offset;
};

struct PixelFormat {
  enum : u64 { kRgb = 1 << 5, kAlpha = 1 << 7, kPlanar = 1 << 4 };
  const char* name;
  u8 component_count, log2_chroma_w, log2_chroma_h;
  u64 flags;
  struct Component {
    int plane, step, offset, shift, depth;
  } components[4];
};

struct CodecContext;
struct Dictionary;
struct Scaler;

struct Functions : Library {
  using Library::Library;
  RT_IMPORT(avcodec_version, unsigned());
  RT_IMPORT(av_strerror, int(int, char*, size_t));
  RT_IMPORT(av_dict_set, int(Dictionary**, const char*, const char*, int));
  RT_IMPORT(av_dict_free, void(Dictionary**));
  RT_IMPORT(av_opt_set_int, int(void*, const char*, i64, int));
  RT_IMPORT(av_opt_get_int, int(void*, const char*, int, i64*));
  RT_IMPORT(av_opt_get_image_size, int(void*, const char*, int, int*, int*));
  RT_IMPORT(av_opt_find, const Option*(void*, const char*, const char*, int, int));

  RT_IMPORT(avformat_open_input, int(FormatContext**, const char*, void*, Dictionary**));
  RT_IMPORT(avformat_find_stream_info, int(FormatContext*, void*));
  RT_IMPORT(avformat_index_get_entries_count, int(const Stream*));
  // Returns an AVIndexEntry, whose first field is its position in the file.
  RT_IMPORT(avformat_index_get_entry, const i64*(const Stream*, int));
  RT_IMPORT(avformat_close_input, void(FormatContext**));
  RT_IMPORT(avio_feof, int(void*));
  RT_IMPORT(av_read_frame, int(FormatContext*, Packet*));
  RT_IMPORT(av_seek_frame, int(FormatContext*, int, i64, int));
  RT_IMPORT(av_packet_alloc, Packet*());
  RT_IMPORT(av_packet_clone, Packet*(const Packet*));
  RT_IMPORT(av_packet_get_side_data, const u8*(const Packet*, int, size_t*));
  RT_IMPORT(av_packet_unref, void(Packet*));
  RT_IMPORT(av_packet_free, void(Packet**));

  RT_IMPORT(avcodec_get_name, const char*(int));
  RT_IMPORT(avcodec_find_decoder, const Codec*(int));
  RT_IMPORT(av_codec_iterate, const Codec*(void**));
  RT_IMPORT(av_codec_is_decoder, int(const Codec*));
  RT_IMPORT(avcodec_alloc_context3, CodecContext*(const Codec*));
  RT_IMPORT(avcodec_parameters_to_context, int(CodecContext*, const CodecParameters*));
  RT_IMPORT(avcodec_open2, int(CodecContext*, const Codec*, Dictionary**));
  RT_IMPORT(avcodec_send_packet, int(CodecContext*, const Packet*));
  RT_IMPORT(avcodec_receive_frame, int(CodecContext*, Frame*));
  RT_IMPORT(avcodec_flush_buffers, void(CodecContext*));
  RT_IMPORT(avcodec_free_context, void(CodecContext**));
  RT_IMPORT(av_frame_alloc, Frame*());
  RT_IMPORT(av_frame_get_buffer, int(Frame*, int));
  RT_IMPORT(av_frame_get_side_data, const SideData*(const Frame*, int));
  RT_IMPORT(av_frame_free, void(Frame**));

  RT_IMPORT(avcodec_parameters_copy, int(CodecParameters*, const CodecParameters*));
  RT_IMPORT(av_bsf_list_parse_str, int(const char*, Filter**));
  RT_IMPORT(av_bsf_init, int(Filter*));
  RT_IMPORT(av_bsf_send_packet, int(Filter*, Packet*));
  RT_IMPORT(av_bsf_receive_packet, int(Filter*, Packet*));
  RT_IMPORT(av_bsf_free, void(Filter**));

  RT_IMPORT(avcodec_get_hw_config, const CodecHwConfig*(const Codec*, int));
  RT_IMPORT(av_hwdevice_find_type_by_name, int(const char*));
  RT_IMPORT(av_hwdevice_ctx_create, int(BufferRef**, int, const char*, Dictionary*, int));
  RT_IMPORT(av_hwframe_transfer_data, int(Frame*, const Frame*, int));
  RT_IMPORT(av_buffer_ref, BufferRef*(const BufferRef*));

  RT_IMPORT(av_pix_fmt_desc_get, const PixelFormat*(int));
  RT_IMPORT(av_get_pix_fmt, int(const char*));
  RT_IMPORT(sws_getContext, Scaler*(int, int, int, int, int, int, int, void*, void*, void*));
  RT_IMPORT(sws_scale, int(Scaler*, u8* const*, const int*, int, int, u8* const*, const int*));
  RT_IMPORT(sws_freeContext, void(Scaler*));
};

// Set once, before any media file is opened.
inline const Functions* api = nullptr;

struct Release {
  void operator()(FormatContext* container) const { api->avformat_close_input(&container); }
  void operator()(CodecContext* context) const { api->avcodec_free_context(&context); }
  void operator()(Packet* packet) const { api->av_packet_free(&packet); }
  void operator()(Frame* frame) const { api->av_frame_free(&frame); }
  void operator()(Filter* filter) const { api->av_bsf_free(&filter); }
  void operator()(Scaler* scaler) const { api->sws_freeContext(scaler); }
};

template <class T>
using Owned = std::unique_ptr<T, Release>;

// Takes ownership of an object that FFmpeg has allocated. Null means that the allocation failed.
template <class T>
Owned<T> own(T* allocated) {
  if (!allocated) throw std::bad_alloc();
  return Owned<T>(allocated);
}

}  // namespace rt::av
