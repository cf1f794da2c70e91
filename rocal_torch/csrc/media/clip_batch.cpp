#include "clip_batch.h"

#include <algorithm>
#include <map>

#include "ffmpeg_reader.h"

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
  return GpuBatch::upload_in_groups(
      staging, starts_, capacity,
      [&](int i, i64 planes, GpuPlanner& planner, GpuBatch::Group& group) {
        const FramePart& part = parts_[i];
        planner.add_frame(part.task(planes, group.allocate(part.pixel_bytes())), part.steps(),
                          targets_.on_gpu(i));
      });
}

// The engine is faster than a core, so its threads take groups from the longest down and the pool
// from the shortest up, until they meet. What the engine puts back is decoded at the end.
void ClipBatch::decode(const ClipDecoding& decoding, const FrameCallback& on_frame) {
  std::vector<Group> groups = group_by_keyframe();
  const int count = int(groups.size());
  const auto on_core = [&](int i) { decode_in_software(decoding, groups[i], on_frame); };
  if (decoding.engine) {
    const auto on_engine = [&](int i) { decode_on_engine(decoding, groups[i], on_frame); };
    decoding.readers.engine_threads(*decoding.engine)->for_each_during(count, on_engine, [&] {
      if (decoding.pool.size())
        decoding.pool.for_each(count, [&](int i) { on_core(count - 1 - i); });
    });
    has_refused_clips = std::any_of(groups.begin(), groups.end(), std::mem_fn(&Group::is_refused));
  }
  if (!std::all_of(groups.begin(), groups.end(),
                   [](const Group& group) { return group.is_taken->load(); }))
    decoding.pool.for_each(count, on_core);
}

void ClipBatch::decode_on_engine(const ClipDecoding& decoding, Group& group,
                                 const FrameCallback& on_frame) {
  group.is_refused = !decoding.engine->supports(*group.video);
  if (group.is_refused || decoding.pool.is_cancelled() || group.is_taken->exchange(true)) return;
  bool is_done = false;
  if (auto reader = decoding.readers.acquire(*group.video, group.first_frame, decoding.engine)) {
    is_done = try_to_read(decoding, std::move(reader), decoding.engine, group, on_frame);
    group.is_refused = !is_done;
  }
  for (const int clip : group.clips) by_hardware[clip] = is_done;
  *group.is_taken = is_done;
}

void ClipBatch::decode_in_software(const ClipDecoding& decoding, Group& group,
                                   const FrameCallback& on_frame) {
  if (group.is_taken->exchange(true)) return;
  auto cached = decoding.readers.acquire(*group.video, group.first_frame, nullptr);
  if (try_to_read(decoding, std::move(cached), nullptr, group, on_frame)) return;
  // The fallback is a new decoder for each clip. Only its errors are reported.
  for (const int clip : group.clips) {
    decoding.busy[clip] = 1;
    try {
      FfmpegReader reader;
      read(reader, {clip}, ClipReader::kRecovery, on_frame);
    } catch (const Problem& problem) {
      problems[clip] = problem;
    }
    decoding.busy[clip] = 0;
  }
}

// Returns whether it succeeded. The reader goes back to the cache if it is still of use.
bool ClipBatch::try_to_read(const ClipDecoding& decoding, std::unique_ptr<ClipReader> reader,
                            const VideoEngine* engine, const Group& group,
                            const FrameCallback& on_frame) {
  bool is_done = true;
  decoding.busy[group.clips[0]] = 1;
  try {
    read(*reader, group.clips, decoding.mode, on_frame);
  } catch (const Problem&) {
    is_done = false;
  }
  decoding.busy[group.clips[0]] = 0;
  const size_t threads = engine ? engine->thread_count() : decoding.pool.size();
  if (is_done || reader->recover())
    decoding.readers.release(std::move(reader), engine, threads + 1);
  return is_done;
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
    for (const int i : images[number]) on_frame(i, converted ? *converted : frame);
  });
}

// Groups the clips that start from the same keyframe. One reader decodes a whole group, because
// reaching a later clip means decoding the earlier ones anyway. The longest group comes first.
std::vector<ClipBatch::Group> ClipBatch::group_by_keyframe() const {
  std::vector<Group> groups;
  std::map<std::pair<const Video*, int>, size_t> group_of;
  for (int clip = 0; clip < int(videos_.size()); clip++) {
    const Video* video = &*videos_[clip];
    const int first = frames_[clip * length_], last = frames_[(clip + 1) * length_ - 1];
    const int key = video->index.key_for(first).packet;
    const auto [entry, is_new] = group_of.try_emplace({video, key}, groups.size());
    if (is_new) groups.push_back({video, first});
    Group& group = groups[entry->second];
    group.packets = std::max(group.packets, video->index.packet_of[last] - key);
    group.clips.push_back(clip);
  }
  std::stable_sort(groups.begin(), groups.end(),
                   [](const Group& a, const Group& b) { return a.packets > b.packets; });
  return groups;
}

}  // namespace rt
