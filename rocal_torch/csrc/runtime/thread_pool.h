#pragma once

#include <sched.h>
#include <semaphore.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <thread>
#include <vector>

namespace rt {

struct Cancelled : std::runtime_error {
  Cancelled() : std::runtime_error("the loader was stopped") {}
};

// Runs parallel loops for any number of calling threads, oldest loop first. A pool without threads
// runs each loop on the calling thread.
//
// A `heavy` loop is CPU-bound, and any other loop reads from storage. While reads block, extra I/O
// threads join in, so that more reads are in flight. One whose reads stop blocking goes idle again.
class ThreadPool {
 public:
  // `reserve` of the threads run only heavy loops, and the I/O threads stay off that many cores.
  explicit ThreadPool(int threads, int reserve = 0);
  ~ThreadPool();

  // Calls body(0) to body(count - 1), waits for them all, and rethrows what one of them threw.
  void for_each(int count, const std::function<void(int)>& body, bool heavy = true);

  // Like for_each(), but the calling thread runs `meanwhile` before it waits.
  void for_each_during(int count, const std::function<void(int)>& body,
                       const std::function<void()>& meanwhile);

  size_t size() const { return size_; }

  // Makes every loop, present or future, skip its remaining indices and throw Cancelled.
  void cancel() { cancelled_ = true; }
  bool is_cancelled() const { return cancelled_; }

  // Waits for the loops in progress and ends the threads.
  void join();

 private:
  struct Loop;
  std::shared_ptr<Loop> start(int count, const std::function<void(int)>& body, bool heavy);
  // Waits for a loop, and returns what one of its calls threw, or null.
  std::exception_ptr wait_for(Loop& loop);
  void work(bool in_reserve);
  void run_io_thread();
  void wake_io_thread();
  // Runs indices of the loop until none are left. `quick_reads` counts this thread's reads since
  // the last one that blocked. An I/O thread leaves the loop after enough of them.
  void run_indices(Loop& loop, int& quick_reads, bool is_io_thread = false);

  std::mutex mutex_;
  std::condition_variable has_work_, has_heavy_work_;
  std::deque<std::shared_ptr<Loop>> loops_;
  std::vector<std::thread> threads_;
  const size_t size_;
  bool has_threads_;
  std::atomic<bool> cancelled_{false};

  // A condition variable would make hundreds of waking I/O threads contend for the mutex.
  sem_t wakeups_;
  std::atomic<int> idle_io_threads_{0};
  std::atomic<int> io_threads_left_;  // how many more may be started
  const std::optional<cpu_set_t> io_cores_;
  std::mutex starting_;
  std::vector<std::thread> io_threads_;
};

}  // namespace rt
