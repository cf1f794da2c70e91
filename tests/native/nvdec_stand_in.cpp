// Stands in for the CUDA driver and NVDEC on a machine that has no GPU. It is built with NVIDIA's
// headers, decodes with FFmpeg, and fails the calls that break the API's rules. Only a real GPU can
// show that the engines agree with FFmpeg.

#include <ffnvcodec/dynlink_loader.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <map>
#include <vector>

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavutil/pixdesc.h>
}

namespace {

constexpr int kInvalidValue = 1, kInvalidContext = 201;
constexpr int kMinSurfaces = 5;
thread_local int pushed_contexts = 0;

struct Parser {
  CUVIDPARSERPARAMS options;
  AVCodecContext* codec;
  const AVFrame* picture = nullptr;  // the one that the last packet was decoded into
  std::vector<uint8_t> waiting;      // bytes that no complete picture has followed yet
  int surfaces = 0, pictures = 0;
};

// What the parser passes to cuvidDecodePicture, in the codec-specific part of its parameters.
struct Parsed {
  const AVFrame* picture;
  int width, height;
  bool is_damaged;
};

struct Surface {
  std::vector<uint8_t> bytes;
  bool is_damaged, was_polled;
};

struct Decoder {
  CUVIDDECODECREATEINFO options;
  std::map<int, Surface> surfaces;
  bool is_mapped = false;

  unsigned pitch() const { return 2 * options.ulMaxWidth + 64; }
};

// FFmpeg outputs frames in presentation order, so pictures are caught where they are allocated. It
// also allocates missing references: for HEVC after the picture itself, and for H.264 before it.
int allocate_picture(AVCodecContext* codec, AVFrame* frame, int flags) {
  const AVFrame*& picture = static_cast<Parser*>(codec->opaque)->picture;
  if (!picture || codec->codec_id != AV_CODEC_ID_HEVC) picture = frame;
  return avcodec_default_get_buffer2(codec, frame, flags);
}

template <class Sample>
void interleave(const AVFrame& picture, const Decoder& decoder, int shift, uint8_t* bytes) {
  for (int plane = 0; plane < 3; plane++) {
    const int step = plane ? 2 : 1, top = plane ? decoder.options.ulHeight : 0;
    for (int y = 0; y * step < picture.height; y++) {
      auto* from = reinterpret_cast<Sample*>(picture.data[plane] + y * picture.linesize[plane]);
      auto* to = reinterpret_cast<Sample*>(bytes + (top + y) * decoder.pitch()) + (plane == 2);
      for (int x = 0; x * step < picture.width; x++) to[x * step] = from[x] << shift;
    }
  }
}

}  // namespace

extern "C" {

// The tests read these counts.
std::atomic<int> created_decoders, live_decoders, decoded_pictures;

int cuCtxGetCurrent(void**) { return 0; }
int cuCtxPushCurrent_v2(void*) { return pushed_contexts++, 0; }
int cuCtxPopCurrent_v2(void**) { return pushed_contexts--, 0; }
int cuThreadExchangeStreamCaptureMode(int*) { return 0; }
int cuStreamCreateWithPriority(void**, unsigned, int) { return 0; }
int cuStreamDestroy_v2(void*) { return 0; }
int cuEventCreate(void**, unsigned) { return 0; }
int cuEventRecord(void*, void*) { return 0; }
int cuEventSynchronize(void*) { return 0; }
int cuEventDestroy_v2(void*) { return 0; }
int cuMemAllocHost_v2(void** memory, size_t bytes) { return !(*memory = malloc(bytes)); }
int cuMemFreeHost(void* memory) { return free(memory), 0; }

int cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D* copy, void*) {
  for (size_t y = 0; y < copy->Height; y++) {
    std::memcpy(static_cast<char*>(copy->dstHost) + y * copy->dstPitch,
                reinterpret_cast<char*>(copy->srcDevice) + y * copy->srcPitch, copy->WidthInBytes);
  }
  return pushed_contexts ? 0 : kInvalidContext;
}

// Like an H100, it decodes neither AV1 nor 10-bit H.264.
int cuvidGetDecoderCaps(CUVIDDECODECAPS* limits) {
  limits->bIsSupported = limits->eCodecType != cudaVideoCodec_AV1 &&
                         (limits->eCodecType != cudaVideoCodec_H264 || !limits->nBitDepthMinus8);
  limits->nNumNVDECs = 1;
  limits->nMinWidth = limits->nMinHeight = 48;
  limits->nMaxWidth = limits->nMaxHeight = 4096, limits->nMaxMBCount = 65536;
  return 0;
}

int cuvidCreateVideoParser(Parser** created, CUVIDPARSERPARAMS* options) {
  const std::map<int, const char*> names = {{cudaVideoCodec_H264, "h264"},
                                            {cudaVideoCodec_HEVC, "hevc"},
                                            {cudaVideoCodec_VP8, "vp8"},
                                            {cudaVideoCodec_VP9, "vp9"}};
  AVCodecContext* codec =
      avcodec_alloc_context3(avcodec_find_decoder_by_name(names.at(options->CodecType)));
  codec->opaque = *created = new Parser{*options, codec};
  codec->get_buffer2 = allocate_picture, codec->flags |= AV_CODEC_FLAG_OUTPUT_CORRUPT;
  if (codec->codec_id == AV_CODEC_ID_HEVC) codec->err_recognition = AV_EF_EXPLODE;
  return avcodec_open2(codec, nullptr, nullptr);
}

