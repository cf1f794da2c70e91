#include "thread_pool.h"

#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <optional>
#include <system_error>

namespace rt {
namespace {

// A core reads a file in about 60 us, so this many hide 2 ms of waiting.
constexpr int kHelpersPerThread = 32;
constexpr int kMostHelpers = 512;
constexpr long kNotableMicroseconds = 100;

// Each holds a file open, and the limit on those is the whole process's.
std::atomic<rlim_t> all_helpers{0};

bool may_start_helper() {
  rlimit limit;
  return getrlimit(RLIMIT_NOFILE, &limit) == 0 && all_helpers < limit.rlim_cur / 4;
}

void name_this_thread() {
#ifdef __linux__
  pthread_setname_np(pthread_self(), "rocal_torch");
#endif
}

// Tells time that a thread has slept from time that it has worked, or waited for a core.
class SleepWatch {
 public:
  // Since the last call.
  bool has_slept() {
    const auto now = std::chrono::steady_clock::now();
    const long passed = std::chrono::duration_cast<std::chrono::microseconds>(now - time_).count();
    time_ = now;
    if (passed < kNotableMicroseconds) return false;
    const long before = sleeps_;
    return (sleeps_ = count_sleeps()) > before;
  }

 private:
  static long count_sleeps() {
    rusage usage;
    return getrusage(RUSAGE_THREAD, &usage) == 0 ? usage.ru_nvcsw : 0;
  }

  std::chrono::steady_clock::time_point time_ = std::chrono::steady_clock::now();
  long sleeps_ = count_sleeps();
};

}  // namespace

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
  has_reading_.notify_all();
  needs_helper_.notify_all();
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
    (heavy ? has_heavy_work_ : has_reading_).notify_all();
  } else {
    run_share(*loop);
  }
  lock.lock();
  loop->done.wait(lock, [&] { return loop->left == 0; });
  if (loop->error) std::rethrow_exception(std::move(loop->error));
}

void ThreadPool::work(bool in_reserve) {
  name_this_thread();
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

void ThreadPool::call_helpers() {
  const std::lock_guard lock(mutex_);
  if (calls_ < resting_) {
    calls_++;
    return needs_helper_.notify_one();
  }
  const int most = std::min(kHelpersPerThread * int(size_), kMostHelpers);
  if (!has_threads_ || helpers_ >= most || !may_start_helper()) return;
  try {
    threads_.emplace_back(&ThreadPool::help, this);
    helpers_++, all_helpers++;
  } catch (const std::system_error&) {
    helpers_ = kMostHelpers;  // the system has no more threads, and those at work will do
  }
}

void ThreadPool::help() {
  name_this_thread();
  std::unique_lock lock(mutex_);
  const auto oldest = [&] {
    return std::find_if(loops_.begin(), loops_.end(),
                        [](const auto& loop) { return !loop->heavy && loop->next < loop->count; });
  };
  while (has_threads_) {
    const auto found = oldest();
    if (found == loops_.end()) {
      has_reading_.wait(lock);
      continue;
    }
    const std::shared_ptr<Loop> loop = *found;
    lock.unlock();
    const bool is_needed = run_share(*loop, /*as_helper=*/true);
    lock.lock();
    if (is_needed) continue;
    resting_++;
    needs_helper_.wait(lock, [&] { return calls_ || !has_threads_; });
    resting_--, calls_ -= calls_ > 0;
  }
  all_helpers--;
}

bool ThreadPool::run_share(Loop& loop, bool as_helper) {
  int finished = 0;
  bool stays = true;
  std::exception_ptr error;
  std::optional<SleepWatch> watch;
  if (!loop.heavy && size_) watch.emplace();
  for (int index; stays && (index = loop.next++) < loop.count; finished++) {
    try {
      if (cancelled_) throw Cancelled();
      loop.body(index);
    } catch (...) {
      error = std::current_exception();
    }
    const bool has_slept = watch && watch->has_slept();
    stays = has_slept || !as_helper;
    if (has_slept && loop.next < loop.count) {
      call_helpers();
      watch.emplace();  // waiting for the mutex is not the storage's doing
    }
  }
  if (finished == 0) return stays;
  const std::lock_guard lock(mutex_);
  if (error) loop.error = std::move(error);
  if ((loop.left -= finished) == 0) loop.done.notify_one();
  return stays;
}

}  // namespace rt
