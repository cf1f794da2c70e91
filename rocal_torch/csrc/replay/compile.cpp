#include "compile.h"

#include <algorithm>
#include <map>

#include "../resample/resampler.h"
#include "../runtime/require.h"

namespace rt {
namespace {

constexpr int kFirstOpValue = 6;  // in Node::values

struct Format {
  int channels, element_size, pixel_stride;
  const u8* lut;
};

// Returns how many bits fewer than Pillow torch's uint8 resize keeps of its weights. It stores them
// in 16 bits, scaled to fit the largest one.
int bits_that_torch_drops(const Axis& axis, const ResampleStyle& style) {
  const Axis whole = resize_only_axis(axis.length, axis.resized);
  std::vector<int> weights(max_coefficients(whole, style.filter));
  int largest = 0;
  for (int i = 0; i < whole.resized; i++) {
    const int count = compute_coefficients(whole, style, i, weights.data(), 1).count;
    largest = std::max(largest, *std::max_element(weights.begin(), weights.begin() + count));
  }
  int dropped = 0;
  while ((largest + (1 << dropped) / 2) >> dropped >= 1 << 15) dropped++;
  return dropped;
}

// A run of crops, flips, a resize and padding that one resampling step can do.
class View {
 public:
  View(int base, const Node& node)
      : base(base),
        window{resize_only_axis(node.width, node.width),
               resize_only_axis(node.height, node.height)} {}

  // Returns false, and changes nothing, if fusing the node would change a pixel.
  bool extend(const Node& node) {
    if (node.kind == kCropNode) return crop(node);
    if (node.kind == kResizeNode) return resize(node);
    for (int i = 0; i < 2; i++) {
      (only_crops() ? axis(i).mirror_source : axis(i).mirror_view) ^= node.values[i] != 0;
    }
    return true;
  }

  bool is_resized() const { return is_resized_; }

  int base;  // the node that it reads
  Window window;
  ResampleStyle style = {kNearest, kConstant, 0, 0, 0, 0, kWidthFirst};

 private:
  Axis& axis(int i) { return i ? window.y : window.x; }
  bool only_crops() const { return !is_resized_ && !is_padded_; }

  bool crop(const Node& node) {
    const i64 starts[] = {i64(node.values[0]), i64(node.values[1])};
    const i64 lengths[] = {node.width, node.height};
    bool is_inside = true, views_all = true;
    for (int i = 0; i < 2; i++) {
      is_inside &= starts[i] >= 0 && starts[i] + lengths[i] <= axis(i).view_length;
      views_all &= axis(i).view_start == 0 && axis(i).view_length == axis(i).resized;
    }
    if (!is_inside) {
      if (is_padded_ || !views_all) return false;
      is_padded_ = true;
      style.padding = int(node.values[2]), style.fill = u32(node.values[3]);
    }
    for (int i = 0; i < 2; i++)
      (only_crops() ? cut_source : cut_view)(axis(i), starts[i], lengths[i]);
    return true;
  }

  bool resize(const Node& node) {
    if (!only_crops()) return false;
    is_resized_ = true;
    style.filter = int(node.values[0]), style.axis_order = int(node.values[1]);
    for (int i = 0; i < 2; i++) {
      Axis& resized = axis(i);
      resized.resized = resized.view_length = i ? node.height : node.width;
      if (node.values[2]) resized.dropped_bits = bits_that_torch_drops(resized, style);
      if (node.value_count < 7) continue;
      const float start = float(node.values[3 + i]), end = float(node.values[5 + i]);
      require(start >= 0 && start < end && end <= resized.length, "a box within its image");
      if (start != 0 || end != resized.length) resized.box_start = start, resized.box_end = end;
    }
    return true;
  }

  bool is_resized_ = false, is_padded_ = false;
};

bool is_geometric(const Node& node) {
  return node.kind != kSourceNode && node.kind != kPixelOpNode;
}

class UnitCompiler {
 public:
  UnitCompiler(const Graph& graph, const std::vector<int>& readers, Unit& unit)
      : graph_(graph), readers_(readers), unit_(unit) {}

  void add_output(int index) {
    const Output& output = graph_.outputs[index];
    const Format format = {int(output.channels), int(output.element_size), 1,
                           graph_.tables + output.lut};
    // MixUp and CutMix use an image twice, and copying it is quicker than computing it again.
    const bool is_source = graph_.nodes[output.node].kind == kSourceNode;
    if (readers_[output.node] > 1 && !is_source) store(int(output.node), 1);
    render(int(output.node), format, {index});
  }

 private:
  struct Stored {
    i64 offset;
    int level;
  };

  // Adds the steps that compute a node, or copy it if it is stored. Returns the last one's level.
  int render(int index, const Format& format, Place to) {
    const bool is_planar = stored_.count({index, 1});
    const bool is_pixel_op = graph_.nodes[index].kind == kPixelOpNode;
    const int level = is_planar || (is_pixel_op && !stored_.count({index, 4}))
                          ? apply_pixel_ops(index, format, to)
                          : resample(index, format, to);
    unit_.levels = std::max(unit_.levels, level + 1);
    return level;
  }

