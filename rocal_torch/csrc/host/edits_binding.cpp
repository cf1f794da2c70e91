// A batch's edits, from Python's columns to a list for each image.

#include <optional>

#include "binding.h"
#include "editor.h"
#include "gpu_batch.h"

namespace rt {
namespace {

// One value for all samples, or an array that is kept alive. Reading it needs no GIL.
template <class T>
class Column {
 public:
  Column(py::handle given, py::ssize_t count) {
    if (!py::isinstance<py::array>(given)) {
      constant_ = given.cast<T>();
      return;
    }
    const auto array = given.cast<Converted<T>>();
    values_.emplace(array, count);
    owner_ = array;
  }
  T operator[](py::ssize_t i) const { return values_ ? (*values_)[i] : constant_; }

 private:
  T constant_ = {};
  std::optional<PerSample<T>> values_;
  py::object owner_;
};

// The twin of `Edit` in values/edits.py.
struct EditColumns {
  EditColumns(const py::handle edit, py::ssize_t count, int channels)
      : kinds(edit.attr("kind"), count),
        colour(edit.attr("colour").cast<std::vector<double>>()),
        sampling(edit.attr("sampling").cast<int>()),
        like_pillow(edit.attr("like_pillow").cast<bool>()) {
    const auto read = [&](auto& columns, const py::object& given) {
      if (given.is_none()) return;
      for (const py::handle column : given) columns.emplace_back(column, count);
    };
    read(values, edit.attr("values"));
    read(size, edit.attr("size"));
    if (const py::object given = edit.attr("partners"); !given.is_none())
      partners.emplace(given, count);
    if (const py::object given = edit.attr("chosen"); !given.is_none())
      chosen.emplace(given, count);
    require(values.size() <= kStepValues, "no more values than a step holds");
    require(colour.size() == 1 || int(colour.size()) == channels, "a colour for each channel");
    colour.resize(channels, double(colour[0]));
  }

  Column<i64> kinds;
  std::vector<double> colour;
  int sampling;
  bool like_pillow;
  std::vector<Column<double>> values;
  std::vector<Column<i64>> size;
  std::optional<Column<i64>> partners;
  std::optional<Column<bool>> chosen;
};

class Edits {
 public:
  Edits(const py::tuple& edits, Array<i64> widths, Array<i64> heights, Array<i64> starts,
        Array<i64> offsets, bool whole, int channels, int output_channels, int output_element,
        int element_size, int pixel_stride, Array<u8> tone)
      : widths_(widths),
        heights_(heights),
        starts_(starts),
        offsets_(offsets),
        tone_(tone),
        count_(int(widths.size())),
        style_{whole,        channels,     output_channels, output_element,
               element_size, pixel_stride, tone.data()} {
    require(count_ && heights.size() == count_ && starts.size() > count_ &&
                offsets.size() == count_ + 1,
            "a size and a place for each image");
    require(output_element != kToned || tone.size() == output_channels * 256 * element_size,
            "a whole tone table");
    columns_.reserve(edits.size());
    for (const py::handle edit : edits) columns_.emplace_back(edit, count_, channels);
  }

  void run(Pool& pool, const Array<u8>& source, Array<u8> output) const {
    require(source.size() >= starts_.at(starts_.size() - 1) * (style_.whole ? 1 : 4) &&
                output.size() >= offsets_.at(count_) * style_.element_size,
            "enough room");
    const u8* in = source.data();
    u8* out = output.mutable_data();
    const py::gil_scoped_release release;
    pool.for_each(count_, [&](int i) { edit_image(image(i), style_, in, out); });
  }

  GpuBatch plan() const {
    const py::gil_scoped_release release;
    EditPlanner planner(style_);
    for (int i = 0; i < count_; i++) planner.add(image(i));
    return GpuBatch(planner.finish());
  }

 private:
  static i64 room_of(const Array<i64>& starts, i64 i) { return starts.at(i + 1) - starts.at(i); }

  EditedImage image(int i) const {
    int width = int(widths_.at(i)), height = int(heights_.at(i));
    const auto pixels = [&] { return i64(width) * height; };
    require(room_of(starts_, i) == pixels() * style_.channels, "an image that fills its place");
    EditedImage image = {starts_.at(i), offsets_.at(i), width, height, {}};
    image.edits.reserve(columns_.size());
    for (const EditColumns& column : columns_) {
      const int kind = int(column.kinds[i]);
      if (kind == kNoEdit || (column.chosen && !(*column.chosen)[i])) continue;
      if (!column.size.empty()) {
        require(gathers(kind), "a new size only from a warp");
        width = int(column.size.at(0)[i]), height = int(column.size.at(1)[i]);
      }
      Edit edit = {kind,  column.sampling, {}, column.colour.data(),
                   width, height,          0,  column.like_pillow};
      for (size_t k = 0; k < column.values.size(); k++) edit.value[k] = column.values[k][i];
      if (kind == kMix || kind == kFold) {
        const i64 partner = column.partners ? (*column.partners)[i] : i;
        require(room_of(starts_, partner) == pixels() * style_.channels,
                "a partner of the same size");
        edit.partner = starts_.at(partner);
      }
      image.edits.push_back(edit);
    }
    const int stored = style_.pixel_stride == 1 ? style_.output_channels : style_.pixel_stride;
    require(room_of(offsets_, i) == pixels() * stored, "a result that fills its place");
    return image;
  }

  Array<i64> widths_, heights_, starts_, offsets_;
  Array<u8> tone_;
  int count_;
  EditStyle style_;
  std::vector<EditColumns> columns_;
};

}  // namespace

void bind_edits(py::module_& module) {
  using Ints = Array<i64>;
  py::class_<Edits>(module, "Edits")
      .def(py::init<const py::tuple&, Ints, Ints, Ints, Ints, bool, int, int, int, int, int,
                    Array<u8>>())
      .def("run", &Edits::run)
      .def("plan", &Edits::plan);
}

}  // namespace rt
