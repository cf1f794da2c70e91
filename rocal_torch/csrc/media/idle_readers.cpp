#include "idle_readers.h"

#include <algorithm>

#include "ffmpeg_reader.h"

namespace rt {
namespace {

// Creating a hardware decoder takes as long as decoding many clips. After the first one for each
// thread, there is at most one for this many clips, so videos that cannot share one cost little.
constexpr int kClipsPerNewDecoder = 256;

}  // namespace

std::unique_ptr<ClipReader> IdleReaders::acquire(const Video& video, int frame,
                                                 const VideoEngine* engine) {
  const std::lock_guard lock(mutex_);
  auto& readers = engine ? hardware_ : software_;
  const auto best = std::max_element(readers.begin(), readers.end(), [&](auto& a, auto& b) {
    return a->reuse_score(video, frame) < b->reuse_score(video, frame);
  });
  if (best != readers.end() && (*best)->reuse_score(video, frame)) {
    std::unique_ptr<ClipReader> reader = std::move(*best);
    readers.erase(best);
    return reader;
  }
  if (!engine) return std::make_unique<FfmpegReader>();
  if (unpaid_clips_ > kClipsPerNewDecoder * (engine->thread_count() - 1)) return nullptr;
  unpaid_clips_ += kClipsPerNewDecoder;
  return engine->new_reader(video);
}

void IdleReaders::release(std::unique_ptr<ClipReader> reader, const VideoEngine* engine,
                          size_t max_readers) {
  std::unique_ptr<ClipReader> oldest;  // declared first so that it is closed after unlocking
  const std::lock_guard lock(mutex_);
  unpaid_clips_ = std::max(unpaid_clips_ - 1, 0);
  auto& readers = engine ? hardware_ : software_;
  readers.push_back(std::move(reader));
  if (readers.size() > max_readers) oldest = std::move(readers.front()), readers.pop_front();
}

std::shared_ptr<ThreadPool> IdleReaders::engine_threads(const VideoEngine& engine) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<ThreadPool> threads = engine_threads_.lock();
  if (!threads) engine_threads_ = threads = std::make_shared<ThreadPool>(engine.thread_count());
  return threads;
}

void IdleReaders::close_files() {
  const std::lock_guard lock(mutex_);
  software_.clear();
  for (const auto& reader : hardware_) reader->close_file();
}

}  // namespace rt
