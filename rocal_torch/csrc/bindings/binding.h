// Utilities for all the Python bindings.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <unistd.h>

#include <optional>
#include <stdexcept>

#include "../decode/pillow_processes.h"
#include "../io/file.h"
#include "../runtime/require.h"
#include "../runtime/thread_pool.h"
#include "problem.h"

namespace py = pybind11;

namespace rt {

template <class T>
using Array = py::array_t<T, py::array::c_style>;

template <class T>
using Converted = py::array_t<T, py::array::c_style | py::array::forcecast>;

// Reads an argument that has either one value per sample or a single value for the whole batch.
template <class T>
class PerSample {
 public:
  PerSample(const Converted<T>& values, py::ssize_t count)
      : values_(values.data()), step_(values.size() != 1) {
    require(values.size() == 1 || values.size() == count, "a value for each sample");
  }
  T operator[](py::ssize_t i) const { return values_[i * step_]; }

 private:
  const T* values_;
  int step_;
};

// Releases the GIL only for a loop that is long enough to make up for the cost of reacquiring it.
inline std::optional<py::gil_scoped_release> released_if(bool is_long) {
  if (!is_long) return {};
  return std::optional<py::gil_scoped_release>(std::in_place);
}

// A deleter that does nothing in a forked child. The child has the object but not its threads, so
// joining them or taking their locks would hang.
template <class T>
struct DeleteInOwnProcess {
  pid_t owner = getpid();
  void operator()(T* object) const {
    if (owner == getpid()) delete object;
  }
};

// A thread pool that also keeps the record files and the helper processes that its threads use.
struct Pool : ThreadPool {
  using ThreadPool::ThreadPool;
  OpenFiles files;
  PillowProcesses pillow;
};

// Runs `body` for each sample on the pool. A sample's `busy` flag is set meanwhile, so that a
// timeout can name the sample. Call this without the GIL.
inline void for_each_sample(Pool& pool, Array<u8>& busy, const std::function<void(int)>& body,
                            bool heavy = true) {
  volatile u8* flags = busy.mutable_data();
  const int count = int(busy.size());
  pool.for_each(
      count,
      [&](int i) {
        flags[i] = 1;
        body(i);
        flags[i] = 0;
      },
      heavy);
}

// Looks up a path in the arrays of Python's PathTable.
inline std::string path_of(const std::string& root, const Array<u8>& names,
                           const Array<i64>& starts, i64 index) {
  require(index >= 0 && index < starts.size() - 1, "an index within the dataset");
  return root + reinterpret_cast<const char*>(names.data() + starts.data()[index]);
}

void bind_runtime(py::module_& module);
void bind_gpu(py::module_& module);
void bind_resampling(py::module_& module);
void bind_byte_sources(py::module_& module);
void bind_images(py::module_& module);
void bind_enums(py::module_& module);
void bind_rng(py::module_& module);
void bind_pixel_ops(py::module_& module);
void bind_indexing(py::module_& module);
void bind_coord_transforms(py::module_& module);
void bind_audio(py::module_& module);
void bind_videos(py::module_& module);
void bind_geometry(py::module_& module);
void bind_work(py::module_& module);
void bind_replay(py::module_& module);

}  // namespace rt
