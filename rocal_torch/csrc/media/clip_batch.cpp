#include "clip_batch.h"

#include <algorithm>
#include <map>

namespace rt {

ClipBatch::ClipBatch(std::vector<std::shared_ptr<const Video>> videos, std::vector<int> frames,
                     const BatchTargets& targets, int color)
    : problems(videos.size()),
      by_hardware(videos.size()),
      videos_(std::move(videos)),
      frames_(std::move(frames)),
      length_(int(frames_.size() / videos_.size())),
      targets_(targets) {
  for (size_t i = 0; i < frames_.size(); i++) {
    const Picture& picture = videos_[i / length_]->index.header.picture;
    parts_.emplace_back(picture, targets.windows[i], targets.style, color);
    starts_.push_back(starts_.back() + parts_.back().staged_bytes());
  }
}

void ClipBatch::render(const ClipDecoding& decoding, u8* output) {
  decode(decoding,
         [&](int i, const av::Frame& frame) { parts_[i].render(frame, targets_.one(i, output)); });
}

GpuBatch ClipBatch::stage(const ClipDecoding& decoding, u8* staging, size_t capacity) {
  decode(decoding,
         [&](int i, const av::Frame& frame) { parts_[i].stage(frame, staging + starts_[i]); });
  std::vector<GpuBatch::Group> groups;
  const int count = int(parts_.size());
  for (int first = 0, group_size = count; first < count;) {
    const int end = std::min(first + group_size, count);
    GpuBatch::Group group = plan(first, end, staging);
    if (group.scratch_bytes > capacity && end - first > 1) {
      group_size = std::max(int(0.9 * (end - first) * capacity / group.scratch_bytes), 1);
    } else {
      groups.push_back(std::move(group));
      first = end;
    }
  }
  return GpuBatch(std::move(groups));
}

void ClipBatch::decode(const ClipDecoding& decoding, const FrameCallback& on_frame) {
  const std::vector<std::vector<int>> groups = group_by_keyframe();
  decoding.pool.for_each(int(groups.size()), [&](int group) {
    const std::vector<int>& clips = groups[group];
    decoding.busy[clips[0]] = 1;
    try {
      const int first = frames_[clips[0] * length_];
      auto reader = decoding.readers.acquire(*videos_[clips[0]], first, decoding.engine);
      read(*reader, clips, decoding.mode, on_frame);
      decoding.readers.release(std::move(reader), decoding.pool.size() + 1);
    } catch (const Problem&) {
      // The fallback is a new software decoder for each clip. Only its errors are reported.
      for (const int clip : clips) {
        try {
          ClipReader reader;
          read(reader, {clip}, ClipReader::kRecovery, on_frame);
        } catch (const Problem& problem) {
          problems[clip] = problem;
        }
      }
    }
    decoding.busy[clips[0]] = 0;
  });
}

void ClipBatch::read(ClipReader& reader, const std::vector<int>& clips, ClipReader::Mode mode,
                     const FrameCallback& on_frame) {
  std::map<int, std::vector<int>> images;  // the batch's images that show each frame
  for (const int clip : clips) {
    for (int i = clip * length_; i < (clip + 1) * length_; i++) images[frames_[i]].push_back(i);
  }
  std::vector<int> frames;
  for (const auto& entry : images) frames.push_back(entry.first);
  const std::shared_ptr<const Video>& video = videos_[clips[0]];
  reader.read(video, frames, mode, [&](int number, const av::Frame& frame) {
    const av::Owned<av::Frame> converted = to_host_frame(frame, video->index.header.picture);
    for (const int i : images[number]) {
      on_frame(i, converted ? *converted : frame);
      by_hardware[i / length_] = frame.hw_frames_ctx != nullptr;
    }
  });
}

// Groups the clips that start from the same keyframe. One reader decodes a whole group, because
// reaching a later clip means decoding the earlier ones anyway.
std::vector<std::vector<int>> ClipBatch::group_by_keyframe() const {
  std::map<std::pair<const Video*, int>, size_t> group_of;
  std::vector<std::vector<int>> groups;
  for (int clip = 0; clip < int(videos_.size()); clip++) {
    const int key = videos_[clip]->index.key_for(frames_[clip * length_]).packet;
    const auto [entry, is_new] = group_of.try_emplace({&*videos_[clip], key}, groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].push_back(clip);
  }
  return groups;
}

GpuBatch::Group ClipBatch::plan(int first, int end, const u8* staging) const {
  GpuBatch::Group group;
  GpuPlanner planner([&](size_t bytes) { return group.allocate(bytes); });
  group.staged = staging + starts_[first];
  group.staged_bytes = starts_[end] - starts_[first];
  group.staged_offset = group.allocate(group.staged_bytes);
  for (int i = first; i < end; i++) {
    const FramePart& part = parts_[i];
    const i64 planes = group.staged_offset + i64(starts_[i] - starts_[first]);
    planner.add_frame(part.task(planes, group.allocate(part.pixel_bytes())), part.steps(),
                      targets_.on_gpu(i));
  }
  group.plan = planner.finish(0);
  return group;
}

}  // namespace rt