  // Puts a node in the unit's memory, as RGBX for resampling or planar for pixel operations.
  Stored store(int index, int pixel_stride) {
    if (const auto found = stored_.find({index, pixel_stride}); found != stored_.end()) {
      return found->second;
    }
    const Node& node = graph_.nodes[index];
    const size_t bytes = size_t(node.width) * node.height * (pixel_stride == 1 ? 3 : 4);
    const i64 offset = add_scratch(unit_.bytes, bytes);
    const int level = render(index, {3, 1, pixel_stride, identity_lut()}, {-1, offset});
    return stored_[{index, pixel_stride}] = {offset, level};
  }

  View view_of(int index) const {
    const Node& node = graph_.nodes[index];
    if (!is_geometric(node) || stored_.count({index, 4})) return {index, node};
    View view = view_of(node.input);
    // A resized image that several nodes read is stored, so that each need not resize it again.
    const bool is_shared = view.is_resized() && readers_[node.input] > 1;
    if (is_shared || !view.extend(node)) {
      view = {node.input, graph_.nodes[node.input]};
      view.extend(node);
    }
    return view;
  }

  int resample(int index, const Format& format, Place to) {
    const View view = view_of(index);
    const Node& base = graph_.nodes[view.base];
    ResampleStep step = {0,           base.input, 0,          base.width, base.height,
                         view.window, view.style, format.lut, to};
    step.style.channels = format.channels, step.style.element_size = format.element_size;
    step.style.pixel_stride = format.pixel_stride;
    if (base.kind != kSourceNode) {
      const Stored from = store(view.base, 4);
      step.level = from.level + 1, step.from = from.offset;
    }
    (step.level ? unit_.resamples : unit_.decodes).push_back(step);
    return step.level;
  }

  int apply_pixel_ops(int index, const Format& format, Place to) {
    std::vector<PixelOp> pixel_ops;
    int level = 0;
    // Operations are fused back to the last node that is stored or has another reader.
    while (graph_.nodes[index].kind == kPixelOpNode && !stored_.count({index, 1}) &&
           (pixel_ops.empty() || readers_[index] == 1)) {
      const Node& node = graph_.nodes[index];
      PixelOp& pixel_op = pixel_ops.emplace_back(PixelOp{int(node.values[0]),
                                                         int(node.values[1]),
                                                         {},
                                                         node.values + 3,
                                                         node.width,
                                                         node.height,
                                                         0,
                                                         node.values[2] != 0});
      std::copy(node.values + kFirstOpValue, node.values + node.value_count, pixel_op.value);
      if (pixel_op.opcode == kTable) pixel_op.table = graph_.tables + node.other;
      if (node.mixes()) {
        const Stored partner = store(node.other, 1);
        pixel_op.partner = partner.offset, level = std::max(level, partner.level);
      }
      index = node.input;
    }
    std::reverse(pixel_ops.begin(), pixel_ops.end());

    const Node& input = graph_.nodes[index];
    const Stored from = store(index, 1);
    level = std::max(level, from.level) + 1;
    const PixelOpStyle style = {
        true,
        3,
        format.channels,
        is_identity_lut(format.lut, format.channels, format.element_size) ? kByte : kLut,
        format.element_size,
        format.pixel_stride,
        format.lut};
    unit_.pixel_ops.push_back(
        {level, {from.offset, 0, input.width, input.height, std::move(pixel_ops)}, style, to});
    return level;
  }

  const Graph& graph_;
  const std::vector<int>& readers_;
  Unit& unit_;
  std::map<std::pair<int, int>, Stored> stored_;
};

}  // namespace

std::vector<Unit> compile(const Graph& graph) {
  // Outputs are grouped by the last source that they read. An image that many samples use, such as
  // a background, is then computed in each unit, instead of joining all of them into one.
  const int count = int(graph.nodes.size());
  std::vector<int> readers(count), last_source(count);
  for (int i = 0; i < count; i++) {
    const Node& node = graph.nodes[i];
    const int least_values[] = {0, 4, 2, 3, kFirstOpValue};
    require(node.kind >= kSourceNode && node.kind <= kPixelOpNode && node.width > 0 &&
                node.height > 0 && node.input >= 0 && node.value_count >= least_values[node.kind] &&
                node.value_count <= kFirstOpValue + kStepValues,
            "a valid node");
    if (node.kind == kSourceNode) {
      last_source[i] = node.input;
      continue;
    }
    for (const int input : {node.input, node.mixes() ? node.other : node.input}) {
      require(input >= 0 && input < i, "inputs that come before their node");
      last_source[i] = std::max(last_source[i], last_source[input]);
    }
    readers[node.input]++;
    if (node.mixes()) readers[node.other]++;
  }

  for (const Output& output : graph.outputs) readers.at(output.node)++;

  std::vector<Unit> units;
  std::map<int, size_t> unit_of;
  for (size_t i = 0; i < graph.outputs.size(); i++) {
    const auto [entry, is_new] =
        unit_of.try_emplace(last_source.at(graph.outputs[i].node), units.size());
    if (is_new) units.emplace_back();
    units[entry->second].outputs.push_back(int(i));
  }
  for (Unit& unit : units) {
    UnitCompiler compiler(graph, readers, unit);
    for (const int output : unit.outputs) compiler.add_output(output);
    std::stable_sort(unit.decodes.begin(), unit.decodes.end(),
                     [](const auto& a, const auto& b) { return a.source < b.source; });
  }
  return units;
}

}  // namespace rt
