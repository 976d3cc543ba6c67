// Reading one row of a stored matrix.
#pragma once

#include "matrices.cuh"
#include "types.cuh"

template <class Type>
INLINE int row_bytes(int columns) {
  return columns / Type::kValues * Type::kBytes;
}

// The scales and offsets of a row that has them in planes of their own.
template <class Type>
class RowPlanes {
 public:
  INLINE RowPlanes(const Places& places, const Groups& groups, int row, int columns) {
    if constexpr (Type::kHasPlanes) {
      const int plane_row = (groups.skipped_rows + row) / groups.rows;
      scales_ = places.planes[1], offsets_ = places.planes[2], type_ = groups.type;
      shift_ = __popc(groups.columns - 1);  // a power of two
      first_ = plane_row * ((columns + groups.columns - 1) >> shift_);
    }
  }

  INLINE float scale(int column) const {
    return Type::kHasPlanes ? read_float(scales_, type_, first_ + (column >> shift_)) : 1;
  }

  INLINE Four apply(Four four, int column) const {
    if constexpr (!Type::kHasPlanes) return four;
    const float factor = scale(column);
    const float offset =
        Type::kHasOffsets ? read_float(offsets_, type_, first_ + (column >> shift_)) : 0;
    return {four.codes, four.scale * factor, fmaf(four.offset, factor, offset)};
  }

 private:
  const Byte *scales_ = nullptr, *offsets_ = nullptr;
  int type_ = 0, shift_ = 0, first_ = 0;
};

// Decodes a single weight, which is slow.
template <class Type>
INLINE float weight_at(const Byte* row, const RowPlanes<Type>& planes, int column) {
  const Bytes block = Bytes::at(row + column / Type::kValues * Type::kBytes);
  if constexpr (Type::kIsFloat) {
    return Type::value(block, 0) * planes.scale(column);
  } else {
    const int index = column % Type::kValues;
    const Four four = planes.apply(Type::unpack(block, index / 16, index / 4 % 4), column);
    return four.scale * (signed char)(four.codes >> index % 4 * 8) + four.offset;
  }
}