int cuvidDestroyVideoParser(Parser* parser) {
  avcodec_free_context(&parser->codec);
  return delete parser, 0;
}

int cuvidParseVideoData(Parser* parser, CUVIDSOURCEDATAPACKET* source) {
  std::vector<uint8_t>& bytes = parser->waiting;
  bytes.insert(bytes.end(), source->payload, source->payload + source->payload_size);
  if (!(source->flags & CUVID_PKT_ENDOFPICTURE)) return 0;
  AVPacket* packet = av_packet_alloc();
  av_new_packet(packet, bytes.size());
  std::copy(bytes.begin(), bytes.end(), packet->data);
  bytes.clear(), parser->picture = nullptr;
  const bool has_failed = avcodec_send_packet(parser->codec, packet) < 0;
  AVFrame* shown = av_frame_alloc();
  while (!avcodec_receive_frame(parser->codec, shown)) continue;
  av_packet_free(&packet), av_frame_free(&shown);
  if (!parser->picture || !parser->picture->data[0]) return 0;
  const Parsed parsed = {parser->picture, parser->codec->coded_width, parser->codec->coded_height,
                         has_failed || parser->picture->decode_error_flags};

  const CUVIDPARSERPARAMS& options = parser->options;
  if (!parser->surfaces) {
    CUVIDEOFORMAT format = {options.CodecType};
    const int depth = av_pix_fmt_desc_get(parser->codec->pix_fmt)->comp[0].depth;
    format.bit_depth_luma_minus8 = format.bit_depth_chroma_minus8 = depth - 8;
    format.chroma_format = cudaVideoChromaFormat_420, format.min_num_decode_surfaces = kMinSurfaces;
    format.coded_width = parser->codec->coded_width;
    format.coded_height = parser->codec->coded_height;
    format.display_area = {0, 0, parser->codec->width, parser->codec->height};
    parser->surfaces = options.pfnSequenceCallback(options.pUserData, &format);
    if (parser->surfaces < kMinSurfaces) return kInvalidValue;
  }
  CUVIDPICPARAMS picture = {};
  picture.CurrPicIdx = parser->pictures++ % parser->surfaces;
  std::memcpy(&picture.CodecSpecific, &parsed, sizeof parsed);
  CUVIDPARSERDISPINFO display = {picture.CurrPicIdx};
  const bool is_accepted = options.pfnDecodePicture(options.pUserData, &picture) &&
                           options.pfnDisplayPicture(options.pUserData, &display);
  return is_accepted ? 0 : kInvalidValue;
}

int cuvidCreateDecoder(Decoder** created, CUVIDDECODECREATEINFO* options) {
  if (!pushed_contexts) return kInvalidContext;
  *created = new Decoder{*options};
  return created_decoders++, live_decoders++, 0;
}

int cuvidDestroyDecoder(Decoder* decoder) {
  if (!pushed_contexts) return kInvalidContext;
  return delete decoder, live_decoders--, 0;
}

int cuvidReconfigureDecoder(Decoder* decoder, CUVIDRECONFIGUREDECODERINFO* change) {
  CUVIDDECODECREATEINFO& options = decoder->options;
  if (change->ulWidth > options.ulMaxWidth || change->ulHeight > options.ulMaxHeight)
    return kInvalidValue;
  options.ulWidth = change->ulWidth, options.ulHeight = change->ulHeight;
  return decoder->surfaces.clear(), 0;
}

int cuvidDecodePicture(Decoder* decoder, CUVIDPICPARAMS* parameters) {
  Parsed parsed;
  std::memcpy(&parsed, &parameters->CodecSpecific, sizeof parsed);
  const CUVIDDECODECREATEINFO& options = decoder->options;
  if (parameters->CurrPicIdx >= int(options.ulNumDecodeSurfaces) ||
      (parsed.width + 1u) / 2 * 2 != options.ulWidth ||
      (parsed.height + 1u) / 2 * 2 != options.ulHeight) {
    return kInvalidValue;
  }
  Surface& surface = decoder->surfaces[parameters->CurrPicIdx];
  surface = {std::vector<uint8_t>(decoder->pitch() * options.ulHeight * 3 / 2), parsed.is_damaged};
  if (options.OutputFormat == cudaVideoSurfaceFormat_P016)
    interleave<uint16_t>(*parsed.picture, *decoder, 6, surface.bytes.data());
  else
    interleave<uint8_t>(*parsed.picture, *decoder, 0, surface.bytes.data());
  return decoded_pictures++, 0;
}

int cuvidGetDecodeStatus(Decoder* decoder, int index, CUVIDGETDECODESTATUS* status) {
  Surface& surface = decoder->surfaces.at(index);
  status->decodeStatus = !surface.was_polled  ? cuvidDecodeStatus_InProgress
                         : surface.is_damaged ? cuvidDecodeStatus_Error_Concealed
                                              : cuvidDecodeStatus_Success;
  return surface.was_polled = true, 0;
}

int cuvidMapVideoFrame64(Decoder* decoder, int index, void** bytes, unsigned* pitch, void*) {
  if (decoder->is_mapped) return kInvalidValue;
  *bytes = decoder->surfaces.at(index).bytes.data(), *pitch = decoder->pitch();
  return decoder->is_mapped = true, 0;
}

int cuvidUnmapVideoFrame64(Decoder* decoder, void*) { return decoder->is_mapped = false, 0; }

}  // extern "C"
