// What every kernel is told about its step. The native core fills it in, and the build copies this
// file to the kernels' folder as _step.cuh.
#pragma once

namespace ouzel::gpu {

using Byte = unsigned char;

enum ArenaId { kRowArena, kOutputArena, kLogitArena, kArenas };

constexpr int kTaskPicks = 64;

struct Row {
  int token, position, span;
  float* saved;  // the page that gets the recurrent state after this row, if any does
};

// Consecutive rows of one sequence.
struct Sequence {
  int first_row, rows, position;
  int pages[2];         // where its full pages and its window pages start in the step's table
  const float* before;  // the recurrent state, unless the position is 0
};

// The addresses of a matrix's codes, and then of any scales, offsets and biases.
struct Places {
  const Byte* planes[4];
};

// One expert's slot, and some of the picks that chose it, as row * top + rank.
struct Task {
  Places parts[3];  // gate, up and down
  int count;
  int picks[kTaskPicks];
};

// An expert that a router picked. It is one 8-byte word, so that the host never sees half of it.
struct alignas(8) Choice {
  int expert;
  float weight;
};

struct Step {
  float* arenas[kArenas];
  int strides[kArenas];  // in floats. All of a row's tensors lie together.
  int counts[kArenas];   // of rows
  int first_block;       // not 0 where a launch does only a part of its grid
  const Row* rows;
  const int* output_rows;
  const Sequence* sequences;
  Byte* const* pages;  // null where a sliding window needs the page for this step only
  Byte* spill;         // scratch in place of those pages
  float* partials;     // of split-KV attention
  const float* constants;
  const Places* tiles;
  Task* tasks;
  // These lie in the host's memory.
  const Task* posted_tasks;
  const Places* embeddings;
  Choice* choices;
};

}  // namespace ouzel::gpu
