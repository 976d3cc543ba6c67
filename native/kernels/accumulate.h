// The arithmetic of a product: adding one block of columns to a tile of results.
//
// These formulas, and the rule that a result adds its blocks in column order, fix every bit of it.
// Each function takes kVectors blocks of weights and kRows of activations, for sums[row][vector].
#pragma once

#include "kernels/types/unpacked.h"

namespace ouzel {

// In each group, the dot product of the centred codes is an exact integer. With fused operations:
//   term = dot * scale - minimum * (the sum of x's codes), added up over the groups
//   sum += term * x.scale
template <size_t kRows, size_t kVectors, class Isa, int kBits, size_t kGroups, bool kHasMinimum>
OUZEL_INLINE void accumulate(const Codes<Isa, kBits, kGroups, kHasMinimum>* w, const Int8Block* x,
                             typename Isa::F32* sums) {
  using I32 = typename Isa::I32;
  constexpr int kCentre = Codes<Isa, kBits, kGroups, kHasMinimum>::kCentre;
  constexpr size_t kWords = 8 / kGroups, kRun = at_most(kWords, Isa::template kRunWords<kBits>);
  typename Isa::F32 terms[kRows][kVectors];

  OUZEL_UNROLL
  for (size_t g = 0; g < kGroups; ++g) {
    I32 dots[kRows][kVectors] = {};
    OUZEL_UNROLL
    for (size_t first = g * kWords; first < (g + 1) * kWords; first += kRun) {
      I32 runs[kRows][kVectors] = {};
      OUZEL_UNROLL
      for (size_t word = first; word < first + kRun; word += Isa::kDotWords) {
        for_each_of<kRows, kVectors>([&](size_t r, size_t v) OUZEL_INLINE_LAMBDA {
          runs[r][v] =
              Isa::template dot<kBits>(runs[r][v], w[v].words + word, x[r].codes + 4 * word);
        });
      }
      for_each_of<kRows, kVectors>(
          [&](size_t r, size_t v) OUZEL_INLINE_LAMBDA { dots[r][v] += Isa::end_run(runs[r][v]); });
    }
    for_each_of<kRows, kVectors>([&](size_t r, size_t v) OUZEL_INLINE_LAMBDA {
      auto& term = terms[r][v];
      const auto minus_sum = Isa::splat(kGroups == 1 ? x[r].minus_sum : x[r].minus_half_sums[g]);
      auto dot = to_floats<Isa>(dots[r][v]);
      if constexpr (kCentre != 0) dot = Isa::fma(minus_sum, Isa::splat(kCentre), dot);  // exact
      term = g == 0 ? dot * w[v].scale[g] : Isa::fma(dot, w[v].scale[g], term);
      if constexpr (kHasMinimum) term = Isa::fma(w[v].minimum[g], minus_sum, term);
    });
  }
  for_each_of<kRows, kVectors>([&](size_t r, size_t v) OUZEL_INLINE_LAMBDA {
    auto& sum = sums[r * kVectors + v];
    sum = Isa::fma(terms[r][v], Isa::splat(x[r].scale), sum);
  });
}

template <size_t kRows, size_t kVectors, class Isa, int kBits, size_t kGroups, bool kHasMinimum>
OUZEL_INLINE void accumulate(const Codes<Isa, kBits, kGroups, kHasMinimum>* w,
                             const RefinedBlock* x, typename Isa::F32* sums) {
  OUZEL_UNROLL
  for (size_t r = 0; r < kRows; ++r) {
    accumulate<1, kVectors>(w, &x[r].rounded, sums + r * kVectors);
    accumulate<1, kVectors>(w, &x[r].remainder, sums + r * kVectors);
  }
}

// The even and the odd columns are summed apart, so that a single row does not wait on the latency
// of its fused operations.
template <size_t kRows, size_t kVectors, class Isa>
OUZEL_INLINE void accumulate(const Floats<Isa>* w, const FloatBlock* x, typename Isa::F32* sums) {
  typename Isa::F32 chains[2][kRows][kVectors];
  OUZEL_UNROLL
  for (size_t column = 0; column < 8; ++column) {
    for_each_of<kRows, kVectors>([&](size_t r, size_t v) OUZEL_INLINE_LAMBDA {
      const auto weight = w[v].columns[column], value = Isa::splat(x[r].values[column]);
      auto& chain = chains[column % 2][r][v];
      chain = column < 2 ? weight * value : Isa::fma(weight, value, chain);
    });
  }
  for_each_of<kRows, kVectors>([&](size_t r, size_t v) OUZEL_INLINE_LAMBDA {
    sums[r * kVectors + v] += chains[0][r][v] + chains[1][r][v];
  });
}

template <size_t kRows, size_t kVectors, class Isa>
OUZEL_INLINE void accumulate(const ScaledFloats<Isa>* w, const FloatBlock* x,
                             typename Isa::F32* sums) {
  typename Isa::F32 dots[kRows][kVectors];
  OUZEL_UNROLL
  for (size_t column = 0; column < 8; ++column) {
    for_each_of<kRows, kVectors>([&](size_t r, size_t v) OUZEL_INLINE_LAMBDA {
      const auto weight = w[v].values.columns[column], value = Isa::splat(x[r].values[column]);
      dots[r][v] = column == 0 ? weight * value : Isa::fma(weight, value, dots[r][v]);
    });
  }
  for_each_of<kRows, kVectors>([&](size_t r, size_t v) OUZEL_INLINE_LAMBDA {
    sums[r * kVectors + v] = Isa::fma(dots[r][v], w[v].scale, sums[r * kVectors + v]);
  });
}

}  // namespace ouzel
