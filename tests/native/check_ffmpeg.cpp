// Compiles only if media/ffmpeg.h agrees with FFmpeg's own headers. The test appends a
// SAME_FUNCTION for each function that is imported.

#include "../../rocal_torch/csrc/media/ffmpeg.h"
#include "check_abi.h"

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavcodec/bsf.h>
#include <libavformat/avformat.h>
#include <libavutil/opt.h>
#include <libavutil/pixdesc.h>
#include <libswscale/swscale.h>
}

using namespace rt::av;

#define SAME_FUNCTION(name) static_assert(have_same_abi(decltype(Functions::name)(), name))

SAME(Rational, AVRational, denominator, den);
SAME(BufferRef, AVBufferRef, data, data);

SAME(Packet, AVPacket, pts, pts);
SAME(Packet, AVPacket, dts, dts);
SAME(Packet, AVPacket, data, data);
SAME(Packet, AVPacket, size, size);
SAME(Packet, AVPacket, stream_index, stream_index);
SAME(Packet, AVPacket, flags, flags);
SAME(Packet, AVPacket, duration, duration);
SAME(Packet, AVPacket, position, pos);

SAME(Frame, AVFrame, data, data);
SAME(Frame, AVFrame, linesize, linesize);
SAME(Frame, AVFrame, extended_data, extended_data);
SAME(Frame, AVFrame, width, width);
SAME(Frame, AVFrame, height, height);
SAME(Frame, AVFrame, nb_samples, nb_samples);
SAME(Frame, AVFrame, format, format);
SAME(Frame, AVFrame, pict_type, pict_type);
SAME(Frame, AVFrame, pts, pts);
SAME(Frame, AVFrame, sample_rate, sample_rate);
SAME(Frame, AVFrame, flags, flags);
SAME(Frame, AVFrame, range, color_range);
SAME(Frame, AVFrame, color_space, colorspace);
SAME(Frame, AVFrame, decode_error_flags, decode_error_flags);
SAME(Frame, AVFrame, hw_frames_ctx, hw_frames_ctx);
SAME(Frame, AVFrame, channels, ch_layout.nb_channels);
SAME(SideData, AVFrameSideData, data, data);

SAME(CodecParameters, AVCodecParameters, type, codec_type);
SAME(CodecParameters, AVCodecParameters, codec, codec_id);
SAME(CodecParameters, AVCodecParameters, extradata, extradata);
SAME(CodecParameters, AVCodecParameters, extradata_size, extradata_size);

SAME(Filter, AVBSFContext, input, par_in);
SAME(Filter, AVBSFContext, output, par_out);

SAME(Stream, AVStream, index, index);
SAME(Stream, AVStream, id, id);
SAME(Stream, AVStream, parameters, codecpar);
SAME(Stream, AVStream, time_base, time_base);
SAME(Stream, AVStream, duration, duration);
SAME(Stream, AVStream, disposition, disposition);
SAME(Stream, AVStream, discard, discard);

SAME(FormatContext, AVFormatContext, format_name, iformat);
SAME(FormatContext, AVFormatContext, io, pb);
SAME(FormatContext, AVFormatContext, stream_count, nb_streams);
SAME(FormatContext, AVFormatContext, streams, streams);
static_assert(offsetof(AVInputFormat, name) == 0 && offsetof(AVIndexEntry, pos) == 0);

SAME(Codec, AVCodec, id, id);
SAME(CodecHwConfig, AVCodecHWConfig, methods, methods);
SAME(CodecHwConfig, AVCodecHWConfig, device_type, device_type);
SAME(HwDeviceContext, AVHWDeviceContext, cuda_context_and_stream, hwctx);
SAME(Option, AVOption, offset, offset);
static_assert(offsetof(AVCodecContext, hw_device_ctx) + sizeof(void*) ==
              offsetof(AVCodecContext, hwaccel_flags));

