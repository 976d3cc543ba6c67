// The arguments of a product: one input, and a few matrices of one type.
#pragma once

#include "common.cuh"

// Which weights share a scale or an offset.
struct Groups {
  enum Offsets { kStored, kCentred, kZeroPoints };

  int in_row;        // how many groups a row has
  unsigned inverse;  // 2^32 over a group's columns, rounded up
  int rows, skipped_rows;
  int type;  // the FloatType of scales and offsets
  Offsets offsets;
};

constexpr int kMostMatrices = 4;

// A matrix of the trunk, one such for each head, or a part of every expert. No block crosses from
// one tile to the next, so that each tile can be streamed to a launch of its own.
struct Matrix {
  int first_block;  // of the launch
  int outputs;      // of one head
  int source;       // the index of its first tile, or of its part of an expert
  int tile_rows, tile_blocks;
  int head_blocks, head_tiles;
  Groups groups;
  int variants;  // among the constants: a factor and `skipped_rows` for each head or expert
  int bias_plane, bias_type;  // the plane is 0 if there is none
  Value out;
};

struct Product {
  // When the kernel before is not the one that writes the tasks.
  enum EarlyTasks { kNever, kUnlessPosted, kAlways };

  Value x;  // in strips, except for a narrow product
  int columns;
  int head_input;  // floats from one head's input to the next
  int top;         // picks for each row, or 0 for the trunk
  EarlyTasks early_tasks;
  int block_outputs, block_rows;
  int count;
  Matrix matrices[kMostMatrices];

  INLINE const Matrix& matrix_of(int block) const {
    int which = 0;
    while (which + 1 < count && matrices[which + 1].first_block <= block) ++which;
    return matrices[which];
  }
};
