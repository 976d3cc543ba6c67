// A program as kernel launches. backends/cuda/lowering.py makes it.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "store/extents.h"

namespace ouzel::gpu {

// The sizes of a step that a grid can depend on. A task is up to kTaskPicks picks of one expert.
enum Count : size_t {
  kOne,
  kRows,
  kOutputRows,
  kSequences,
  kLongestSequence,
  kTasks,
  kTaskRows,
  kCounts
};
using Counts = std::array<size_t, kCounts>;

struct Size {
  Count count;
  size_t times, per;

  unsigned in(const Counts& counts) const { return ceil_div(counts[count] * times, per); }
};

struct Launch {
  size_t kernel;
  std::array<Size, 3> grid;
  unsigned threads, shared_bytes;
  std::vector<uint8_t> arguments;
  // The launch is skipped unless the step's count of `rows` is from `fewest` to `most`.
  Count rows;
  size_t fewest, most;
  bool is_prefetch;
  // For a product with the trunk: its tiles, and the thread blocks that each takes.
  size_t first_tile;
  std::vector<unsigned> tile_blocks;
  size_t weight_bytes;
};

// The embedding lookup. Rows are read from the disk, unless the table is tied and on the GPU.
struct Embed {
  Launch launch;
  Extents stored;
  std::vector<size_t> row_bytes;  // of each plane
  size_t rows, group_rows, skipped_rows;
  std::optional<size_t> first_tile;
  size_t tile_rows;

  size_t offset(size_t plane, size_t row) const {
    return (plane ? (skipped_rows + row) / group_rows : row) * row_bytes[plane];
  }

  Extents row(size_t token) const {
    Extents row = stored;
    for (size_t i = 0; i < row.size(); ++i) {
      row[i].offset += offset(i, token), row[i].bytes = row_bytes[i];
    }
    return row;
  }
};

// A layer's routed experts. The launches run once for each batch of experts.
struct Experts {
  std::vector<Launch> launches;
  Count rows;
  size_t layer, top;
  size_t weight_bytes;  // of one expert
  size_t prefetch_top;  // how many of the next layer's picks are predicted for each row, or 0
};

// A graph segment: launches that need no help from the host once it has prepared `start`, and so
// can be one CUDA graph.
struct GraphSegment {
  std::variant<std::monostate, Embed, Experts> start;
  std::vector<Launch> launches;
};

// Up to this many rows, attention is split over the KV cache, and decoding replays CUDA graphs.
constexpr size_t kFewRows = 16;
constexpr size_t kMostRows = 4096, kPrefetchRows = 4;

struct Program {
  std::vector<std::pair<size_t, std::string>> kernels;  // the index of a module, and a name in it
  std::vector<GraphSegment> segments;
  std::array<size_t, 3> strides;      // of the arenas, in floats. The last is the vocabulary.
  size_t spill_bytes, partial_bytes;  // of attention's scratch, for each row

  const Experts* next_experts(size_t segment) const {
    while (++segment < segments.size()) {
      if (const auto* experts = std::get_if<Experts>(&segments[segment].start)) return experts;
    }
    return nullptr;
  }

  template <class Start>
  size_t most(const auto& measure) const {
    size_t most = 0;
    for (const GraphSegment& segment : segments) {
      if (const auto* start = std::get_if<Start>(&segment.start)) {
        most = std::max(most, measure(*start));
      }
    }
    return most;
  }
};

}  // namespace ouzel::gpu
