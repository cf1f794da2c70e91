// The thread pool, and what keeps its threads from crashing Python as it exits.

#include <unistd.h>

#include "binding.h"

namespace rt {
namespace {

// While Python shuts down, it ends any other thread that asks for the GIL by unwinding its stack.
// In C++ code, here or in torch, that calls std::terminate. This makes such a thread sleep instead.
void park_threads_at_exit() {
  static const std::thread::id exiting = std::this_thread::get_id();
  static const std::terminate_handler previous = std::set_terminate([] {
    while (std::this_thread::get_id() != exiting) pause();
    previous();
  });
}

// Stops that unwinding before it reaches the pool, whose `catch (...)` would abort the process.
struct ParkIfUnwound {
  bool returned = false;
  ~ParkIfUnwound() {
    while (!returned) pause();
  }
};

void call_each(Pool& pool, const py::function& function, Array<u8> busy) {
  const py::gil_scoped_release release;
  for_each_sample(pool, busy, [&](int i) {
    std::optional<py::error_already_set> error;
    // This uses the C API, because pybind11's destructors would call Python during that unwinding.
    ParkIfUnwound guard;
    const PyGILState_STATE gil = PyGILState_Ensure();
    PyObject* const result = PyObject_CallFunction(function.ptr(), "i", i);
    if (!result) error.emplace();
    Py_XDECREF(result);
    PyGILState_Release(gil);
    guard.returned = true;
    if (error) throw *error;
  });
}

}  // namespace

void bind_runtime(py::module_& module) {
  py::register_exception<Cancelled>(module, "Cancelled");
  py::class_<Pool, std::unique_ptr<Pool, DeleteInOwnProcess<Pool>>>(module, "ThreadPool")
      .def(py::init<int, int>(), py::arg("threads"), py::arg("reserve") = 0)
      .def("call_each", call_each)
      .def("cancel", [](Pool& pool) { pool.cancel(), pool.pillow.stop(); })
      .def_property_readonly("size", &Pool::size)
      .def_property_readonly("has_pillow_processes",
                             [](const Pool& pool) { return pool.pillow.is_enabled(); })
      .def("enable_pillow_processes",
           [](Pool& pool, const std::vector<std::string>& command) { pool.pillow.enable(command); })
      .def("close_files", [](Pool& pool) { pool.files.close(); })
      .def(
          "join", [](Pool& pool) { pool.join(), pool.files.close(), pool.pillow.stop(); },
          py::call_guard<py::gil_scoped_release>());

  module.def("park_threads_at_exit", park_threads_at_exit);
}

}  // namespace rt
