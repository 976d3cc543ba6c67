// What every kernel is told about its step. The native core fills it in, and the build copies this
// file to the kernels' folder as _step.cuh.
#pragma once

namespace ouzel::gpu {

using Byte = unsigned char;

enum ArenaId { kRowArena, kOutputArena, kLogitArena, kArenas };

constexpr int kTaskPicks = 64;

struct Row {
  int token, position, span;
  int ahead;     // later positions that it sees in a sliding window: the rest of its image
  float* saved;  // the page that gets the recurrent state after this row, if any does
};

// The positions of a sequence that an image takes.
struct Image {
  int position, rows, columns;
};

// Consecutive rows of one sequence.
struct Sequence {
  int first_row, rows, position;
  int pages[2];         // where its full pages and its window pages start in the step's table
  const float* before;  // the recurrent state, unless the position is 0
  const Image* images;
  int image_count;
};

// The addresses of a matrix's codes, and then of any scales, offsets and biases.
struct Places {
  const Byte* planes[4];
};

// A row of a table of embeddings.
struct Lookup {
  Places places;
  int form, skipped_rows;  // which launch decodes it, and the rows before it in its group
  float factor;
};

// Where an expert lies on the GPU.
struct Slot {
  Places parts[3];  // gate, up and down
};

// One expert, and some of the picks that chose it, as row * top + rank.
struct Task : Slot {
  int expert, count;
  int picks[kTaskPicks];
};

// An expert that a router picked. It is one 8-byte word, so that the host never sees half of it.
struct alignas(8) Choice {
  int expert;
  float weight;
};

constexpr int kOddsBlock = 512, kLogitParts = 32;

struct alignas(16) BlockMass {
  float sum, most;
  unsigned count;
};

// The arguments of a draw's kernels.
struct Draw {
  float* values;  // a row of logits, which become odds
  BlockMass* masses;
  float* gathered;  // the odds that reach the floor, in any order
  float scale, floor;
  int has_logits, gathers;
};

struct DrawScratch {
  float largest[kLogitParts];
  unsigned gathered;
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
  float* partials;     // of split-KV attention
  DrawScratch* drawing;
  const float* constants;
  const Places* tiles;
  const Slot* slots;  // of the next layer's experts, if its router is to make the tasks
  Task* tasks;
  // These lie in the host's memory.
  const Task* posted_tasks;
  const Lookup* lookups;
  Choice* choices;
  float* exported;        // the experts' input, in a step where the CPU may compute some
  const float* imported;  // its results
  const int* imported_picks;
};

}  // namespace ouzel::gpu
