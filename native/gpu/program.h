// A program as kernel launches. backends/cuda/lowering.py makes it.
#pragma once

#include <array>
#include <numeric>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "gpu/step.cuh"
#include "runtime/ops.h"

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

// What a step may or may not do. A launch that serves one of these is skipped in the other steps.
enum Mode : unsigned {
  kAlways = 0,
  kPostsTasks = 1,  // the host makes the tasks, as some expert may be missing from the GPU
  kPrefetches = 2,
  kShares = 4,      // the CPU may compute missing experts
  kReadsAhead = 8,  // a far layer's picks are predicted too, as experts come from the disk
};
using Modes = unsigned;

struct Launch {
  size_t kernel;
  std::array<Size, 3> grid;
  unsigned threads, shared_bytes;
  std::vector<uint8_t> arguments;
  // The launch is skipped unless the step's count of `rows` is from `fewest` to `most`.
  Count rows;
  size_t fewest, most;
  Mode mode;
  // For a product with the trunk: its tiles in order, and the thread blocks that each takes.
  std::vector<std::pair<size_t, unsigned>> tiles;
  size_t weight_bytes;
};

// A table of embeddings on the disk, or a shard of one.
struct Table {
  Extents stored;
  std::vector<size_t> row_bytes;  // of each plane
  size_t rows, group_rows, skipped_rows;
  int form;
  float factor;

  size_t offset(size_t plane, size_t row) const {
    return (plane ? (skipped_rows + row) / group_rows : row) * row_bytes[plane];
  }

  Extent extent(size_t plane, size_t row) const {
    return {stored[plane].file, stored[plane].offset + offset(plane, row), row_bytes[plane]};
  }

  Lookup lookup(size_t row, const Places& places) const {
    return {places, form, int((skipped_rows + row) % group_rows), factor};
  }
};

// Where the values of images go in a row. A vision tower's pass starts with this alone.
struct ImageRows {
  size_t out_offset, width;
};

// The embedding lookup. Rows are read from the disk, unless the table is tied and on the GPU.
struct Embed {
  Launch launch;
  Table table;
  std::optional<size_t> first_tile;
  size_t tile_rows;
  ImageRows images;  // their values take the place of the result
};

struct HashNgrams {
  std::vector<Table> table;
  NgramHash by;
  size_t state_offset;  // in a recurrent page, in bytes
};

struct EmbedNgrams {
  std::vector<Launch> launches;  // one for each form of shard
};

// A layer's routed experts. The launches run once for each batch of experts.
struct Experts {
  std::vector<Launch> launches;
  Count rows;
  size_t layer, top;
  size_t weight_bytes;  // of one expert
  size_t prefetch_top;  // how many of the next layer's picks are predicted for each row, or 0
  size_t far_distance;  // to a later layer with as many predicted, or 0
  bool has_next;        // the pass has another layer of experts
  bool may_repeat;      // a row may pick an expert twice
  Launch importing;     // of the results that the CPU has computed
  std::optional<ouzel::Experts> on_cpu;  // if it gives the same bits there
};

// A graph segment: launches that need no help from the host once it has prepared `start`, and so
// can be one CUDA graph.
struct GraphSegment {
  std::variant<std::monostate, Embed, ImageRows, HashNgrams, EmbedNgrams, Experts> start;
  std::vector<Launch> launches;
};

using Pass = std::vector<GraphSegment>;

// A tower's step may have over kMostRows, as it uses none of the buffers for lookups and picks.
inline bool is_tower(const Pass& pass) {
  return std::holds_alternative<ImageRows>(pass.at(0).start);
}

// Up to this many rows, attention is split over the KV cache, and a step replays CUDA graphs.
constexpr size_t kFewRows = 16;
constexpr size_t kMostRows = 4096, kPrefetchRows = 4;

struct Kernel {
  size_t module;
  std::string name;
  unsigned shared_bytes;  // the most that a launch asks for
};

struct Program {
  std::vector<Kernel> kernels;
  Pass model, draft;
  std::array<Launch, 2> drawing;  // the kernels of drawing.cu, in order
  std::array<size_t, 3> strides;  // of the arenas, in floats. The last is the vocabulary.
  size_t partial_bytes;           // of attention's scratch, for each of a few rows

  template <class Start>
  void for_each(const auto& visit) const {
    for (const Pass* pass : {&model, &draft}) {
      for (const GraphSegment& segment : *pass) {
        if (const auto* start = std::get_if<Start>(&segment.start)) visit(*start);
      }
    }
  }

  template <class Start>
  size_t most(const auto& measure) const {
    size_t most = 0;
    for_each<Start>([&](const Start& start) { most = std::max(most, measure(start)); });
    return most;
  }
};

}  // namespace ouzel::gpu
