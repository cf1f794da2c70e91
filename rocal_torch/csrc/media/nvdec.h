// The part of NVIDIA's video decoding API (NVDECODE) and of the CUDA driver API that we use. Both
// libraries come with the driver. tests/native/check_nvdec.cpp checks these declarations against
// NVIDIA's headers.
#pragma once

#include "../shared/prelude.h"
#include "library.h"

namespace rt::nv {

enum Codec : int { kH264 = 4, kHevc = 8, kVp8, kVp9, kAv1 };
constexpr int kChroma420 = 1, kNv12 = 0, kP016 = 1;
constexpr int kInProgress = 1, kDecoded = 2;
constexpr int kRelaxedCapture = 2, kNonBlockingStream = 1, kBlockingEventWithoutTiming = 1 | 2;

struct Capabilities {
  int codec, chroma_format;
  u32 extra_bits, reserved[3];
  u8 is_supported, engine_count;
  u16 output_formats;
  u32 max_width, max_height, max_macroblocks;
  u16 min_width, min_height;
  u32 unused[11];
};

struct Sequence {
  int codec;
  u32 frame_rate[2];
  u8 is_progressive, extra_luma_bits, extra_chroma_bits, min_surfaces;
  u32 coded_width, coded_height;
  int left, top, right, bottom;
  int chroma_format;
};

struct Picture {
  int macroblocks[2], surface, is_field;
};

struct Display {
  int surface;
};

struct ParserOptions {
  int codec;
  u32 surfaces, clock_rate, error_threshold, display_delay, reserved[5];
  void* user;
  int (*on_sequence)(void*, Sequence*);
  int (*on_picture)(void*, Picture*);
  int (*on_display)(void*, Display*);
  void* unused[8];
};

struct Packet {
  enum : u64 { kEndsPicture = 8 };
  u64 flags, size;
  const u8* data;
  i64 timestamp;
};

struct Rectangle {
  short left, top, right, bottom;
};

struct DecoderOptions {
  u64 width, height, surfaces;
  int codec, chroma_format;
  u64 flags, extra_bits, is_intra_only, max_width, max_height, reserved;
  Rectangle source;
  int output_format, deinterlacing;
  u64 output_width, output_height, output_surfaces;
  u64 unused[7];
};

struct Reconfiguration {
  u32 width, height, output_width, output_height, surfaces, reserved[12];
  Rectangle source;
  u32 unused[13];
};

struct MapOptions {
  int is_progressive, other_inputs[13];
  void* stream;
  u32 unused[50];
};

struct Status {
  int code, unused[47];
};

struct Copy2d {
  enum : int { kHost = 1, kDevice = 2 };
  struct Side {
    size_t x, y;
    int memory;
    void* host;
    u64 device;
    void* array;
    size_t pitch;
  } from, to;
  size_t row_bytes, rows;
};

struct CudaFunctions : Library {
  using Library::Library;
  RT_IMPORT(cuCtxGetCurrent, int(void**));
  RT_IMPORT(cuCtxPushCurrent_v2, int(void*));
  RT_IMPORT(cuCtxPopCurrent_v2, int(void**));
  RT_IMPORT(cuThreadExchangeStreamCaptureMode, int(int*));
  RT_IMPORT(cuStreamCreateWithPriority, int(void**, unsigned, int));
  RT_IMPORT(cuStreamDestroy_v2, int(void*));
  RT_IMPORT(cuEventCreate, int(void**, unsigned));
  RT_IMPORT(cuEventRecord, int(void*, void*));
  RT_IMPORT(cuEventSynchronize, int(void*));
  RT_IMPORT(cuEventDestroy_v2, int(void*));
  RT_IMPORT(cuMemAllocHost_v2, int(void**, size_t));
  RT_IMPORT(cuMemFreeHost, int(void*));
  RT_IMPORT(cuMemcpy2DAsync_v2, int(const Copy2d*, void*));
};

struct VideoFunctions : Library {
  using Library::Library;
  RT_IMPORT(cuvidGetDecoderCaps, int(Capabilities*));
  RT_IMPORT(cuvidCreateVideoParser, int(void**, ParserOptions*));
  RT_IMPORT(cuvidParseVideoData, int(void*, Packet*));
  RT_IMPORT(cuvidDestroyVideoParser, int(void*));
  RT_IMPORT(cuvidCreateDecoder, int(void**, DecoderOptions*));
  RT_IMPORT(cuvidReconfigureDecoder, int(void*, Reconfiguration*));
  RT_IMPORT(cuvidDecodePicture, int(void*, Picture*));
  RT_IMPORT(cuvidGetDecodeStatus, int(void*, int, Status*));
  RT_IMPORT(cuvidMapVideoFrame64, int(void*, int, u64*, unsigned*, MapOptions*));
  RT_IMPORT(cuvidUnmapVideoFrame64, int(void*, u64));
  RT_IMPORT(cuvidDestroyDecoder, int(void*));
};

}  // namespace rt::nv
