// Several callers share one pool while it runs, throws, is cancelled and is joined.

#include <unistd.h>

#include <cstdio>
#include <numeric>

#include "../../rocal_torch/csrc/runtime/thread_pool.h"

int main() {
  std::atomic<int> complete{0}, failed{0}, wrong{0};
  for (int round = 0; round < 60; round++) {
    rt::ThreadPool pool(round % 5, round % 4);
    std::vector<std::thread> callers;
    for (int caller = 0; caller < 4; caller++) {
      callers.emplace_back([&] {
        for (int count = 0; count < 40; count++) {
          std::vector<int> visits(count);
          try {
            const auto visit = [&](int i) {
              visits[i]++;
              if (count % 6 == 0 && i % 5) usleep(200);  // slow storage starts the I/O threads
              if (count % 7 == 0 && i == 3) throw std::out_of_range("planted");
            };
            const auto meanwhile = [&] {
              if (count % 8 == 1) throw std::out_of_range("planted");
            };
            if (count % 4 == 1)
              pool.for_each_during(count, visit, meanwhile);
            else
              pool.for_each(count, visit, count % 2);
            complete++;
            wrong += visits != std::vector<int>(count, 1) || (count && count % 7 == 0);
          } catch (const std::out_of_range&) {
            failed++;
          } catch (const rt::Cancelled&) {
            wrong += round % 3 != 1;
          }
        }
      });
    }
    if (round % 3 == 1) pool.cancel();
    if (round % 3 == 2) pool.join();
    for (std::thread& caller : callers) caller.join();
  }
  std::printf("%d %d %d\n", complete.load(), failed.load(), wrong.load());
}
