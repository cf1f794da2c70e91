#pragma once

#include <cstddef>
#include <memory>

namespace rt {

// Memory that one thread uses again and again, since fresh pages are slow. It is not cleared, and
// it shrinks again after a rare huge image.
template <class T>
class Scratch {
 public:
  T* take(size_t count) {
    constexpr size_t kAlwaysKept = (8 << 20) / sizeof(T);
    if (count > capacity_ || (capacity_ > kAlwaysKept && count < capacity_ / 8)) {
      items_.reset();
      capacity_ = 0;
      items_.reset(new T[count + count / 4]);
      capacity_ = count + count / 4;
    }
    return items_.get();
  }

 private:
  std::unique_ptr<T[]> items_;
  size_t capacity_ = 0;
};

}  // namespace rt
