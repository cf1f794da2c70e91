// Builds ByteSources from Python's values.

#include "byte_sources.h"

namespace rt {
namespace {

PathList path_list(const std::string& root, const Array<u8>& names, const Array<i64>& starts) {
  return {root, names.data(), starts.data(), starts.size() - 1};
}

BoundByteSource of_files(const std::string& root, const Array<u8>& names, const Array<i64>& starts,
                         const Array<i64>& indices) {
  return {
      py::make_tuple(names, starts, indices),
      std::make_unique<FileSource>(path_list(root, names, starts), indices.data(), indices.size())};
}

BoundByteSource of_records(const std::string& root, const Array<u8>& names,
                           const Array<i64>& starts, const Array<Entry>& entries,
                           const Array<i64>& indices) {
  return {py::make_tuple(names, starts, entries, indices),
          std::make_unique<RecordSource>(path_list(root, names, starts), entries.data(),
                                         entries.size(), indices.data(), indices.size())};
}

std::string encoded_path(py::handle path) {
  return py::module_::import("os").attr("fsencode")(path).cast<std::string>();
}

ListSource::Item item_of(py::handle value) {
  using Item = ListSource::Item;
  if (value.is_none()) return {};
  if (py::isinstance<py::bytes>(value)) {
    const auto bytes = value.cast<std::string_view>();
    return Item::in_memory({reinterpret_cast<const u8*>(bytes.data()), bytes.size()});
  }
  if (PyMemoryView_Check(value.ptr())) {
    const Py_buffer* view = PyMemoryView_GET_BUFFER(value.ptr());
    require(PyBuffer_IsContiguous(view, 'C'), "contiguous bytes");
    return Item::in_memory({static_cast<const u8*>(view->buf), size_t(view->len)});
  }
  if (py::isinstance<Array<u8>>(value)) {
    const auto pixels = py::reinterpret_borrow<Array<u8>>(value);
    const Shape shape = {int(pixels.shape(0)), int(pixels.shape(1)), int(pixels.shape(2))};
    require(pixels.size() && shape.channels != 2 && shape.channels <= 4, "an image's shape");
    return Item::in_memory({pixels.data(), size_t(pixels.size())}, {kInterleavedRgb, shape});
  }
  if (py::isinstance<py::tuple>(value)) {
    const auto [path, offset, length] = value.cast<std::tuple<py::object, i64, i64>>();
    require(offset >= 0 && length >= 0 && length <= INT64_MAX - offset, "a valid byte range");
    return Item::range(encoded_path(path), offset, length);
  }
  return Item::file(encoded_path(value));
}

BoundByteSource of_items(const py::list& values) {
  const py::tuple owners(values);
  std::vector<ListSource::Item> items;
  items.reserve(owners.size());
  for (const py::handle value : owners) items.push_back(item_of(value));
  return {owners, std::make_unique<ListSource>(std::move(items))};
}

struct HeapBuffer final : FetchBuffer {
  std::unique_ptr<u8[]> memory;

  u8* take(size_t size) override {
    memory.reset(new u8[size]);
    return memory.get();
  }
};

py::list fetch_all(const BoundByteSource& self, Pool& pool, Array<u8> busy) {
  struct Result {
    HeapBuffer buffer;
    ByteSpan bytes;
    std::optional<Problem> problem;
  };
  require(self.source->size() == size_t(busy.size()), "one flag for each sample");
  std::vector<Result> results(busy.size());
  {
    const py::gil_scoped_release release;
    const auto fetch = [&](int i) {
      try {
        results[i].bytes = self.source->fetch(i, pool.files, results[i].buffer);
      } catch (const Problem& problem) {
        results[i].problem = problem;
      }
    };
    for_each_sample(pool, busy, fetch, /*heavy=*/false);
  }
  py::list values;
  for (const auto& [buffer, bytes, problem] : results) {
    if (!problem) {
      values.append(py::bytes(reinterpret_cast<const char*>(bytes.data), bytes.size));
    } else {
      values.append(py::cast(*problem));
    }
  }
  return values;
}

}  // namespace

void bind_byte_sources(py::module_& module) {
  py::class_<BoundByteSource>(module, "ByteSource")
      .def_static("of_files", of_files)
      .def_static("of_records", of_records)
      .def_static("of_items", of_items)
      .def("fetch_all", fetch_all);
}

}  // namespace rt
