// Python bindings for pixel operations. Python describes each operation for the whole batch, with
// an array per parameter, and this converts them to a list of operations for each image.

#include <optional>

#include "../pixel_ops/cpu.h"
#include "../runtime/gpu_batch.h"
#include "binding.h"

namespace rt {
namespace {

// A parameter that is either a scalar or an array with a value per sample. It keeps the array
// alive, and can be read without the GIL.
template <class T>
class Column {
 public:
  Column(py::handle argument, py::ssize_t count) {
    if (!py::isinstance<py::array>(argument)) {
      constant_ = argument.cast<T>();
      return;
    }
    const auto array = argument.cast<Converted<T>>();
    values_.emplace(array, count);
    owner_ = array;
  }
  T operator[](py::ssize_t i) const { return values_ ? (*values_)[i] : constant_; }

 private:
  T constant_ = {};
  std::optional<PerSample<T>> values_;
  py::object owner_;
};

// The C++ equivalent of `PixelOp` in _core/specs/pixel_ops.py.
struct PixelOpColumns {
  PixelOpColumns(const py::handle pixel_op, py::ssize_t count, int channels)
      : opcodes(pixel_op.attr("kind"), count),
        color(pixel_op.attr("color").cast<std::vector<double>>()),
        interpolation(pixel_op.attr("sampling").cast<int>()),
        like_pillow(pixel_op.attr("like_pillow").cast<bool>()),
        table(pixel_op.attr("table").cast<std::string>()) {
    table.resize(3 * 256);
    const auto read = [&](auto& columns, const py::object& argument) {
      if (argument.is_none()) return;
      for (const py::handle column : argument) columns.emplace_back(column, count);
    };
    read(values, pixel_op.attr("values"));
    read(size, pixel_op.attr("size"));
    if (const py::object argument = pixel_op.attr("partners"); !argument.is_none())
      partners.emplace(argument, count);
    if (const py::object argument = pixel_op.attr("sample_mask"); !argument.is_none())
      chosen.emplace(argument, count);
    require(values.size() <= kStepValues, "expected at most kStepValues parameters");
    require(color.size() == 1 || int(color.size()) == channels,
            "expected one color value, or one per channel");
    color.resize(channels, double(color[0]));
  }

  Column<i64> opcodes;
  std::vector<double> color;
  int interpolation;
  bool like_pillow;
  std::string table;
  std::vector<Column<double>> values;
  std::vector<Column<i64>> size;
  std::optional<Column<i64>> partners;
  std::optional<Column<bool>> chosen;
};

class PixelOps {
 public:
  PixelOps(const py::tuple& pixel_ops, Array<i64> widths, Array<i64> heights, Array<i64> starts,
           Array<i64> offsets, bool is_uint8, int channels, int output_channels, int output_element,
           int element_size, int pixel_stride, Array<u8> lut)
      : widths_(widths),
        heights_(heights),
        starts_(starts),
        offsets_(offsets),
        lut_(lut),
        count_(int(widths.size())),
        style_{is_uint8,     channels,     output_channels, output_element,
               element_size, pixel_stride, lut.data()} {
    require(count_ && heights.size() == count_ && starts.size() > count_ &&
                offsets.size() == count_ + 1,
            "expected a size and an offset for each image");
    require(output_element != kLut || lut.size() == output_channels * 256 * element_size,
            "expected a lookup table with 256 entries per channel");
    columns_.reserve(pixel_ops.size());
    for (const py::handle pixel_op : pixel_ops) columns_.emplace_back(pixel_op, count_, channels);
  }

  void run(Pool& pool, const Array<u8>& source, Array<u8> output) const {
    require(source.size() >= starts_.at(starts_.size() - 1) * (style_.is_uint8 ? 1 : 4) &&
                output.size() >= offsets_.at(count_) * style_.element_size,
            "the source or the output buffer is too small");
    const u8* in = source.data();
    u8* out = output.mutable_data();
    const py::gil_scoped_release release;
    pool.for_each(count_, [&](int i) { apply_to_image(image(i), style_, in, out); });
  }

  GpuBatch plan() const {
    const py::gil_scoped_release release;
    PixelOpPlanner planner;
    for (int i = 0; i < count_; i++) planner.add(image(i), style_);
    return GpuBatch(planner.finish());
  }

 private:
  static i64 extent_of(const Array<i64>& starts, i64 i) { return starts.at(i + 1) - starts.at(i); }

  PixelOpImage image(int i) const {
    int width = int(widths_.at(i)), height = int(heights_.at(i));
    const auto pixels = [&] { return i64(width) * height; };
    require(extent_of(starts_, i) == pixels() * style_.channels,
            "an image's size does not match its offsets");
    PixelOpImage image = {starts_.at(i), offsets_.at(i), width, height, {}};
    image.pixel_ops.reserve(columns_.size());
    for (const PixelOpColumns& column : columns_) {
      const int opcode = int(column.opcodes[i]);
      if (opcode == kNoOp || (column.chosen && !(*column.chosen)[i])) continue;
      if (!column.size.empty()) {
        require(reads_other_pixels(opcode), "only a warp may change an image's size");
        width = int(column.size.at(0)[i]), height = int(column.size.at(1)[i]);
      }
      PixelOp pixel_op = {opcode, column.interpolation, {}, column.color.data(), width, height,
                          0,      column.like_pillow};
      pixel_op.table = reinterpret_cast<const u8*>(column.table.data());
      for (size_t k = 0; k < column.values.size(); k++) pixel_op.value[k] = column.values[k][i];
      if (opcode == kMix || opcode == kFold) {
        const i64 partner = column.partners ? (*column.partners)[i] : i;
        require(extent_of(starts_, partner) == pixels() * style_.channels,
                "images that are mixed must have the same size");
        pixel_op.partner = starts_.at(partner);
      }
      image.pixel_ops.push_back(pixel_op);
    }
    const int stored_channels =
        style_.pixel_stride == 1 ? style_.output_channels : style_.pixel_stride;
    require(extent_of(offsets_, i) == pixels() * stored_channels,
            "a result's size does not match its offsets");
    return image;
  }

  Array<i64> widths_, heights_, starts_, offsets_;
  Array<u8> lut_;
  int count_;
  PixelOpStyle style_;
  std::vector<PixelOpColumns> columns_;
};

}  // namespace

void bind_pixel_ops(py::module_& module) {
  using Ints = Array<i64>;
  module.def("set_pillow_rounds",
             [](bool rounds) { installed_pillow = rounds ? kRoundingPillow : kTruncatingPillow; });
  py::class_<PixelOps>(module, "PixelOps")
      .def(py::init<const py::tuple&, Ints, Ints, Ints, Ints, bool, int, int, int, int, int,
                    Array<u8>>())
      .def("run", &PixelOps::run)
      .def("plan", &PixelOps::plan);
}

}  // namespace rt
