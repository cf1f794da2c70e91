// Painting an object's mask as it appears after a sample's geometry. Each pixel's centre is taken
// back to the file's image, and looked up in the mask as it was annotated there.
#pragma once

#include "gpu_job.h"

namespace rt {

// Pixel i covers [i, i + 1).
struct Vertex {
  double x, y;
};

struct Line {
  double a, b, c;
  RT_SHARED_FUNCTION double at(Vertex point) const { return a * point.x + b * point.y + c; }
};

struct Homography {
  Line x, y, depth;

  RT_SHARED_FUNCTION Vertex of(Vertex point) const {
    const double w = depth.at(point);
    if (w == 1) return {x.at(point), y.at(point)};
    return {x.at(point) / w, y.at(point) / w};
  }
};

// A point this close to a border counts as on it, whichever way its arithmetic has rounded.
constexpr double kTie = 1e-7;

constexpr int kMaskTile = 4096;  // pixels that one thread block paints

struct MaskTask {
  Homography to_source;
  i64 output;  // byte offset of the mask, which starts as zeros
  i64 bits;    // u32 [bounds.x.count][column_words]
  i64 fences;  // Lines in the source; what lies on the negative side of one has been cut off
  int fence_count, column_words;
  Region bounds;  // of `bits`, in the source
  Region region;  // of the output: all that may be set
  int width, height;
  int first_tile;
};

RT_SHARED_FUNCTION void paint_mask_pixel(const Job& job, const MaskTask& task, int x, int y) {
  const Vertex at = task.to_source.of({x + 0.5, y + 0.5});
  const double across = at.x + kTie - task.bounds.x.first, down = at.y + kTie - task.bounds.y.first;
  if (!(across >= 0 && across < task.bounds.x.count && down >= 0 && down < task.bounds.y.count))
    return;
  const u32 word = job.at<u32>(task.bits)[i64(across) * task.column_words + int(down) / 32];
  if (!(word >> int(down) % 32 & 1)) return;
  for (int i = 0; i < task.fence_count; i++) {
    if (job.at<Line>(task.fences)[i].at(at) < -kTie) return;
  }
  job.output[task.output + i64(y) * task.width + x] = 1;
}

}  // namespace rt
