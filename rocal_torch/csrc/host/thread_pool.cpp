#include "thread_pool.h"

#include <pthread.h>

#include <algorithm>

namespace rt {

struct ThreadPool::Loop {
  Loop(int count, const std::function<void(int)>& body, bool heavy)
      : count(count), body(body), heavy(heavy), left(count) {}

  const int count;
  const std::function<void(int)>& body;
  const bool heavy;
  std::atomic<int> next{0};
  // Under the pool's mutex:
  int left;
  std::exception_ptr error;
  std::condition_variable done;
};

ThreadPool::ThreadPool(int threads, int reserve) : size_(threads), has_threads_(threads > 0) {
  try {
    for (int i = 0; i < threads; i++) {
      threads_.emplace_back(&ThreadPool::work, this, i > 0 && i >= threads - reserve);
    }
  } catch (...) {
    join();
    throw;
  }
}

ThreadPool::~ThreadPool() { join(); }

void ThreadPool::join() {
  std::vector<std::thread> threads;
  {
    const std::lock_guard lock(mutex_);
    has_threads_ = false;
    threads.swap(threads_);
  }
  has_work_.notify_all();
  has_heavy_work_.notify_all();
  for (std::thread& thread : threads) thread.join();
}

void ThreadPool::for_each(int count, const std::function<void(int)>& body, bool heavy) {
  if (count == 0) return;
  const auto loop = std::make_shared<Loop>(count, body, heavy);
  std::unique_lock lock(mutex_);
  const bool shared = has_threads_;
  if (shared) loops_.push_back(loop);
  lock.unlock();
  if (shared) {
    has_work_.notify_all();
    if (heavy) has_heavy_work_.notify_all();
  } else {
    run_share(*loop);
  }
  lock.lock();
  loop->done.wait(lock, [&] { return loop->left == 0; });
  if (loop->error) std::rethrow_exception(std::move(loop->error));
}

void ThreadPool::work(bool in_reserve) {
#ifdef __linux__
  pthread_setname_np(pthread_self(), "rocal_torch");
#endif
  std::unique_lock lock(mutex_);
  const auto oldest = [&] {
    return std::find_if(loops_.begin(), loops_.end(),
                        [&](const auto& loop) { return loop->heavy || !in_reserve; });
  };
  for (;;) {
    (in_reserve ? has_heavy_work_ : has_work_).wait(lock, [&] {
      return !has_threads_ || oldest() != loops_.end();
    });
    if (oldest() == loops_.end()) return;
    const std::shared_ptr<Loop> loop = *oldest();
    lock.unlock();
    run_share(*loop);
    lock.lock();
    loops_.erase(std::remove(loops_.begin(), loops_.end(), loop), loops_.end());
  }
}

void ThreadPool::run_share(Loop& loop) {
  int finished = 0;
  std::exception_ptr error;
  for (int index; (index = loop.next++) < loop.count; finished++) {
    try {
      if (cancelled_) throw Cancelled();
      loop.body(index);
    } catch (...) {
      error = std::current_exception();
    }
  }
  if (finished == 0) return;
  const std::lock_guard lock(mutex_);
  if (error) loop.error = std::move(error);
  if ((loop.left -= finished) == 0) loop.done.notify_one();
}

}  // namespace rt
