// Python bindings for replaying recorded images, and for reading the files that may be recorded.

#include <algorithm>
#include <array>
#include <cstring>

#include "../jpeg/vetting.h"
#include "../png/pixels.h"
#include "../replay/execute.h"
#include "images.h"

namespace rt {
namespace {

// Appends the items that the bytes hold, and returns the new size.
template <class T>
size_t append(std::vector<T>& items, std::string_view bytes) {
  const size_t first = items.size(), count = bytes.size() / sizeof(T);
  items.resize(first + count);
  std::memcpy(static_cast<void*>(items.data() + first), bytes.data(), count * sizeof(T));
  return items.size();
}

using FlatGraph = std::array<std::string_view, 3>;  // nodes, outputs and tables
constexpr size_t kNodeFields = 6;
constexpr size_t kOutputsWorthReleasing = 128;  // planning fewer is quicker than passing the GIL

class Replay {
 public:
  // Joins the graphs. Their sources and outputs are numbered on from those of the one before.
  explicit Replay(const std::vector<FlatGraph>& parts) {
    std::vector<Output> outputs;
    std::vector<size_t> value_ends, output_ends, table_starts;
    for (const auto& [nodes, part_outputs, tables] : parts) {
      value_ends.push_back(append(values_, nodes));
      output_ends.push_back(append(outputs, part_outputs));
      table_starts.push_back(append(tables_, tables) - tables.size());
    }
    output_count_ = outputs.size();
    const auto release = released_if(output_count_ > kOutputsWorthReleasing);
    Graph graph = {{}, std::move(outputs), tables_.data()};
    int sources = 0;
    for (size_t part = 0, at = 0, output = 0; part < parts.size(); part++) {
      const int first_node = int(graph.nodes.size()), first_source = sources;
      for (; at < value_ends[part]; at += kNodeFields + graph.nodes.back().value_count) {
        Node& node = graph.nodes.emplace_back(node_at(at, value_ends[part]));
        sources += node.kind == kSourceNode;
        node.input += node.kind == kSourceNode ? first_source : first_node;
        node.other += node.mixes() ? first_node : int(table_starts[part]);
      }
      for (; output < output_ends[part]; output++) {
        graph.outputs[output].node += first_node, graph.outputs[output].lut += table_starts[part];
      }
    }
    units_ = compile(graph);
  }

  GpuBatch plan(py::handle batch, const Array<i64>& offsets, size_t capacity) const {
    require(size_t(offsets.size()) == output_count_, "an offset for each output");
    std::vector<const Record*> records;
    for (const Record& record : records_of(batch)) records.push_back(&record);
    const auto release = released_if(output_count_ > kOutputsWorthReleasing);
    return plan_for_gpu(units_, records, offsets.data(), capacity);
  }

  py::tuple affected_by(std::vector<int> sources) const {
    std::sort(sources.begin(), sources.end());
    const auto is_given = [&](const ResampleStep& step) {
      return std::binary_search(sources.begin(), sources.end(), step.source);
    };
    std::vector<int> units, outputs, needed;
    for (size_t i = 0; i < units_.size(); i++) {
      const Unit& unit = units_[i];
      if (std::none_of(unit.decodes.begin(), unit.decodes.end(), is_given)) continue;
      units.push_back(int(i));
      outputs.insert(outputs.end(), unit.outputs.begin(), unit.outputs.end());
      for (const ResampleStep& step : unit.decodes) needed.push_back(step.source);
    }
    std::sort(needed.begin(), needed.end());
    needed.erase(std::unique(needed.begin(), needed.end()), needed.end());
    return py::make_tuple(units, outputs, needed);
  }

  std::vector<int> run(Pool& pool, const std::vector<int>& units, py::handle batch,
                       const std::vector<int>& sources, const Array<i64>& addresses) const {
    const std::vector<Record>& rows = records_of(batch);
    require(size_t(addresses.size()) == output_count_ && rows.size() == sources.size(),
            "an address for each output, and a record for each source");
    const py::gil_scoped_release release;
    std::vector<const Record*> records(sources.empty() ? 0 : sources.back() + 1);
    for (size_t i = 0; i < sources.size(); i++) records.at(sources[i]) = &rows[i];
    std::vector<int> failed(units.size());
    pool.for_each(int(units.size()), [&](int i) {
      failed[i] = run_on_cpu(units_.at(units[i]), records, addresses.data());
    });
    failed.erase(std::remove(failed.begin(), failed.end(), -1), failed.end());
    return failed;
  }

 private:
  Node node_at(size_t at, size_t end) const {
    const double* row = &values_[at];
    require(at + kNodeFields <= end && row[5] >= 0 && at + kNodeFields + row[5] <= end,
            "complete nodes");
    return {int(row[2]), int(row[3]),       int(row[4]), int(row[0]),
            int(row[1]), row + kNodeFields, int(row[5])};
  }

  std::vector<double> values_;
  std::vector<u8> tables_;
  size_t output_count_;
  std::vector<Unit> units_;
};

py::object vet(const py::buffer& file) {
  const py::buffer_info bytes = file.request();
  const auto jpeg = vet_jpeg(static_cast<const u8*>(bytes.ptr), bytes.size);
  if (!jpeg) return py::none();
  return py::make_tuple(jpeg->width, jpeg->height, jpeg->components, jpeg->has_tags,
                        jpeg->has_odd_metadata);
}

std::optional<Array<u8>> decode_plain_png(std::string_view file, int width, int height) {
  const auto* data = reinterpret_cast<const u8*>(file.data());
  PngHeader header;
  if (!parse_png_header(data, file.size(), header) || header.depth > 8) return {};
  if (header.width != width || header.height != height) return {};
  const PngChunks chunks = list_png_chunks(data, file.size(), /*verifies_checksums=*/true);
  if (!chunks.is_regular || chunks.has_bad_checksum || chunks.has_late_metadata) return {};
  Array<u8> rgb({height, width, 3});
  u8* out = rgb.mutable_data();
  bool is_valid;
  {
    const py::gil_scoped_release release;
    const DecodedRegion decoded({{0, width}, {0, height}});
    is_valid = decode_png(header, chunks, decoded.region, decoded.pixels) == PngOutcome::kDone;
    const size_t last = decoded.size() - 1;
    for (size_t i = 0; i < last; i++) std::memcpy(out + 3 * i, &decoded.pixels[i], 4);
    std::memcpy(out + 3 * last, &decoded.pixels[last], 3);
  }
  return is_valid ? std::optional(rgb) : std::nullopt;
}

}  // namespace

void bind_replay(py::module_& module) {
  py::class_<Replay>(module, "Replay")
      .def(py::init<const std::vector<FlatGraph>&>())
      .def("plan", &Replay::plan)
      .def("affected_by", &Replay::affected_by)
      .def("run", &Replay::run);
  module.def("vet_jpeg", vet);
  module.def("decode_png", decode_plain_png);
}

}  // namespace rt
