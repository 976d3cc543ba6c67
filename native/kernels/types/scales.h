// Planes of scales or offsets, which lie apart from the codes that they belong to.
#pragma once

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

  OUZEL_INLINE PlaneLanes(const uint8_t* plane, const WeightRows& weights, Spread spread)
      : groups_(weights.groups) {
    const size_t row_bytes = groups_.row_bytes(weights.columns);
    ahead_ = row_bytes * (spread.step > 1 ? 1 : Isa::kLanes);
    OUZEL_UNROLL
    for (size_t i = 0; i < Isa::kLanes; ++i) {
      const size_t row = at_most(spread.first + i * spread.step, weights.count - 1);
      rows_[i] = plane + groups_.plane_row(row) * row_bytes;
    }
  }

  // The values of kWidened groups, from `group` on.
  OUZEL_INLINE Floats<Isa> widen(size_t group) const {
    const size_t at = group * groups_.value_bytes();
    OUZEL_UNROLL
    for (const uint8_t* row : rows_) __builtin_prefetch(row + at + ahead_);

    Floats<Isa> out;
    const auto keep = [&](const Floats<Isa>& values) OUZEL_INLINE_LAMBDA { out = values; };
    if (groups_.type == FloatType::kBF16) {
      BF16::unpack<Isa>(rows_, at, keep);
    } else if (groups_.type == FloatType::kF16) {
      F16::unpack<Isa>(rows_, at, keep);
    } else if (groups_.type == FloatType::kF32) {
      Float32::unpack<Isa>(rows_, at, keep);
    } else {
      typename Isa::U32 words[4];
      gather_words<Isa, 4>(rows_, at, words);
      OUZEL_UNROLL
      for (size_t i = 0; i < kWidened; ++i) {
        out.columns[i] = low_exponents<Isa>(words[i / 4] >> i % 4 * 8);
      }
    }
    return out;
  }

 private:
  Groups groups_;
  size_t ahead_;  // from a lane's row to its next one
  const uint8_t* rows_[Isa::kLanes];
};

// Calls body(column, scales) for each kStep columns in turn, with every lane's scale.
template <class Isa, size_t kStep>
OUZEL_INLINE void for_each_scaled(const WeightRows& weights, Spread spread, auto body) {
  const PlaneLanes<Isa> plane(weights.scales, weights, spread);
  for (size_t group = 0, column = 0; column < weights.columns; group += plane.kWidened) {
    const Floats<Isa> scales = plane.widen(group);
    for (size_t i = 0; i < plane.kWidened && column < weights.columns; ++i) {
      const size_t end = at_most(column + weights.groups.values, weights.columns);
      for (; column < end; column += kStep) body(column, scales.columns[i]);
    }
  }
}

}  // namespace ouzel
