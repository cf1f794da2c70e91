// Fuses a Graph into resampling and pixel operations, and divides those into independent units.
#pragma once

#include "../pixel_ops/plan.h"
#include "graph.h"

namespace rt {

// Where a result goes: to one of the graph's outputs, or else into its unit's memory.
struct Place {
  int output = -1;
  i64 offset = 0;
};

// Steps of one level depend only on lower levels. Level 0 reads the sources.
struct ResampleStep {
  int level;
  int source;  // for level 0
  i64 from;    // for other levels: the offset of an RGBX image in the unit's memory
  int from_width, from_height;
  Window window;
  ResampleStyle style;
  const u8* lut;
  Place to;
};

struct PixelOpStep {
  int level;
  PixelOpImage image;  // its source and its partners are offsets in the unit's memory
  PixelOpStyle style;
  Place to;
};

// The work for some outputs, usually all the views of one file. It shares nothing with other units.
struct Unit {
  std::vector<int> outputs;
  std::vector<ResampleStep> decodes;    // level 0, sorted by source
  std::vector<ResampleStep> resamples;  // the other levels
  std::vector<PixelOpStep> pixel_ops;
  size_t bytes = 0;  // for intermediate images
  int levels = 1;

  // Calls visit(first, count) for each run of `decodes` that has one source.
  template <class Visit>
  void for_each_source(Visit visit) const {
    for (size_t first = 0, end; first < decodes.size(); first = end) {
      for (end = first; end < decodes.size() && decodes[end].source == decodes[first].source;)
        end++;
      visit(&decodes[first], end - first);
    }
  }
};

// The result points into the graph's values and tables.
std::vector<Unit> compile(const Graph& graph);

}  // namespace rt
