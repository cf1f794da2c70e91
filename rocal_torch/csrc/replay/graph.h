// The images that a user's data code has recorded, as a graph of operations.
//
// Every image has three uint8 channels here. A gray one has three equal ones.
#pragma once

#include <vector>

#include "../shared/pixel_op_job.h"

namespace rt {

// The comments list each kind's values.
enum NodeKind : int {
  kSourceNode,   // none; `input` is the index of the source
  kCropNode,     // left, top, the Padding for any part outside the image, and its RGBX fill
  kFlipNode,     // whether horizontally, whether vertically
  kResizeNode,   // Filter, AxisOrder, whether weights have 16 bits, and optionally Pillow's box
  kPixelOpNode,  // OpCode, Interpolation, like_pillow, red, green, blue, and the opcode's values
};

struct Node {
  int kind;
  int width, height;  // of the result
  int input;          // an earlier node
  int other;          // for kMix an earlier node, and for kTable a byte offset in Graph::tables
  const double* values;
  int value_count;

  bool mixes() const { return kind == kPixelOpNode && value_count > 0 && values[0] == kMix; }
};

// An image to deliver: planar, and converted through a lookup table.
struct Output {
  i64 node, channels, element_size;
  i64 lut;  // byte offset in Graph::tables
};

struct Graph {
  std::vector<Node> nodes;
  std::vector<Output> outputs;
  const u8* tables;
};

}  // namespace rt
