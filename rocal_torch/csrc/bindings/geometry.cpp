// Python bindings that compose crops, resizes, padding and flips into a Window for each sample.
//
// This is native code because NumPy releases the GIL in every operation on more than 500 elements.
// A batch takes about eighty operations, and passing the GIL around costs far more than they do.

#include <algorithm>
#include <cstring>
#include <tuple>

#include "../shared/window.h"
#include "binding.h"

namespace rt {
namespace {

Axis identity_axis(i64 length) { return resize_only_axis(int(length), int(length)); }

std::pair<i64, i64> range_of(const i64* values, py::ssize_t count) {
  require(count > 0, "the batch is empty");
  i64 low = *values, high = *values;
  for (py::ssize_t i = 1; i < count; i++)
    low = std::min(low, values[i]), high = std::max(high, values[i]);
  return {low, high};
}

class PackedGeometry {
 public:
  using Numbers = const Converted<i64>&;

  // Calls make(window, i) to fill in the window of each sample.
  template <class Make>
  PackedGeometry(py::ssize_t count, Make make)
      : packed({count, py::ssize_t(sizeof(Window) / sizeof(int))}), widths(count), heights(count) {
    auto* windows = reinterpret_cast<Window*>(packed.mutable_data());
    i64 *width = widths.mutable_data(), *height = heights.mutable_data();
    int cuts = 0;
    for (py::ssize_t i = 0; i < count; i++) {
      make(windows[i], i);
      const auto& [x, y] = windows[i];
      width[i] = x.view_length, height[i] = y.view_length;
      cuts |=
          x.view_start | y.view_start | (x.view_length ^ x.resized) | (y.view_length ^ y.resized);
    }
    views_all = !cuts;
    std::tie(narrowest, widest) = range_of(width, count);
    std::tie(lowest, tallest) = range_of(height, count);
  }

  static PackedGeometry of_whole(Numbers widths, Numbers heights) {
    const PerSample<i64> width(widths, widths.size()), height(heights, widths.size());
    return PackedGeometry(widths.size(), [&](Window& window, auto i) {
      window = {identity_axis(width[i]), identity_axis(height[i])};
    });
  }

  template <auto cut>
  PackedGeometry cropped(Numbers x, Numbers y, Numbers width, Numbers height) const {
    return updated([x = per_sample(x), y = per_sample(y), width = per_sample(width),
                    height = per_sample(height)](Window& window, auto i) {
      cut(window.x, x[i], width[i]), cut(window.y, y[i], height[i]);
    });
  }

  PackedGeometry padded(Numbers left, Numbers top, Numbers right, Numbers bottom) const {
    return updated([left = per_sample(left), top = per_sample(top), right = per_sample(right),
                    bottom = per_sample(bottom)](Window& window, auto i) {
      cut_view(window.x, -left[i], window.x.view_length + left[i] + right[i]);
      cut_view(window.y, -top[i], window.y.view_length + top[i] + bottom[i]);
    });
  }

  PackedGeometry resized(Numbers width, Numbers height) const {
    return updated(
        [width = per_sample(width), height = per_sample(height)](Window& window, auto i) {
          window.x.resized = window.x.view_length = int(width[i]);
          window.y.resized = window.y.view_length = int(height[i]);
        });
  }

  PackedGeometry mirrored(const Converted<bool>& selected, bool vertically, bool of_source) const {
    return updated([&, mirrors = per_sample(selected)](Window& window, auto i) {
      Axis& axis = vertically ? window.y : window.x;
      (of_source ? axis.mirror_source : axis.mirror_view) ^= mirrors[i];
    });
  }

  PackedGeometry select(Numbers samples) const {
    return PackedGeometry(samples.size(), [&](Window& window, auto i) {
      require(samples.data()[i] >= 0 && samples.data()[i] < size(),
              "a sample index is out of range");
      window = windows()[samples.data()[i]];
    });
  }

  bool have_size(Numbers width, Numbers height) const {
    const auto wanted_width = per_sample(width), wanted_height = per_sample(height);
    for (py::ssize_t i = 0; i < size(); i++) {
      if (widths.data()[i] != wanted_width[i] || heights.data()[i] != wanted_height[i])
        return false;
    }
    return true;
  }

  bool show_whole(Numbers widths, Numbers heights) const {
    const auto width = per_sample(widths), height = per_sample(heights);
    for (py::ssize_t i = 0; i < size(); i++) {
      const Window identity = {identity_axis(width[i]), identity_axis(height[i])};
      if (std::memcmp(&identity, windows() + i, sizeof identity)) return false;
    }
    return true;
  }

  Array<i64> offsets(int channels) const {
    Array<i64> starts(size() + 1);
    i64* start = starts.mutable_data();
    start[0] = 0;
    for (py::ssize_t i = 0; i < size(); i++)
      start[i + 1] = start[i] + widths.data()[i] * heights.data()[i] * channels;
    return starts;
  }

  Array<int> packed;
  Array<i64> widths, heights;
  i64 narrowest, widest, lowest, tallest;
  bool views_all;

 private:
  py::ssize_t size() const { return widths.size(); }
  const Window* windows() const { return reinterpret_cast<const Window*>(packed.data()); }

  template <class T>
  PerSample<T> per_sample(const Converted<T>& values) const {
    return {values, size()};
  }

  template <class Update>
  PackedGeometry updated(Update update) const {
    return PackedGeometry(
        size(), [&, old = windows()](Window& window, auto i) { update(window = old[i], i); });
  }
};

Array<double> resizing_matrix(int length, int resized, int filter) {
  require(length > 0 && resized > 0, "both lengths must be positive");
  const Axis axis = resize_only_axis(length, resized);
  const ResampleStyle style = {filter, kConstant, 0, 1, 1, 1, kWidthFirst};
  Array<double> matrix({resized, length});
  std::fill_n(matrix.mutable_data(), matrix.size(), 0.0);
  std::vector<int> weights(max_coefficients(axis, filter));
  for (int i = 0; i < resized; i++) {
    const Span span = compute_coefficients(axis, style, i, weights.data(), 1);
    for (int k = 0; k < span.count; k++) {
      matrix.mutable_at(i, span.first + k) = double(weights[k]) / (1 << kWeightBits);
    }
  }
  return matrix;
}

}  // namespace

void bind_geometry(py::module_& module) {
  module.def("resizing_matrix", resizing_matrix);
  py::class_<PackedGeometry>(module, "PackedGeometry")
      .def_static("whole", &PackedGeometry::of_whole)
      .def_readonly("packed", &PackedGeometry::packed)
      .def_readonly("widths", &PackedGeometry::widths)
      .def_readonly("heights", &PackedGeometry::heights)
      .def_readonly("widest", &PackedGeometry::widest)
      .def_readonly("tallest", &PackedGeometry::tallest)
      .def_readonly("narrowest", &PackedGeometry::narrowest)
      .def_readonly("lowest", &PackedGeometry::lowest)
      .def_readonly("views_all", &PackedGeometry::views_all)
      .def("cut_source", &PackedGeometry::cropped<cut_source>)
      .def("cut_view", &PackedGeometry::cropped<cut_view>)
      .def("padded", &PackedGeometry::padded)
      .def("resized", &PackedGeometry::resized)
      .def("mirrored", &PackedGeometry::mirrored)
      .def("select", &PackedGeometry::select)
      .def("have_size", &PackedGeometry::have_size)
      .def("show_whole", &PackedGeometry::show_whole)
      .def("offsets", &PackedGeometry::offsets);
}

}  // namespace rt
