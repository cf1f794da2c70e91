// Compiles only if media/nvdec.h agrees with NVIDIA's own headers. The test appends a SAME_FUNCTION
// for each function that is imported.

#include <ffnvcodec/dynlink_loader.h>

#include "../../rocal_torch/csrc/media/nvdec.h"
#include "check_abi.h"

namespace nv = rt::nv;
using nv::Capabilities, nv::Copy2d, nv::DecoderOptions, nv::Display, nv::MapOptions, nv::Packet,
    nv::ParserOptions, nv::Picture, nv::Reconfiguration, nv::Sequence, nv::Status;

// These headers leave out a few functions, which are declared here as in cuda.h.
using tcuThreadExchangeStreamCaptureMode = CUresult(int*);
using tcuStreamCreateWithPriority = CUresult(CUstream*, unsigned, int);
using tcuMemAllocHost_v2 = CUresult(void**, size_t);
using tcuMemFreeHost = CUresult(void*);

struct Functions : nv::CudaFunctions, nv::VideoFunctions {};
#define SAME_FUNCTION(name) \
  static_assert(have_same_abi(decltype(Functions::name)(), std::add_pointer_t<t##name>()))

static_assert(sizeof(Capabilities) == sizeof(CUVIDDECODECAPS));
SAME(Capabilities, CUVIDDECODECAPS, codec, eCodecType);
SAME(Capabilities, CUVIDDECODECAPS, chroma_format, eChromaFormat);
SAME(Capabilities, CUVIDDECODECAPS, extra_bits, nBitDepthMinus8);
SAME(Capabilities, CUVIDDECODECAPS, is_supported, bIsSupported);
SAME(Capabilities, CUVIDDECODECAPS, engine_count, nNumNVDECs);
SAME(Capabilities, CUVIDDECODECAPS, max_width, nMaxWidth);
SAME(Capabilities, CUVIDDECODECAPS, max_height, nMaxHeight);
SAME(Capabilities, CUVIDDECODECAPS, max_macroblocks, nMaxMBCount);
SAME(Capabilities, CUVIDDECODECAPS, min_width, nMinWidth);
SAME(Capabilities, CUVIDDECODECAPS, min_height, nMinHeight);

SAME(Sequence, CUVIDEOFORMAT, extra_luma_bits, bit_depth_luma_minus8);
SAME(Sequence, CUVIDEOFORMAT, extra_chroma_bits, bit_depth_chroma_minus8);
SAME(Sequence, CUVIDEOFORMAT, min_surfaces, min_num_decode_surfaces);
SAME(Sequence, CUVIDEOFORMAT, coded_width, coded_width);
SAME(Sequence, CUVIDEOFORMAT, coded_height, coded_height);
SAME(Sequence, CUVIDEOFORMAT, left, display_area.left);
SAME(Sequence, CUVIDEOFORMAT, top, display_area.top);
SAME(Sequence, CUVIDEOFORMAT, right, display_area.right);
SAME(Sequence, CUVIDEOFORMAT, bottom, display_area.bottom);
SAME(Sequence, CUVIDEOFORMAT, chroma_format, chroma_format);

SAME(Picture, CUVIDPICPARAMS, surface, CurrPicIdx);
SAME(Picture, CUVIDPICPARAMS, is_field, field_pic_flag);
SAME(Display, CUVIDPARSERDISPINFO, surface, picture_index);

static_assert(sizeof(ParserOptions) == sizeof(CUVIDPARSERPARAMS));
SAME(ParserOptions, CUVIDPARSERPARAMS, codec, CodecType);
SAME(ParserOptions, CUVIDPARSERPARAMS, surfaces, ulMaxNumDecodeSurfaces);
SAME(ParserOptions, CUVIDPARSERPARAMS, user, pUserData);
SAME(ParserOptions, CUVIDPARSERPARAMS, on_sequence, pfnSequenceCallback);
SAME(ParserOptions, CUVIDPARSERPARAMS, on_picture, pfnDecodePicture);
SAME(ParserOptions, CUVIDPARSERPARAMS, on_display, pfnDisplayPicture);

static_assert(sizeof(Packet) == sizeof(CUVIDSOURCEDATAPACKET));
SAME(Packet, CUVIDSOURCEDATAPACKET, flags, flags);
SAME(Packet, CUVIDSOURCEDATAPACKET, size, payload_size);
SAME(Packet, CUVIDSOURCEDATAPACKET, data, payload);
SAME(Packet, CUVIDSOURCEDATAPACKET, timestamp, timestamp);

static_assert(sizeof(DecoderOptions) == sizeof(CUVIDDECODECREATEINFO));
SAME(DecoderOptions, CUVIDDECODECREATEINFO, width, ulWidth);
SAME(DecoderOptions, CUVIDDECODECREATEINFO, height, ulHeight);
SAME(DecoderOptions, CUVIDDECODECREATEINFO, surfaces, ulNumDecodeSurfaces);
SAME(DecoderOptions, CUVIDDECODECREATEINFO, codec, CodecType);
SAME(DecoderOptions, CUVIDDECODECREATEINFO, chroma_format, ChromaFormat);
SAME(DecoderOptions, CUVIDDECODECREATEINFO, extra_bits, bitDepthMinus8);
SAME(DecoderOptions, CUVIDDECODECREATEINFO, max_width, ulMaxWidth);
SAME(DecoderOptions, CUVIDDECODECREATEINFO, max_height, ulMaxHeight);
SAME(DecoderOptions, CUVIDDECODECREATEINFO, source, display_area);
SAME(DecoderOptions, CUVIDDECODECREATEINFO, output_format, OutputFormat);
SAME(DecoderOptions, CUVIDDECODECREATEINFO, output_width, ulTargetWidth);
SAME(DecoderOptions, CUVIDDECODECREATEINFO, output_height, ulTargetHeight);
SAME(DecoderOptions, CUVIDDECODECREATEINFO, output_surfaces, ulNumOutputSurfaces);

static_assert(sizeof(Reconfiguration) == sizeof(CUVIDRECONFIGUREDECODERINFO));
SAME(Reconfiguration, CUVIDRECONFIGUREDECODERINFO, width, ulWidth);
SAME(Reconfiguration, CUVIDRECONFIGUREDECODERINFO, height, ulHeight);
SAME(Reconfiguration, CUVIDRECONFIGUREDECODERINFO, output_width, ulTargetWidth);
SAME(Reconfiguration, CUVIDRECONFIGUREDECODERINFO, output_height, ulTargetHeight);
SAME(Reconfiguration, CUVIDRECONFIGUREDECODERINFO, surfaces, ulNumDecodeSurfaces);
SAME(Reconfiguration, CUVIDRECONFIGUREDECODERINFO, source, display_area);

static_assert(sizeof(MapOptions) == sizeof(CUVIDPROCPARAMS));
SAME(MapOptions, CUVIDPROCPARAMS, is_progressive, progressive_frame);
SAME(MapOptions, CUVIDPROCPARAMS, stream, output_stream);

static_assert(sizeof(Status) == sizeof(CUVIDGETDECODESTATUS));
SAME(Status, CUVIDGETDECODESTATUS, code, decodeStatus);

static_assert(sizeof(Copy2d) == sizeof(CUDA_MEMCPY2D));
SAME(Copy2d, CUDA_MEMCPY2D, from.memory, srcMemoryType);
SAME(Copy2d, CUDA_MEMCPY2D, from.device, srcDevice);
SAME(Copy2d, CUDA_MEMCPY2D, from.pitch, srcPitch);
SAME(Copy2d, CUDA_MEMCPY2D, to.memory, dstMemoryType);
SAME(Copy2d, CUDA_MEMCPY2D, to.host, dstHost);
SAME(Copy2d, CUDA_MEMCPY2D, to.pitch, dstPitch);
SAME(Copy2d, CUDA_MEMCPY2D, row_bytes, WidthInBytes);
SAME(Copy2d, CUDA_MEMCPY2D, rows, Height);

static_assert(+nv::kH264 == cudaVideoCodec_H264 && +nv::kHevc == cudaVideoCodec_HEVC);
static_assert(+nv::kVp8 == cudaVideoCodec_VP8 && +nv::kVp9 == cudaVideoCodec_VP9);
static_assert(+nv::kAv1 == cudaVideoCodec_AV1 && nv::kChroma420 == cudaVideoChromaFormat_420);
static_assert(nv::kNv12 == cudaVideoSurfaceFormat_NV12 && nv::kP016 == cudaVideoSurfaceFormat_P016);
static_assert(nv::kInProgress == cuvidDecodeStatus_InProgress);
static_assert(nv::kDecoded == cuvidDecodeStatus_Success);
static_assert(nv::kNonBlockingStream == CU_STREAM_NON_BLOCKING);
static_assert(nv::kBlockingEventWithoutTiming ==
              (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING));
static_assert(+Packet::kEndsPicture == CUVID_PKT_ENDOFPICTURE);
static_assert(+Copy2d::kHost == CU_MEMORYTYPE_HOST && +Copy2d::kDevice == CU_MEMORYTYPE_DEVICE);
