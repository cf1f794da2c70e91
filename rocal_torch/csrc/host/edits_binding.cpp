// A batch's edits, from Python's columns to a list for each image.

#include <deque>
#include <optional>
#include <tuple>

#include "binding.h"
#include "editor.h"
#include "gpu_batch.h"

namespace rt {
namespace {

using Numbers = Converted<i64>;

// values/edits.py describes these: kind, values, colour, sampling, size and partners.
using Column = std::tuple<Numbers, std::vector<Converted<double>>, std::vector<double>, int,
                          std::optional<std::pair<Numbers, Numbers>>, std::optional<Numbers>>;

class Edits {
 public:
  Edits(const std::vector<Column>& columns, const Array<i64>& widths, const Array<i64>& heights,
        const Array<i64>& starts, const Array<i64>& offsets, bool whole, int channels,
        int output_channels, int output_element, int element_size, int pixel_stride, Array<u8> tone)
      : tone_(std::move(tone)), images_(widths.size()) {
    style_ = {whole,        channels,     output_channels, output_element,
              element_size, pixel_stride, tone_.data()};
    const py::ssize_t count = widths.size();
    require(
        count && heights.size() == count && starts.size() > count && offsets.size() == count + 1,
        "a size and a place for each image");
    require(output_element != kToned || tone_.size() == output_channels * 256 * element_size,
            "a whole tone table");
    for (py::ssize_t i = 0; i < count; i++) {
      images_[i] = {starts.at(i), offsets.at(i), int(widths.at(i)), int(heights.at(i)), {}};
    }
    for (const Column& column : columns) add(column, starts);

    const int stored_channels = pixel_stride == 1 ? output_channels : pixel_stride;
    for (py::ssize_t i = 0; i < count; i++) {
      const auto [width, height] = size_so_far(images_[i]);
      require(room_of(starts, i) == widths.at(i) * heights.at(i) * channels &&
                  room_of(offsets, i) == i64(width) * height * stored_channels,
              "images that fill their places");
    }
    source_bytes_ = starts.at(starts.size() - 1) * (whole ? 1 : 4);
    output_bytes_ = offsets.at(count) * element_size;
  }

  void run(Pool& pool, const Array<u8>& source, Array<u8> output) const {
    require(source.size() >= source_bytes_ && output.size() >= output_bytes_, "enough room");
    const u8* in = source.data();
    u8* out = output.mutable_data();
    const py::gil_scoped_release release;
    pool.for_each(int(images_.size()), [&](int i) { edit_image(images_[i], style_, in, out); });
  }

  GpuBatch plan() const {
    EditPlanner planner(style_);
    for (const EditedImage& image : images_) planner.add(image);
    return GpuBatch(planner.finish());
  }

 private:
  static i64 room_of(const Array<i64>& starts, i64 i) { return starts.at(i + 1) - starts.at(i); }

  static std::pair<int, int> size_so_far(const EditedImage& image) {
    if (image.edits.empty()) return {image.width, image.height};
    return {image.edits.back().width, image.edits.back().height};
  }

  void add(const Column& column, const Array<i64>& starts) {
    const auto& [kind, given, colour, sampling, size, partners] = column;
    const py::ssize_t count = py::ssize_t(images_.size());
    require(given.size() <= kStepValues, "no more values than a step holds");
    require(colour.size() == 1 || int(colour.size()) == style_.channels,
            "a colour for each channel");
    std::vector<double>& colours = colours_.emplace_back(colour);
    colours.resize(style_.channels, colour[0]);
    std::vector<PerSample<double>> values;
    for (const auto& value : given) values.emplace_back(value, count);
    const PerSample<i64> kinds(kind, count);
    for (py::ssize_t i = 0; i < count; i++) {
      if (kinds[i] == kNoEdit) continue;
      const auto [width, height] = size_so_far(images_[i]);
      Edit edit = {int(kinds[i]), sampling, {}, colours.data(), width, height, 0};
      for (size_t k = 0; k < values.size(); k++) edit.value[k] = values[k][i];
      if (size) {
        require(gathers(edit.kind), "a new size only from a warp");
        edit.width = int(PerSample<i64>(size->first, count)[i]);
        edit.height = int(PerSample<i64>(size->second, count)[i]);
      }
      if (edit.kind == kMix || edit.kind == kFold) {
        const i64 partner = partners ? PerSample<i64>(*partners, count)[i] : i;
        require(room_of(starts, partner) == i64(width) * height * style_.channels,
                "a partner of the same size");
        edit.partner = starts.at(partner);
      }
      images_[i].edits.push_back(edit);
    }
  }

  Array<u8> tone_;
  EditStyle style_;
  std::vector<EditedImage> images_;
  std::deque<std::vector<double>> colours_;
  i64 source_bytes_, output_bytes_;
};

}  // namespace

void bind_edits(py::module_& module) {
  using Ints = const Array<i64>&;
  py::class_<Edits>(module, "Edits")
      .def(py::init<const std::vector<Column>&, Ints, Ints, Ints, Ints, bool, int, int, int, int,
                    int, Array<u8>>())
      .def("run", &Edits::run)
      .def("plan", &Edits::plan);
}

}  // namespace rt
