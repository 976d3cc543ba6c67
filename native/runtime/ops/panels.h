// Scratch space for rows of activations, packed in the form that one matrix's kernel takes.
#pragma once

#include <cstring>

#include "runtime/ops.h"

namespace ouzel {

// A turn of a product's parallel loop takes this many rows of weights, which make one block of the
// next product's input.
constexpr size_t kTurnRows = 32;

struct RowRange {
  size_t first, count;
};

// A thread does neighbouring turns at once, as long as they have no more results than this.
constexpr size_t kRunResults = kPanelRows * kTurnRows;

// The rows of a matrix that a thread takes at once: from turn `first` on, at most `most` turns.
inline RowRange run_of(size_t rows, RowRange panel, size_t turn_rows, size_t first, size_t most) {
  const size_t turns = std::min(most, kRunResults / turn_rows / panel.count);
  return {first * turn_rows, std::min(turns * turn_rows, rows - first * turn_rows)};
}

// Cuts `rows` evenly into the fewest panels, and returns the `index`th.
inline RowRange panel_of(size_t rows, size_t index) {
  const size_t panels = ceil_div(rows, kPanelRows), first = rows * index / panels;
  return {first, rows * (index + 1) / panels - first};
}

class Panels {
 public:
  Panels(Scratch& scratch, const Matrix& matrix, size_t rows)
      : form_(matrix.form()),
        row_bytes_(ceil_div(matrix.inputs(), form_->block_values) * form_->block_bytes),
        data_(scratch.take<uint8_t>(rows * row_bytes_)) {}

  bool suits(const Matrix& matrix) const { return matrix.form() == form_; }

  // A view of the same space that starts at `row`.
  Panels from(size_t row) const {
    Panels rest = *this;
    rest.data_ += row * row_bytes_;
    return rest;
  }

  // The memory of whole panels.
  std::span<const uint8_t> bytes(RowRange rows) const {
    return {data_ + rows.first * row_bytes_, rows.count * row_bytes_};
  }

  // Packs some columns of a panel. `source(i)` is the first of those columns in its `i`th row.
  void pack(RowRange panel, size_t first_column, size_t columns, const auto& source) const {
    const float* rows[kPanelRows];
    for (size_t i = 0; i < panel.count; ++i) rows[i] = source(i);
    const size_t skipped = first_column / form_->block_values * panel.count * form_->block_bytes;
    form_->pack(rows, panel.count, columns, data_ + panel.first * row_bytes_ + skipped);
  }

  // Fills a panel with rows that `alone` holds as panels of one row. `row_of(i)` is its `i`th.
  void gather(RowRange panel, const Panels& alone, const auto& row_of) const {
    constexpr size_t kUnit = 16;  // a copy of constant size is inlined
    static_assert(sizeof(Int8Block) % kUnit == 0 && sizeof(FloatBlock) % kUnit == 0);
    const size_t size = form_->block_bytes, count = panel.count;
    for (size_t i = 0; i < count; ++i) {
      const uint8_t *from = alone.data_ + row_of(i) * row_bytes_, *end = from + row_bytes_;
      uint8_t* to = data_ + panel.first * row_bytes_ + i * size;
      for (; from < end; from += size, to += count * size) {
        for (size_t at = 0; at < size; at += kUnit) std::memcpy(to + at, from + at, kUnit);
      }
    }
  }

  // Multiplies a panel by some rows of the weights that start at `planes`.
  void multiply(RowRange panel, const Matrix& matrix, const Planes& planes, bool is_interleaved,
                RowRange rows, float* out, size_t stride) const {
    if (matrix.transposer) {
      multiply_transposed(panel, matrix, planes, rows, out, stride);
    } else {
      matrix.type->multiply(matrix.slice(planes, rows.first, rows.count, is_interleaved),
                            data_ + panel.first * row_bytes_, panel.count, out, stride);
    }
    apply_factor(matrix.factor, out, panel.count, rows.count, stride);
  }

 private:
  void multiply_transposed(RowRange panel, const Matrix& matrix, const Planes& planes,
                           RowRange columns, float* out, size_t stride) const;

  const PanelForm* form_;
  size_t row_bytes_;
  uint8_t* data_;
};

}  // namespace ouzel
