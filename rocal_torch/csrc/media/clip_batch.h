// Decodes a batch of video clips on the thread pool, and on the GPU's video engines if there are
// any. Color conversion and resampling then run either on the same threads or in GPU kernels.
#pragma once

#include "../runtime/gpu_batch.h"
#include "../runtime/thread_pool.h"
#include "frames.h"
#include "idle_readers.h"

namespace rt {

// The resources and settings that decoding a batch uses.
struct ClipDecoding {
  ThreadPool& pool;
  IdleReaders& readers;
  const VideoEngine* engine;
  ClipReader::Mode mode;
  volatile u8* busy;  // set for a clip while it is being decoded
};

class ClipBatch {
 public:
  // `frames` holds [clips][length] frame numbers, non-decreasing within each clip. `targets`
  // describes the output for each of those frames.
  ClipBatch(std::vector<std::shared_ptr<const Video>> videos, std::vector<int> frames,
            const BatchTargets& targets, int color);

  size_t staged_bytes() const { return starts_.back(); }
  size_t output_bytes() const {
    return targets_.offsets[parts_.size()] * targets_.style.element_size;
  }

  // Decodes the clips and writes the finished frames to `output`, all on the CPU.
  void render(const ClipDecoding& decoding, u8* output);

  // Decodes the needed planes into `staging` and plans the GPU work, in groups that need at most
  // `capacity` bytes of scratch memory where possible. `staging` must stay valid until that work
  // has finished.
  GpuBatch stage(const ClipDecoding& decoding, u8* staging, size_t capacity);

  std::vector<std::optional<Problem>> problems;  // for each clip
  std::vector<u8> by_hardware;                   // whether each clip was decoded in hardware
  bool has_refused_clips = false;  // whether the engine was unable to decode some clip

 private:
  using FrameCallback = std::function<void(int image, const av::Frame& frame)>;

  // Clips that one reader decodes together.
  struct Group {
    const Video* video;
    int first_frame, packets = 0;
    std::vector<int> clips;
    bool is_refused = false;  // by the engine
    std::unique_ptr<std::atomic<bool>> is_taken = std::make_unique<std::atomic<bool>>(false);
  };

  void decode(const ClipDecoding& decoding, const FrameCallback& on_frame);
  void decode_on_engine(const ClipDecoding& decoding, Group& group, const FrameCallback& on_frame);
  void decode_in_software(const ClipDecoding& decoding, Group& group,
                          const FrameCallback& on_frame);
  bool try_to_read(const ClipDecoding& decoding, std::unique_ptr<ClipReader> reader,
                   const VideoEngine* engine, const Group& group, const FrameCallback& on_frame);
  void read(ClipReader& reader, const std::vector<int>& clips, ClipReader::Mode mode,
            const FrameCallback& on_frame);
  std::vector<Group> group_by_keyframe() const;

  std::vector<std::shared_ptr<const Video>> videos_;
  std::vector<int> frames_;
  int length_;
  BatchTargets targets_;
  std::vector<FramePart> parts_;
  std::vector<size_t> starts_ = {0};  // the offset of each part's planes in the staging buffer
};

}  // namespace rt
