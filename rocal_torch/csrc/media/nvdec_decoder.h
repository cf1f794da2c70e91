// NVIDIA's video engines (NVDEC), and the decoders that run on them. Failures throw Problem.
#pragma once

#include <map>

#include "nvdec.h"
#include "video_index.h"

namespace rt {

// Throws Problem if `status` is a CUDA error.
void check_cuda(int status);

// Owns an object of the CUDA driver or of NVDEC, along with the function that destroys it.
using NvHandle = std::unique_ptr<void, int (*)(void*)>;

template <class Create, class... Arguments>
NvHandle create_handle(Create create, int (*destroy)(void*), Arguments... arguments) {
  void* handle = nullptr;
  check_cuda(create(&handle, arguments...));
  return {handle, destroy};
}

// The video engines of the GPU whose CUDA context is current when this is constructed.
class Nvdec {
 public:
  // A codec and a bit depth. A decoder can change its size, but neither of these.
  using Format = std::pair<nv::Codec, int>;

  // Lets the calling thread use the GPU, even while another thread captures a CUDA graph.
  class Scope {
   public:
    explicit Scope(const Nvdec& nvdec);
    ~Scope();
    Scope(const Scope&) = delete;

   private:
    const nv::CudaFunctions& cuda_;
    int capture_mode_ = nv::kRelaxedCapture;
  };

  Nvdec(const char* cuda_library, const char* video_library);

  static Format format_of(const VideoIndex::Header& video);
  bool supports(Format format, int width, int height) const;
  int engine_count() const { return engine_count_; }

  const nv::CudaFunctions cuda;
  const nv::VideoFunctions video;

 private:
  void* context_ = nullptr;
  std::map<Format, nv::Capabilities> capabilities_;
  int engine_count_ = 0;
};

// Decodes pictures of one format into numbered surfaces on the GPU. Every call, and the destructor,
// needs an Nvdec::Scope.
class NvdecDecoder {
 public:
  NvdecDecoder(const Nvdec& nvdec, Nvdec::Format format);

  // Prepares for the pictures of a sequence, and returns the number of surfaces.
  int configure(const nv::Sequence& sequence);
  // Queues a picture for decoding.
  void decode(nv::Picture& picture);
  // Waits for a surface's picture, and throws if the engine has found it damaged.
  void check(int surface);
  // Copies a surface's picture to host memory, which stays valid until the next call.
  const av::Frame& download(int surface);

 private:
  void grow(int width, int height, int surfaces);
  size_t row_bytes(int width) const { return size_t(width) * (format_.second > 8 ? 2 : 1); }

  const Nvdec& nvdec_;
  const Nvdec::Format format_;
  NvHandle stream_, event_, decoder_ = {nullptr, nullptr}, host_memory_ = {nullptr, nullptr};
  int max_width_ = 0, max_height_ = 0, surfaces_ = 0;
  int width_ = 0, height_ = 0;  // of the surfaces, before cropping
  av::Owned<av::Frame> frame_;
};

}  // namespace rt