SAME(PixelFormat, AVPixFmtDescriptor, name, name);
SAME(PixelFormat, AVPixFmtDescriptor, component_count, nb_components);
SAME(PixelFormat, AVPixFmtDescriptor, log2_chroma_w, log2_chroma_w);
SAME(PixelFormat, AVPixFmtDescriptor, log2_chroma_h, log2_chroma_h);
SAME(PixelFormat, AVPixFmtDescriptor, flags, flags);
SAME(PixelFormat, AVPixFmtDescriptor, components, comp);
SAME(PixelFormat::Component, AVComponentDescriptor, plane, plane);
SAME(PixelFormat::Component, AVComponentDescriptor, step, step);
SAME(PixelFormat::Component, AVComponentDescriptor, offset, offset);
SAME(PixelFormat::Component, AVComponentDescriptor, shift, shift);
SAME(PixelFormat::Component, AVComponentDescriptor, depth, depth);

static_assert(kNoPts == AV_NOPTS_VALUE);
static_assert(kEndOfFile == AVERROR_EOF && kTryAgain == AVERROR(EAGAIN));
static_assert(kSeekBackward == AVSEEK_FLAG_BACKWARD);
static_assert(kDiscardNonReference == AVDISCARD_NONREF && kDiscardAll == AVDISCARD_ALL);
static_assert(kNewExtradata == AV_PKT_DATA_NEW_EXTRADATA);
static_assert(kVerifyChecksums == AV_EF_CRCCHECK && kFailOnErrors == AV_EF_EXPLODE);
static_assert(kAttachedPicture == AV_DISPOSITION_ATTACHED_PIC &&
              kIntraPicture == AV_PICTURE_TYPE_I);
static_assert(kFullRange == AVCOL_RANGE_JPEG && kDisplayMatrix == AV_FRAME_DATA_DISPLAYMATRIX);
static_assert(kH264High10 == AV_PROFILE_H264_HIGH_10 && kHevcMain10 == AV_PROFILE_HEVC_MAIN_10);
static_assert(kH264High444 == AV_PROFILE_H264_HIGH_444_PREDICTIVE);
static_assert(+kVideo == AVMEDIA_TYPE_VIDEO && +kAudio == AVMEDIA_TYPE_AUDIO);
static_assert(Packet::kKey == AV_PKT_FLAG_KEY && Packet::kCorrupt == AV_PKT_FLAG_CORRUPT);
static_assert(Packet::kDiscard == AV_PKT_FLAG_DISCARD);
static_assert(Frame::kCorrupt == AV_FRAME_FLAG_CORRUPT);
static_assert(Frame::kInterlaced == AV_FRAME_FLAG_INTERLACED);
static_assert(+CodecHwConfig::kMethodHwDeviceCtx == AV_CODEC_HW_CONFIG_METHOD_HW_DEVICE_CTX);
static_assert(PixelFormat::kRgb == AV_PIX_FMT_FLAG_RGB);
static_assert(PixelFormat::kAlpha == AV_PIX_FMT_FLAG_ALPHA);
static_assert(PixelFormat::kPlanar == AV_PIX_FMT_FLAG_PLANAR);

// The constants that frames.cpp and audio_file.cpp write as numeric literals.
static_assert((SWS_BICUBIC | SWS_ACCURATE_RND | SWS_BITEXACT) == (1 << 2 | 1 << 18 | 1 << 19));
static_assert(AVCOL_SPC_BT709 == 1 && AVCOL_SPC_FCC == 4 && AVCOL_SPC_SMPTE240M == 7);
static_assert(AVCOL_SPC_YCGCO == 8 && AVCOL_SPC_BT2020_NCL == 9 && AVCOL_SPC_NB == 18);
static_assert(AV_SAMPLE_FMT_U8 == 0 && AV_SAMPLE_FMT_S16 == 1 && AV_SAMPLE_FMT_S32 == 2);
static_assert(AV_SAMPLE_FMT_FLT == 3 && AV_SAMPLE_FMT_DBL == 4 && AV_SAMPLE_FMT_U8P == 5);
static_assert(AV_SAMPLE_FMT_DBLP == 9);
