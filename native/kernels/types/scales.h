// Planes of scales or offsets, which lie apart from the codes that they belong to.
#pragma once

#include "kernels/bands.h"
#include "kernels/types/floats.h"

namespace ouzel {

// E8M0 is the exponent of a float32. Its lowest code, 2^-127, reads as zero: subnormals are slow.
template <class Isa>
OUZEL_INLINE typename Isa::F32 low_exponents(typename Isa::U32 x) {
  return typename Isa::F32((x & 0xff) << 23);
}

// One value of a plane's first row, in every lane.
template <class Isa>
OUZEL_INLINE typename Isa::F32 splat_group(const uint8_t* plane, size_t group, Groups groups) {
  using F32 = typename Isa::F32;
  const auto word = typename Isa::U32{} + load<uint32_t>(plane + group * groups.value_bytes());
  if (groups.type == FloatType::kE8M0) return low_exponents<Isa>(word);
  if (groups.type == FloatType::kF16) return Isa::low_halves(word);
  return F32(groups.type == FloatType::kBF16 ? word << 16 : word);
}

// Where a row's scales start in their plane.
OUZEL_INLINE size_t scales_at(const WeightRows& weights, size_t row) {
  const Groups& groups = weights.groups;
  return (groups.has_zero_points() ? groups.skipped_rows + row : groups.plane_row(row)) *
         groups.row_bytes(weights.columns);
}

struct ScaleAndOffset {
  float scale, offset;
};

// Of a group in the first row, whose codes have `bits` bits. A zero point is the code that stands
// for zero. Without offsets or zero points, that is the middle one.
template <class Isa>
OUZEL_INLINE ScaleAndOffset scale_and_offset(const WeightRows& row, size_t group, int bits) {
  const Groups& groups = row.groups;
  const float scale = splat_group<Isa>(row.scales + scales_at(row, 0), group, groups)[0];
  if (!groups.has_offsets) return {scale, -(scale * (1 << (bits - 1)))};
  if (!groups.has_zero_points()) return {scale, splat_group<Isa>(row.offsets, group, groups)[0]};
  const uint32_t word = load<uint32_t>(row.offsets + 4 * group);
  return {scale, -(scale * int(word >> groups.skipped_rows * bits & ((1 << bits) - 1)))};
}

// The scales and offsets of the lanes' rows of weights. All types share one copy of this code.
template <class Isa>
class PlaneLanes {
 public:
  static constexpr size_t kWidened = FloatBlock::kValues;

  OUZEL_NOINLINE PlaneLanes(const WeightRows& weights, size_t first_row)
      : groups_(weights.groups), ahead_(2 * kBandRows * groups_.row_bytes(weights.columns)) {
    const size_t offset_bytes = groups_.plane_row_bytes(2, weights.columns);
    OUZEL_ROLLED
    for (size_t i = 0; i < Isa::kLanes; ++i) {
      const size_t row = at_most(first_row + i, weights.count - 1);
      scales_[i] = weights.scales + scales_at(weights, row);
      offsets_[i] = weights.offsets + groups_.plane_row(row) * offset_bytes;
      places_[i] = uint32_t((groups_.skipped_rows + row) & (groups_.rows - 1));
    }
  }

  // Each gives the values of kWidened groups, from `group` on.
  OUZEL_INLINE void scales(size_t group, Floats<Isa>& out) const { widen(scales_, group, out); }

  // As scale_and_offset has them.
  OUZEL_NOINLINE void offsets(size_t group, int bits, const Floats<Isa>& scales,
                              Floats<Isa>& out) const {
    using U32 = typename Isa::U32;
    if (groups_.has_offsets && !groups_.has_zero_points()) return widen(offsets_, group, out);
    U32 words[kWidened] = {};
    if (groups_.has_offsets) {
      Isa::gather4(offsets_, 4 * group, words);
      Isa::gather4(offsets_, 4 * group + 16, words + 4);
    }
    const U32 shifts = groups_.has_offsets ? load<U32>(places_) * uint32_t(bits) : U32{};
    const uint32_t middle = groups_.has_offsets ? 0 : 1 << (bits - 1);
    OUZEL_UNROLL
    for (size_t i = 0; i < kWidened; ++i) {
      const U32 zero_points = (words[i] >> shifts & ((1u << bits) - 1)) | middle;
      out.columns[i] = -(scales.columns[i] * to_floats<Isa>(typename Isa::I32(zero_points)));
    }
  }

 private:
  using Rows = const uint8_t * [Isa::kLanes];

  struct Gathered {  // acts like BandLanes
    typename Isa::U32 words[8];
    OUZEL_INLINE typename Isa::U32 word(size_t at) const { return words[at / 4]; }
  };

  OUZEL_NOINLINE void widen(const Rows& rows, size_t group, Floats<Isa>& out) const {
    const size_t at = group * groups_.value_bytes();
    OUZEL_UNROLL
    for (const uint8_t* row : rows) __builtin_prefetch(row + at + ahead_);

    const auto keep = [&](const Floats<Isa>& values) OUZEL_INLINE_LAMBDA {
      OUZEL_UNROLL
      for (size_t i = 0; i < kWidened; ++i) out.columns[i] = values.columns[i];
    };
    Gathered gathered;
    Isa::gather4(rows, at, gathered.words);
    if (groups_.type == FloatType::kBF16) {
      BF16::unpack<Isa>(gathered, 0, keep);
    } else if (groups_.type == FloatType::kF16) {
      F16::unpack<Isa>(gathered, 0, keep);
    } else if (groups_.type == FloatType::kF32) {
      Isa::gather4(rows, at + 16, gathered.words + 4);
      Float32::unpack<Isa>(gathered, 0, keep);
    } else {
      OUZEL_UNROLL
      for (size_t i = 0; i < kWidened; ++i) {
        out.columns[i] = low_exponents<Isa>(gathered.words[i / 4] >> i % 4 * 8);
      }
    }
  }

  Groups groups_;
  size_t ahead_;  // how far to prefetch
  Rows scales_, offsets_;
  uint32_t places_[Isa::kLanes];  // of the rows, among those that share a word of zero points
};

// Calls body(column in the chunk, scales, offsets) for each kStep columns of a chunk, with the
// values for its rows from `lane` on. A type that has offsets gives the bits of its codes.
template <class Isa, size_t kStep, int kBits = 0>
OUZEL_INLINE void for_each_scaled(const WeightRows& weights, const Chunk& chunk, size_t lane,
                                  auto body) {
  const PlaneLanes<Isa> planes(weights, chunk.first_row + lane);
  const size_t size = weights.groups.values;
  for (size_t column = chunk.first_column, group = column / size; column < chunk.end_column;) {
    Floats<Isa> scales, offsets;
    planes.scales(group, scales);
    if constexpr (kBits != 0) planes.offsets(group, kBits, scales, offsets);
    for (size_t i = 0; i < planes.kWidened && column < chunk.end_column; ++i) {
      for (const size_t end = at_most(++group * size, chunk.end_column); column < end;
           column += kStep) {
        body(column - chunk.first_column, scales.columns[i], (kBits ? offsets : scales).columns[i]);
      }
    }
  }
}

}  // namespace ouzel
