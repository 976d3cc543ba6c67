// What every kernel is told about its step. The native core, which fills it in, includes this too.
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

// A matrix's codes, and then any scales, offsets and biases.
struct Places {
  const Byte* planes[4];
};

// One expert's slot, and some of the picks that chose it, as row * top + rank.
struct Task {
  Places parts[3];  // gate, up and down
  int count;
  int picks[kTaskPicks];
};

// One word, so that the host never sees half of it.
struct alignas(8) Choice {
  int expert;
  float weight;
};

struct Step {
  float* arenas[kArenas];
  int strides[kArenas];  // in numbers. All of a row's tensors lie together.
  int counts[kArenas];   // of rows
  int first_block;       // of a launch that does only a part of its work
  const Row* rows;
  const int* output_rows;
  const Sequence* sequences;
  Byte* const* pages;  // null where a window needs the page for this step only
  Byte* spill;         // takes the place of those
  float* partials;     // of attention over few rows
  const float* constants;
  const Places* tiles;
  Task* tasks;
  // These lie in RAM.
  const Task* posted_tasks;
  const Places* embeddings;
  Choice* choices;
};

}  // namespace ouzel::gpu
