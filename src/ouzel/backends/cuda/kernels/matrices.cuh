// The arguments of a product: one input, and a few matrices of one type.
#pragma once

#include "common.cuh"

// Which weights share a scale or an offset, and the FloatType of those.
struct Groups {
  int columns, rows, skipped_rows, type;
};

constexpr int kMostMatrices = 4;

struct Matrix {
  int first_block;  // of the launch
  int outputs;
  int source;  // the index of its first tile, or of its part of an expert
  int tile_rows;
  int is_transposed;
  Groups groups;
  int bias_plane, bias_type;  // the plane is 0 if there is none
  Value out;
};

struct Product {
  Value x;  // in strips, except for a narrow product
  int columns;
  int top;  // picks for each row, or 0 for the trunk
  int count;
  Matrix matrices[kMostMatrices];

  INLINE const Matrix& matrix_of(int block) const {
    int which = 0;
    while (which + 1 < count && matrices[which + 1].first_block <= block) ++which;
    return matrices[which];
  }
};
