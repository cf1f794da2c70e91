// What the files that face Python share.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <stdexcept>

namespace py = pybind11;

namespace rt {

template <class T>
using Array = py::array_t<T, py::array::c_style>;

inline void require(bool condition, const char* what) {
  if (!condition) throw std::logic_error(std::string("a bug in rocal_torch: ") + what);
}

void bind_indexing(py::module_& module);
void bind_windows(py::module_& module);

}  // namespace rt
