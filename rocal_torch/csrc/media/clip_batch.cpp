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

// The engine's threads take groups from the front and the pool takes them from the back, so each
// side does as much as it can. A group that the engine fails at is put back for the pool.
void ClipBatch::decode(const ClipDecoding& decoding, const FrameCallback& on_frame) {
  const std::vector<std::vector<int>> groups = group_by_keyframe();
  const int count = int(groups.size());
  std::vector<std::atomic<bool>> is_taken(count);
  const auto on_cores = [&](int group) {
    if (!is_taken[group].exchange(true)) decode_in_software(decoding, groups[group], on_frame);
  };
  const VideoEngine* engine = decoding.engine;
  if (engine) {
    std::atomic<bool> has_refused = false;
    const std::function<void(int)> on_engine = [&](int group) {
      if (!engine->supports(*videos_[groups[group][0]]))
        has_refused = true;
      else if (!is_taken[group].exchange(true)) {
        const Outcome outcome = try_to_decode(decoding, engine, groups[group], on_frame);
        if (outcome == Outcome::kFailed) has_refused = true;
        for (const int clip : groups[group]) by_hardware[clip] = outcome == Outcome::kDone;
        is_taken[group] = outcome == Outcome::kDone;
      }
    };
    decoding.engine_threads->for_each_during(count, on_engine, [&] {
      if (decoding.pool.size())
        decoding.pool.for_each(count, [&](int i) { on_cores(count - 1 - i); });
    });
    has_refused_clips = has_refused;
  }
  if (std::count(is_taken.begin(), is_taken.end(), false)) decoding.pool.for_each(count, on_cores);
}

void ClipBatch::decode_in_software(const ClipDecoding& decoding, const std::vector<int>& clips,
                                   const FrameCallback& on_frame) {
  if (try_to_decode(decoding, nullptr, clips, on_frame) == Outcome::kDone) return;
  // The fallback is a new decoder for each clip. Only its errors are reported.
  for (const int clip : clips) {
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

ClipBatch::Outcome ClipBatch::try_to_decode(const ClipDecoding& decoding, const VideoEngine* engine,
                                            const std::vector<int>& clips,
                                            const FrameCallback& on_frame) {
  auto reader = decoding.readers.acquire(*videos_[clips[0]], frames_[clips[0] * length_], engine);
  if (!reader) return Outcome::kNoReader;
  Outcome outcome = Outcome::kDone;
  decoding.busy[clips[0]] = 1;
  try {
    read(*reader, clips, decoding.mode, on_frame);
  } catch (const Problem& p) {
    if (getenv("RT_X_DEBUG"))
      fprintf(stderr, "RTX %d %s %s\n", !!engine, videos_[clips[0]]->path.c_str(), p.text.c_str());
    outcome = Outcome::kFailed;
  }
  decoding.busy[clips[0]] = 0;
  const ThreadPool& threads = engine ? *decoding.engine_threads : decoding.pool;
  if (outcome == Outcome::kDone || reader->recover())
    decoding.readers.release(std::move(reader), engine, threads.size() + 1);
  return outcome;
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
