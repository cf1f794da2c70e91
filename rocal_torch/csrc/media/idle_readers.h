// A cache of the clip readers that are not in use. Their files and decoders stay open.
#pragma once

#include <list>
#include <mutex>

#include "../runtime/thread_pool.h"
#include "video_engine.h"

namespace rt {

class IdleReaders {
 public:
  // Returns the reader that is best suited to decode `frame` with `engine`, or in software if that
  // is null. Returns null if a hardware decoder would have to be created, and it is too soon for
  // another one.
  std::unique_ptr<ClipReader> acquire(const Video& video, int frame, const VideoEngine* engine);
  // Puts a reader into the cache. If that then has more than `max_readers` of its kind, hardware or
  // software, the oldest one is closed.
  void release(std::unique_ptr<ClipReader> reader, const VideoEngine* engine, size_t max_readers);
  // Closes all files and software decoders. Hardware decoders are kept, because creating one takes
  // a large fraction of a second.
  void close_files();

  // Returns the threads that use the hardware readers. They end when no batch holds them. Epochs
  // overlap and have separate pools, but share these, so that they need no further decoders.
  std::shared_ptr<ThreadPool> engine_threads(const VideoEngine& engine);

 private:
  std::mutex mutex_;
  std::list<std::unique_ptr<ClipReader>> software_, hardware_;  // the oldest first
  std::weak_ptr<ThreadPool> engine_threads_;
  int unpaid_clips_ = 0;  // how many more clips make up for the hardware decoders created so far
};

}  // namespace rt
