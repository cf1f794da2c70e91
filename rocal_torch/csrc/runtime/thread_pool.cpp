#include "thread_pool.h"

#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <system_error>

namespace rt {
namespace {

// A core reads a file in about 60 us, so this many I/O threads hide 2 ms of latency.
constexpr int kIoThreadsPerThread = 32;
constexpr int kMaxIoThreads = 320;  // at 2 ms per read, 256 and 384 were both slower
constexpr long kNotableMicroseconds = 100;
// With this value, the number of I/O threads grows once a tenth of the reads block.
constexpr int kQuickReadsToIdle = 8;

// Counted across pools, since each I/O thread holds a file open and that limit is per process.
std::atomic<rlim_t> all_io_threads{0};

bool may_start_io_thread() {
  rlimit limit;
  return getrlimit(RLIMIT_NOFILE, &limit) == 0 && all_io_threads < limit.rlim_cur / 4;
}

void name_this_thread() { pthread_setname_np(pthread_self(), "rocal_torch"); }

// The cores that this thread may run on, minus `spared`. Empty unless more than half would remain.
std::optional<cpu_set_t> cores_without(int spared) {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) || CPU_COUNT(&cores) <= 2 * spared) return {};
  for (int core = CPU_SETSIZE - 1; spared > 0; core--) {
    spared -= CPU_ISSET(core, &cores);
    CPU_CLR(core, &cores);
  }
  return cores;
}

// Detects that a thread has blocked, as opposed to computing or waiting for a core.
class SleepWatch {
 public:
  // Whether the thread has blocked since the last call.
  bool has_slept() {
    const auto now = std::chrono::steady_clock::now();
    const long elapsed = std::chrono::duration_cast<std::chrono::microseconds>(now - time_).count();
    time_ = now;
    if (elapsed < kNotableMicroseconds) return false;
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
  std::atomic<int> left;
  // Guarded by the pool's mutex:
  std::exception_ptr error;
  std::condition_variable done;
};

ThreadPool::ThreadPool(int threads, int reserve)
    : size_(threads),
      has_threads_(threads > 0),
      io_threads_left_(std::min(kIoThreadsPerThread * threads, kMaxIoThreads)),
      io_cores_(cores_without(reserve)) {
  sem_init(&wakeups_, 0, 0);
  try {
    for (int i = 0; i < threads; i++) {
      threads_.emplace_back(&ThreadPool::work, this, i > 0 && i >= threads - reserve);
    }
  } catch (...) {
    join();
    throw;
  }
}

ThreadPool::~ThreadPool() {
  join();
  sem_destroy(&wakeups_);
}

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
  threads.clear();
  {
    const std::lock_guard lock(starting_);
    io_threads_left_ = 0;
    threads.swap(io_threads_);
  }
  for (size_t i = 0; i < threads.size(); i++) sem_post(&wakeups_);
  for (std::thread& thread : threads) thread.join();
}

void ThreadPool::for_each(int count, const std::function<void(int)>& body, bool heavy) {
  if (count == 0) return;
  if (const auto error = wait_for(*start(count, body, heavy))) std::rethrow_exception(error);
}

void ThreadPool::for_each_during(int count, const std::function<void(int)>& body,
                                 const std::function<void()>& meanwhile) {
  const std::shared_ptr<Loop> loop = start(count, body, /*heavy=*/true);
  try {
    meanwhile();
  } catch (...) {
    wait_for(*loop);
    throw;
  }
  if (const auto error = wait_for(*loop)) std::rethrow_exception(error);
}

std::shared_ptr<ThreadPool::Loop> ThreadPool::start(int count, const std::function<void(int)>& body,
                                                    bool heavy) {
  const auto loop = std::make_shared<Loop>(count, body, heavy);
  std::unique_lock lock(mutex_);
  const bool shared = has_threads_;
  if (shared) loops_.push_back(loop);
  lock.unlock();
  if (shared) {
    has_work_.notify_all();
    if (heavy) has_heavy_work_.notify_all();
  } else {
    int quick_reads = kQuickReadsToIdle;
    run_indices(*loop, quick_reads);
  }
  return loop;
}

