// Reading one row of a stored matrix.
#pragma once

#include "matrices.cuh"
#include "types.cuh"

template <class Type>
INLINE int row_bytes(int columns) {
  return columns / Type::kValues * Type::kBytes;
}

// Weights pass through shared memory, so that they are read in aligned pieces of 16 bytes however
// they lie. A staged row takes an odd number of those, so that eight rows lie in different banks.
INLINE constexpr int staged_pieces(int bytes) { return (bytes + 30) / 16 | 1; }
INLINE int lead_of(const Byte* address) { return (unsigned long long)address % 16; }

// The scales and offsets of a row that has them in planes of their own.
template <class Type>
class RowPlanes {
 public:
  INLINE RowPlanes(const Places& places, const Groups& groups, int row) {
    if constexpr (Type::kHasPlanes) {
      row += groups.skipped_rows;
      groups_ = groups, scales_ = places.planes[1], offsets_ = places.planes[2];
      first_offset_ = row / groups.rows * groups.in_row, field_ = row % groups.rows;
      first_scale_ = groups.offsets == Groups::kZeroPoints ? row * groups.in_row : first_offset_;
    }
  }

  INLINE float scale(int column) const {
    return Type::kHasPlanes ? read_float(scales_, groups_.type, first_scale_ + group(column)) : 1;
  }

  INLINE Four apply(Four four, int column) const {
    if constexpr (!Type::kHasPlanes) return four;
    const float factor = scale(column);
    const float added = Type::kHasOffsets ? offset(first_offset_ + group(column), factor) : 0;
    return {four.codes, four.scale * factor, fmaf(four.offset, factor, added)};
  }

 private:
  static constexpr int kBits = 8 * Type::kBytes / Type::kValues % 32;

  INLINE int group(int column) const { return __umulhi(column, groups_.inverse); }

  INLINE float offset(int index, float scale) const {
    if (groups_.offsets == Groups::kStored) return read_float(offsets_, groups_.type, index);
    if (groups_.offsets == Groups::kCentred) return -scale * ((1 << kBits) / 2);
    const unsigned zero_points = Bytes::at(offsets_).word(0, index);
    return -scale * (zero_points >> field_ * kBits & (1 << kBits) - 1);
  }

  Groups groups_ = {};
  const Byte *scales_ = nullptr, *offsets_ = nullptr;
  int first_scale_ = 0, first_offset_ = 0, field_ = 0;
};

// Decodes a single weight, which is slow.
template <class Type>
INLINE float weight_at(const Byte* row, const RowPlanes<Type>& planes, int column) {
  const Bytes block = Bytes::at(row + column / Type::kValues * Type::kBytes);
  if constexpr (Type::kIsFloat) {
    return Type::value(block.word(0)) * planes.scale(column);
  } else {
    const int index = column % Type::kValues;
    const Four four = planes.apply(Type::unpack(block, index / 16, index / 4 % 4), column);
    return four.scale * (signed char)(four.codes >> index % 4 * 8) + four.offset;
  }
}

// The 16 rows of weights that a warp multiplies.
struct Band {
  static constexpr int kOutputs = 16;

  Places places;
  Groups groups;
  int first_row, rows;   // within `places`
  int columns, outputs;  // of the matrix

  // Rows past the last repeat it.
  INLINE int row(int index) const { return first_row + min(index, rows - 1); }
  // A lane's upper or lower row.
  INLINE int own_row(int side) const { return row(lane_row() + 8 * side); }

  template <class Type>
  INLINE const Byte* start(int row) const {
    return places.planes[0] + row * row_bytes<Type>(columns);
  }
};

// For each of a strip's blocks, a lane's four results before the activations' scale.
using Terms = float[4][4];
