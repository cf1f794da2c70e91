#include "nvdec_decoder.h"

#include <chrono>
#include <thread>

#include "../decode/record.h"

namespace rt {
namespace {

// Surfaces beyond those that a stream needs let the engine work ahead of the downloads.
constexpr int kSpareSurfaces = 4;
// A decoder's size limit is rounded up, so that it seldom has to be created again.
constexpr int kSizeStep = 256, kSmallestLimit = 512;
constexpr int kHighPriority = -1;  // a download must not wait for the training step
constexpr auto kPollInterval = std::chrono::microseconds(200);
constexpr int kMaxPolls = 50'000;

nv::Rectangle whole(int width, int height) { return {0, 0, short(width), short(height)}; }

}  // namespace

void check_cuda(int status) {
  if (status) throw Problem{kUnsupported, "failed with CUDA error " + std::to_string(status)};
}

Nvdec::Scope::Scope(const Nvdec& nvdec) : cuda_(nvdec.cuda) {
  cuda_.cuCtxPushCurrent_v2(nvdec.context_);
  cuda_.cuThreadExchangeStreamCaptureMode(&capture_mode_);
}

Nvdec::Scope::~Scope() {
  void* context;
  cuda_.cuThreadExchangeStreamCaptureMode(&capture_mode_);
  cuda_.cuCtxPopCurrent_v2(&context);
}

Nvdec::Nvdec(const char* cuda_library, const char* video_library)
    : cuda(cuda_library), video(video_library) {
  check_cuda(cuda.cuCtxGetCurrent(&context_));
  for (const nv::Codec codec : {nv::kH264, nv::kHevc, nv::kVp8, nv::kVp9, nv::kAv1}) {
    for (const int depth : {8, 10}) {
      nv::Capabilities capabilities = {codec, nv::kChroma420, u32(depth - 8)};
      if (video.cuvidGetDecoderCaps(&capabilities) || !capabilities.is_supported) continue;
      capabilities_[{codec, depth}] = capabilities;
      engine_count_ = std::max({engine_count_, int(capabilities.engine_count), 1});
    }
  }
  if (!engine_count_) throw Problem{kUnsupported, "finds no video engine in this GPU"};
}

Nvdec::Format Nvdec::format_of(const VideoIndex::Header& video) {
  static const std::map<EngineCodec, nv::Codec> kCodecs = {{EngineCodec::kH264, nv::kH264},
                                                           {EngineCodec::kHevc, nv::kHevc},
                                                           {EngineCodec::kVp8, nv::kVp8},
                                                           {EngineCodec::kVp9, nv::kVp9},
                                                           {EngineCodec::kAv1, nv::kAv1}};
  const av::PixelFormat* pixels = av::api->av_pix_fmt_desc_get(video.picture.format);
  return {kCodecs.at(video.engine_codec), pixels->components[0].depth};
}

bool Nvdec::supports(Format format, int width, int height) const {
  const auto entry = capabilities_.find(format);
  if (entry == capabilities_.end()) return false;
  const nv::Capabilities& limits = entry->second;
  return width >= limits.min_width && width <= limits.max_width && height >= limits.min_height &&
         height <= limits.max_height &&
         divide_up(width, 16) * divide_up(height, 16) <= limits.max_macroblocks;
}

NvdecDecoder::NvdecDecoder(const Nvdec& nvdec, Nvdec::Format format)
    : nvdec_(nvdec),
      format_(format),
      stream_(create_handle(nvdec.cuda.cuStreamCreateWithPriority, nvdec.cuda.cuStreamDestroy_v2,
                            nv::kNonBlockingStream, kHighPriority)),
      event_(create_handle(nvdec.cuda.cuEventCreate, nvdec.cuda.cuEventDestroy_v2,
                           nv::kBlockingEventWithoutTiming)),
      frame_(av::own(av::api->av_frame_alloc())) {
  frame_->format = av::api->av_get_pix_fmt(format.second > 8 ? "p010le" : "nv12");
}

int NvdecDecoder::configure(const nv::Sequence& sequence) {
  const int width = round_up(int(sequence.coded_width), 2);
  const int height = round_up(int(sequence.coded_height), 2);
  const int extra_bits = format_.second - 8;
  if (sequence.chroma_format != nv::kChroma420 || sequence.extra_luma_bits != extra_bits ||
      sequence.extra_chroma_bits != extra_bits || !nvdec_.supports(format_, width, height) ||
      sequence.left < 0 || sequence.top < 0 || sequence.right > width || sequence.bottom > height) {
    throw Problem{kUnsupported, "has a format that the video engine does not support"};
  }
  if (!decoder_ || width > max_width_ || height > max_height_ || sequence.min_surfaces > surfaces_)
    grow(width, height, sequence.min_surfaces + kSpareSurfaces);
  if (width != width_ || height != height_) {
    nv::Reconfiguration options = {u32(width), u32(height), u32(width), u32(height)};
    options.surfaces = surfaces_, options.source = whole(width, height);
    width_ = height_ = 0;  // unknown if this fails
    check_cuda(nvdec_.video.cuvidReconfigureDecoder(decoder_.get(), &options));
    width_ = width, height_ = height;
  }
  const size_t pitch = row_bytes(width);
  u8* corner = static_cast<u8*>(host_memory_.get()) + row_bytes(sequence.left);
  frame_->data[0] = corner + pitch * sequence.top;
  frame_->data[1] = corner + pitch * (height + sequence.top / 2);
  frame_->linesize[0] = frame_->linesize[1] = int(pitch);
  frame_->width = sequence.right - sequence.left, frame_->height = sequence.bottom - sequence.top;
  return surfaces_;
}

// Replaces the decoder with one that has room for this size, and for earlier ones if it can.
void NvdecDecoder::grow(int width, int height, int surfaces) {
  max_width_ = round_up(std::max({width, max_width_, kSmallestLimit}), kSizeStep);
  max_height_ = round_up(std::max({height, max_height_, kSmallestLimit}), kSizeStep);
  if (!nvdec_.supports(format_, max_width_, max_height_)) max_width_ = width, max_height_ = height;
  surfaces_ = std::max(surfaces, surfaces_), width_ = max_width_, height_ = max_height_;
  decoder_.reset(), host_memory_.reset();
  host_memory_ = create_handle(nvdec_.cuda.cuMemAllocHost_v2, nvdec_.cuda.cuMemFreeHost,
                               row_bytes(width_) * height_ * 3 / 2);

  nv::DecoderOptions options = {};
  options.codec = format_.first, options.extra_bits = format_.second - 8;
  options.chroma_format = nv::kChroma420;
  options.output_format = options.extra_bits ? nv::kP016 : nv::kNv12;
  options.width = options.max_width = options.output_width = width_;
  options.height = options.max_height = options.output_height = height_;
  options.source = whole(width_, height_);
  options.surfaces = surfaces_, options.output_surfaces = 1;
  decoder_ =
      create_handle(nvdec_.video.cuvidCreateDecoder, nvdec_.video.cuvidDestroyDecoder, &options);
}

void NvdecDecoder::decode(nv::Picture& picture) {
  check_cuda(nvdec_.video.cuvidDecodePicture(decoder_.get(), &picture));
}

void NvdecDecoder::check(int surface) {
  nv::Status status = {};
  for (int poll = 0; poll < kMaxPolls; poll++) {
    check_cuda(nvdec_.video.cuvidGetDecodeStatus(decoder_.get(), surface, &status));
    if (status.code != nv::kInProgress) break;
    std::this_thread::sleep_for(kPollInterval);
  }
  if (status.code != nv::kDecoded) throw Problem{kDamaged, "is damaged"};
}

const av::Frame& NvdecDecoder::download(int surface) {
  const nv::CudaFunctions& cuda = nvdec_.cuda;
  nv::MapOptions options = {};
  options.is_progressive = 1, options.stream = stream_.get();
  nv::Copy2d copy = {};
  unsigned pitch = 0;
  check_cuda(nvdec_.video.cuvidMapVideoFrame64(decoder_.get(), surface, &copy.from.device, &pitch,
                                               &options));
  copy.from.memory = copy.kDevice, copy.from.pitch = pitch;
  copy.to.memory = copy.kHost, copy.to.host = host_memory_.get();
  copy.to.pitch = copy.row_bytes = row_bytes(width_), copy.rows = height_ * 3 / 2;
  const int statuses[] = {cuda.cuMemcpy2DAsync_v2(&copy, stream_.get()),
                          cuda.cuEventRecord(event_.get(), stream_.get()),
                          cuda.cuEventSynchronize(event_.get()),
                          nvdec_.video.cuvidUnmapVideoFrame64(decoder_.get(), copy.from.device)};
  for (const int status : statuses) check_cuda(status);
  return *frame_;
}

}  // namespace rt
