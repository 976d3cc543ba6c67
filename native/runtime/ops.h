// The ops of a program. src/ouzel/backends/reference defines what each one computes.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "runtime/step.h"

namespace ouzel {

// The shape of some weights.
struct Matrix {
  const WeightType* type;
  size_t rows;
  size_t columns;

  size_t row_bytes() const { return columns * type->block_bytes / type->block_values; }
};

// A matrix of the trunk: consecutive tiles, all but the last of `tile_rows` rows.
struct Tiled {
  Matrix matrix;
  size_t first_tile;
  size_t tile_rows;

  size_t end_tile() const { return first_tile + ceil_div(matrix.rows, tile_rows); }
};

struct Embed {
  Value out;
  Matrix table;
  Extent stored;
  std::optional<Tiled> tied;  // the same table in the trunk, which may be resident

  void run(const Step& step) const;
  size_t scratch_bytes(size_t rows) const;
};

struct OutputRows {
  Value x, out;
  void run(const Step& step) const;
};

struct Scale {
  Value x, out;
  float factor;
  void run(const Step& step) const;
};

struct Add {
  Value a, b, out;
  void run(const Step& step) const;
};

struct RmsNorm {
  Value x, out;
  std::vector<float> weight;
  float epsilon;
  void run(const Step& step) const;
};

// One input times several matrices, all quantized or all not.
struct Matmul {
  Value x;
  std::vector<Value> outs;
  std::vector<Tiled> weights;

  void run(const Step& step) const;
  size_t scratch_bytes(size_t rows) const;
};

struct Rotation {
  Value out;
  std::vector<float> frequencies;
  void run(const Step& step) const;
};

struct Rope {
  Value x, rotation, out;
  size_t head_size;
  bool pairs_neighbours;
  void run(const Step& step) const;
};

struct Attend {
  Value queries, keys, values, out;
  size_t head_size;
  float scale;
  bool float32_state;
  size_t page_offset;  // of this op's first head in every page
  void run(const Step& step) const;
};

struct Route {
  Value scores, picks, weights;
  void run(const Step& step) const;
};

struct Experts {
  Value x, picks, weights, out;
  size_t first_expert, expert_count;  // in the expert cache
  Matrix gate, up, down;

  void run(const Step& step) const;
  size_t scratch_bytes(size_t rows) const;
};

using Op = std::variant<Embed, OutputRows, Scale, Add, RmsNorm, Matmul, Rotation, Rope, Attend,
                        Route, Experts>;

}  // namespace ouzel
