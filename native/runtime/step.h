// What an op sees while it runs: the step's rows, their buffers, and the means to compute and read.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "kernels/kernels.h"
#include "runtime/thread_pool.h"
#include "store/expert_cache.h"
#include "store/row_reader.h"
#include "store/trunk.h"

namespace ouzel {

namespace offload {
class Offload;
}

// The KV cache of full attention, that of sliding windows, and recurrent state each have pages of
// their own size.
enum PageKind : size_t { kFullPage, kWindowPage, kRecurrentPage, kPageKinds };
constexpr int64_t kNoPage = -1;

// The positions of a sequence that an image takes. `SpanImage` in backends/base.py explains it.
struct SpanImage {
  size_t position, rows, columns;
  bool is_bidirectional;
  const float* values = nullptr;  // [rows * columns][width]
  size_t width = 0;

  size_t end() const { return position + rows * columns; }
};

// Consecutive rows of one sequence. `Span` in backends/base.py explains its pages.
struct Span {
  std::vector<int32_t> tokens;
  size_t position;  // of the first token
  size_t outputs;   // how many of the last rows need logits
  std::vector<int64_t> pages, window_pages;
  std::vector<std::pair<size_t, int64_t>> recurrent_pages;  // (position, page), in order
  std::vector<int32_t> upcoming = {};                       // the next span's likely tokens
  std::vector<SpanImage> images = {};

  void check(bool needs_window, bool needs_states) const;  // throws std::invalid_argument
};

// What a step's time is counted as, apart from waiting for reads. An op's kPhase says which.
enum Phase : size_t { kTrunkPhase, kExpertPhase, kAttentionPhase, kOtherPhase, kPhases };

// Counters of a runtime's work, summed over all steps.
struct Work {
  uint64_t weight_bytes = 0;  // that arithmetic has touched
  std::array<double, kPhases> seconds = {};
};

// The buffers that hold activations: for all rows, for those that need logits, and the logits.
enum class Arena { kRows, kOutputRows, kLogits };

// Where a tensor of [rows, width] four-byte numbers lies.
struct Value {
  Arena arena;
  size_t offset;  // in the arena, in numbers for each row: it is multiplied by the step's rows
  size_t width;
};

// One expert that a router chose for a row. src/ouzel/backends/base.py has the same layout.
struct Pick {
  int32_t expert;
  float weight;
  int32_t is_hit;
};

// The caller's record of a step's picks, [rows, layers, top]. Without `picks`, none is kept.
struct Routes {
  Pick* picks = nullptr;
  size_t layers = 0, top = 0;
};

// A bump allocator. Without memory it only measures what it would hand out.
class Scratch {
 public:
  explicit Scratch(uint8_t* memory = nullptr) : memory_(memory) {}

  template <class T>
  T* take(size_t count, size_t alignment = 64) {
    const size_t start = round_up(used_bytes_, alignment);
    used_bytes_ = start + count * sizeof(T);
    return memory_ ? reinterpret_cast<T*>(memory_ + start) : nullptr;
  }

  size_t used_bytes() const { return used_bytes_; }

 private:
  uint8_t* memory_;
  size_t used_bytes_ = 0;
};

// The bytes of scratch that the constructor of `Buffers` takes.
template <class Buffers>
size_t measure(const auto&... arguments) {
  Scratch scratch;
  Buffers(scratch, arguments...);
  return scratch.used_bytes();
}

struct Step {
  struct Row {
    size_t span;
    size_t position;
    int32_t token;
  };

  struct Sequence {
    size_t position, end;                       // of its rows in this step
    std::vector<uint8_t*> pages, window_pages;  // null where a page is absent
    std::span<const SpanImage> images = {};
  };

  // Consecutive rows of one sequence, with the recurrent state that they start from (none at
  // position 0) and the page that gets the state after them. A checkpoint ends a run.
  struct RecurrentRun {
    size_t first_row, rows, position;
    const float* before;
    float* after;
  };

  size_t held(Arena arena) const {
    return arena == Arena::kRows ? rows.size() : output_rows.size();
  }
  size_t count(Arena arena) const { return std::min(held(arena), most_rows); }

  template <class T = float>
  T* at(Value value, size_t row) const {
    float* buffer = arenas[size_t(value.arena)] + value.offset * held(value.arena);
    return reinterpret_cast<T*>(buffer + row * value.width);
  }

  void for_each(size_t count, const auto& body) const { threads.for_each(count, watch, body); }
  void for_each_run(size_t count, const auto& body) const {
    threads.for_each_run(count, watch, body);
  }

  // Calls body(row) for each row of a tensor. A few rows run on the calling thread, which saves a
  // barrier.
  void for_each_row(Value value, const auto& body) const {
    constexpr size_t kRun = 8;
    const size_t total = count(value.arena);
    for_each(ceil_div(total, kRun), [&](size_t run) {
      for (size_t row = run * kRun; row < std::min(total, (run + 1) * kRun); ++row) body(row);
    });
  }

  const Kernels& kernels;
  ThreadPool& threads;
  ReadPool& reads;
  RowReader& row_reader;
  Trunk& trunk;
  ExpertCache& experts;
  Work& work;
  Watch& watch;
  Ticket& ticket;  // for reads into scratch; it outlives an op that throws
  std::vector<Row> rows = {};
  std::vector<size_t> output_rows = {};
  std::vector<Sequence> sequences = {};  // by span
  std::vector<RecurrentRun> recurrent_runs = {};
  float* arenas[3] = {};
  uint8_t* scratch = nullptr;
  Routes routes = {};
  offload::Offload* offload = nullptr;  // a GPU that helps, if the step is large
  size_t most_rows = SIZE_MAX;  // that stateless ops compute, where a sample of the rows will do
};

}  // namespace ouzel