std::exception_ptr ThreadPool::wait_for(Loop& loop) {
  std::unique_lock lock(mutex_);
  loop.done.wait(lock, [&] { return loop.left == 0; });
  return std::move(loop.error);
}

void ThreadPool::work(bool in_reserve) {
  name_this_thread();
  std::unique_lock lock(mutex_);
  const auto oldest = [&] {
    return std::find_if(loops_.begin(), loops_.end(),
                        [&](const auto& loop) { return loop->heavy || !in_reserve; });
  };
  for (int quick_reads = kQuickReadsToIdle;;) {
    (in_reserve ? has_heavy_work_ : has_work_).wait(lock, [&] {
      return !has_threads_ || oldest() != loops_.end();
    });
    if (oldest() == loops_.end()) return;
    const std::shared_ptr<Loop> loop = *oldest();
    lock.unlock();
    run_indices(*loop, quick_reads);
    lock.lock();
    loops_.erase(std::remove(loops_.begin(), loops_.end(), loop), loops_.end());
  }
}

void ThreadPool::wake_io_thread() {
  for (int idle = idle_io_threads_; idle > 0;) {
    if (idle_io_threads_.compare_exchange_weak(idle, idle - 1)) return void(sem_post(&wakeups_));
  }
  if (!io_threads_left_) return;
  const std::unique_lock lock(starting_, std::try_to_lock);
  if (!lock || !io_threads_left_ || !may_start_io_thread()) return;
  try {
    io_threads_.emplace_back(&ThreadPool::run_io_thread, this);
    io_threads_left_--, all_io_threads++;
  } catch (const std::system_error&) {
    io_threads_left_ = 0;  // the system allows no more threads, so go on with the existing ones
  }
}

void ThreadPool::run_io_thread() {
  name_this_thread();
  if (io_cores_) sched_setaffinity(0, sizeof *io_cores_, &*io_cores_);
  for (int quick_reads = 1;;) {
    std::unique_lock lock(mutex_);
    if (!has_threads_) break;
    const auto found = std::find_if(loops_.begin(), loops_.end(), [](const auto& loop) {
      return !loop->heavy && loop->next < loop->count;
    });
    const std::shared_ptr<Loop> loop = found == loops_.end() ? nullptr : *found;
    lock.unlock();
    if (loop) run_indices(*loop, quick_reads, /*is_io_thread=*/true);
    if (loop && quick_reads < kQuickReadsToIdle) continue;
    idle_io_threads_++;
    while (sem_wait(&wakeups_)) continue;  // interrupted by a signal
    quick_reads = std::min(quick_reads, 1);
  }
  all_io_threads--;
}

void ThreadPool::run_indices(Loop& loop, int& quick_reads, bool is_io_thread) {
  int finished = 0;
  std::exception_ptr error;
  std::optional<SleepWatch> watch;
  if (!loop.heavy && size_) watch.emplace();
  for (int index; (index = loop.next++) < loop.count;) {
    // Do this before the read, so that I/O threads wake each other while the read blocks.
    if (watch && quick_reads == 0 && loop.next < loop.count) {
      wake_io_thread();
      watch.emplace();  // starting a thread may sleep too
    }
    try {
      if (cancelled_) throw Cancelled();
      loop.body(index);
    } catch (...) {
      error = std::current_exception();
    }
    finished++;
    if (watch) quick_reads = watch->has_slept() ? 0 : std::min(quick_reads + 1, kQuickReadsToIdle);
    if (is_io_thread && quick_reads == kQuickReadsToIdle) break;
  }
  if (error) {
    const std::lock_guard lock(mutex_);
    loop.error = std::move(error);
  }
  if (finished && (loop.left -= finished) == 0) {
    const std::lock_guard lock(mutex_);
    loop.done.notify_one();
  }
}

}  // namespace rt
