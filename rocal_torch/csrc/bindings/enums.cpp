// Exports the enums of csrc/shared to Python, so that their values are defined only there.

#include <utility>
#include <vector>

#include "../replay/graph.h"
#include "../shared/decoding.h"
#include "../shared/pixel_op_job.h"
#include "../shared/window.h"
#include "binding.h"

namespace rt {
namespace {

using Members = std::vector<std::pair<const char*, int>>;

void add_enum(py::module_& module, const char* name, const Members& members) {
  const py::object int_enum = py::module_::import("enum").attr("IntEnum");
  module.attr(name) = int_enum(name, members, py::arg("module") = module.attr("__name__"));
}

}  // namespace

void bind_enums(py::module_& module) {
#define RT_MEMBER(name, python_name) {#python_name, name},
  add_enum(module, "OpCode", {RT_OP_CODES(RT_MEMBER)});
#undef RT_MEMBER
  add_enum(module, "Interpolation",
           {{"NEAREST", kWarpNearest},
            {"BILINEAR", kWarpBilinear},
            {"FADED", kWarpFaded},
            {"BICUBIC", kWarpBicubic}});
  add_enum(module, "Element",
           {{"BYTE", kByte},
            {"FLOAT32", kFloat32},
            {"FLOAT16", kFloat16},
            {"BFLOAT16", kBfloat16},
            {"LUT", kLut}});
  add_enum(module, "AxisOrder",
           {{"WIDTH_FIRST", kWidthFirst},
            {"HEIGHT_FIRST_IF_THIN", kHeightFirstIfThin},
            {"HEIGHT_FIRST_IF_IT_SHRINKS_MORE", kHeightFirstIfItShrinksMore}});
  add_enum(
      module, "PaddingMode",
      {{"CONSTANT", kConstant}, {"EDGE", kEdge}, {"REFLECT", kReflect}, {"SYMMETRIC", kSymmetric}});
  add_enum(module, "NodeKind",
           {{"SOURCE", kSourceNode},
            {"CROP", kCropNode},
            {"FLIP", kFlipNode},
            {"RESIZE", kResizeNode},
            {"PIXEL_OP", kPixelOpNode}});
  add_enum(module, "ColorCode", {{"RGB", kRgb}, {"BGR", kBgr}, {"LUMA", kLuma}, {"GRAY", kGray}});
  add_enum(module, "FilterCode",
           {{"NEAREST", kNearest},
            {"BILINEAR", kBilinear},
            {"BICUBIC", kBicubic},
            {"LANCZOS", kLanczos},
            {"BOX", kBox},
            {"HAMMING", kHamming},
            {"MKS2013", kMagic2013},
            {"MKS2021", kMagic2021},
            {"GAUSSIAN", kGaussian},
            {"SHARP_BICUBIC", kSharpBicubic},
            {"ALIASED", kAliased}});
}

}  // namespace rt
