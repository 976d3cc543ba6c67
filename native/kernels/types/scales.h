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

// The rows of a plane that belong to the lanes' rows of weights.
template <class Isa>
class PlaneLanes {
 public:
  static constexpr size_t kWidened = FloatBlock::kValues;

  OUZEL_INLINE PlaneLanes(const uint8_t* plane, const WeightRows& weights, size_t first_row)
      : groups_(weights.groups), row_bytes_(groups_.row_bytes(weights.columns)) {
    OUZEL_UNROLL
    for (size_t i = 0; i < Isa::kLanes; ++i) {
      rows_[i] = plane + groups_.plane_row(at_most(first_row + i, weights.count - 1)) * row_bytes_;
    }
  }

  // The values of kWidened groups, from `group` on.
  OUZEL_INLINE Floats<Isa> widen(size_t group) const {
    const size_t at = group * groups_.value_bytes();
    OUZEL_UNROLL
    for (const uint8_t* row : rows_) __builtin_prefetch(row + at + 2 * kBandRows * row_bytes_);

    Floats<Isa> out;
    const auto keep = [&](const Floats<Isa>& values) OUZEL_INLINE_LAMBDA { out = values; };
    Gathered gathered;
    Isa::gather4(rows_, at, gathered.words);
    if (groups_.type == FloatType::kBF16) {
      BF16::unpack<Isa>(gathered, 0, keep);
    } else if (groups_.type == FloatType::kF16) {
      F16::unpack<Isa>(gathered, 0, keep);
    } else if (groups_.type == FloatType::kF32) {
      Isa::gather4(rows_, at + 16, gathered.words + 4);
      Float32::unpack<Isa>(gathered, 0, keep);
    } else {
      OUZEL_UNROLL
      for (size_t i = 0; i < kWidened; ++i) {
        out.columns[i] = low_exponents<Isa>(gathered.words[i / 4] >> i % 4 * 8);
      }
    }
    return out;
  }

 private:
  struct Gathered {  // acts like BandLanes
    typename Isa::U32 words[8];
    OUZEL_INLINE typename Isa::U32 word(size_t at) const { return words[at / 4]; }
  };

  Groups groups_;
  size_t row_bytes_;
  const uint8_t* rows_[Isa::kLanes];
};

// Calls body(column in the chunk, scales, offsets) for each kStep columns of a chunk, with the
// values for its rows from `lane` on.
template <class Isa, size_t kStep, bool kHasOffsets = false>
OUZEL_INLINE void for_each_scaled(const WeightRows& weights, const Chunk& chunk, size_t lane,
                                  auto body) {
  const PlaneLanes<Isa> scale_rows(weights.scales, weights, chunk.first_row + lane);
  const PlaneLanes<Isa> offset_rows(kHasOffsets ? weights.offsets : weights.scales, weights,
                                    chunk.first_row + lane);
  const size_t size = weights.groups.values;
  for (size_t column = chunk.first_column, group = column / size; column < chunk.end_column;) {
    const Floats<Isa> scales = scale_rows.widen(group);
    const Floats<Isa> offsets = kHasOffsets ? offset_rows.widen(group) : scales;
    for (size_t i = 0; i < scale_rows.kWidened && column < chunk.end_column; ++i) {
      for (const size_t end = at_most(++group * size, chunk.end_column); column < end;
           column += kStep) {
        body(column - chunk.first_column, scales.columns[i], offsets.columns[i]);
      }
    }
  }
}

}  // namespace ouzel
