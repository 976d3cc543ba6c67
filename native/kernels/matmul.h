// Weights of any type times a panel of activations.
//
// A block of kLanes weight rows is unpacked into registers once, and multiplied with every row of
// the panel. Each result adds its blocks in column order, so one row and many get the same bits.
#pragma once

#include <type_traits>

#include "kernels/unpacking.h"

namespace ouzel {

template <class Isa, int kBits, size_t kGroups, bool kHasOffset>
OUZEL_INLINE typename Isa::F32 accumulate(const Codes<Isa, kBits, kGroups, kHasOffset>& w,
                                          const Int8Block& x, typename Isa::F32 sum) {
  constexpr size_t kWords = 8 / kGroups;
  OUZEL_UNROLL
  for (size_t g = 0; g < kGroups; ++g) {
    const auto dot =
        Isa::template dot<kBits, kWords>(w.words + g * kWords, x.codes + 4 * g * kWords);
    if constexpr (kHasOffset) {
      sum = Isa::fma(w.offset[g], Isa::splat(kGroups == 1 ? x.sum : x.half_sums[g]), sum);
    }
    sum = Isa::fma(to_floats<Isa>(dot), w.scale[g] * x.scale, sum);
  }
  return sum;
}

// Adds a block to sums[row][vector], for kRows rows of activations and kVectors of weights. The
// block is summed in two short chains first, so that a single row does not wait on FMA latency.
template <size_t kRows, size_t kVectors, class Isa>
OUZEL_INLINE void accumulate_tile(const Floats<Isa>* w, const FloatBlock* x,
                                  typename Isa::F32* sums) {
  typename Isa::F32 chains[2][kRows * kVectors];
  OUZEL_UNROLL
  for (size_t column = 0; column < 8; ++column) {
    OUZEL_UNROLL
    for (size_t i = 0; i < kRows * kVectors; ++i) {
      const auto weight = w[i % kVectors].columns[column];
      const auto value = Isa::splat(x[i / kVectors].values[column]);
      auto& chain = chains[column % 2][i];
      chain = column < 2 ? weight * value : Isa::fma(weight, value, chain);
    }
  }
  OUZEL_UNROLL
  for (size_t i = 0; i < kRows * kVectors; ++i) sums[i] += chains[0][i] + chains[1][i];
}

template <class Isa>
OUZEL_INLINE typename Isa::F32 accumulate(const Floats<Isa>& w, const FloatBlock& x,
                                          typename Isa::F32 sum) {
  accumulate_tile<1, 1>(&w, &x, &sum);
  return sum;
}

template <class Isa, class Type>
void multiply_panel(WeightRows weights, const void* panel, size_t count, float* out,
                    size_t stride) {
  Prefetcher<Isa, Type> prefetcher(weights, 0);
  for (size_t first = 0; first < weights.count; first += Isa::kLanes) {
    typename Isa::F32 sums[kPanelRows];
    for (size_t i = 0; i < count; ++i) sums[i] = typename Isa::F32{};
    const auto* x = static_cast<const typename Type::Input*>(panel);
    unpack_rows<Isa, Type>(weights, {first, 1}, [&](const auto& w) OUZEL_INLINE_LAMBDA {
      prefetcher.advance();
      for (size_t i = 0; i < count; ++i) sums[i] = accumulate(w, x[i], sums[i]);
      x += count;
    });
    for (size_t i = 0; i < count; ++i) {
      store_some<Isa>(out + i * stride + first, weights.count - first, sums[i]);
    }
  }
}

// The product for float weights and many rows. Each multiplication loads an activation, so two
// vectors of weights share that load.
template <class Isa, class Type>
void multiply_paired(WeightRows weights, const void* panel, size_t count, float* out,
                     size_t stride) {
  constexpr size_t kRows = 3, kVectors = 2;  // their chains take 12 of AVX2's 16 registers
  const size_t bytes = row_bytes<Type>(weights);
  Prefetcher<Isa, Type> prefetcher(weights, 0, kVectors);
  for (size_t first = 0; first < weights.count; first += kVectors * Isa::kLanes) {
    const Lanes<Isa> lanes[kVectors] = {
        {weights.data, bytes, {first, 1}, weights.count},
        {weights.data, bytes, {first + Isa::kLanes, 1}, weights.count}};
    typename Isa::F32 sums[kPanelRows * kVectors];
    for (size_t i = 0; i < count * kVectors; ++i) sums[i] = typename Isa::F32{};
    const auto* x = static_cast<const FloatBlock*>(panel);
    for (size_t column = 0; column < weights.columns; column += Type::kValues, x += count) {
      Floats<Isa> w[kVectors];
      OUZEL_UNROLL
      for (size_t v = 0; v < kVectors; ++v) {
        prefetcher.advance();
        w[v] = unpack_floats<Isa, Type>(lanes[v].rows, column, weights.columns);
      }
      size_t i = 0;
      for (; i + kRows <= count; i += kRows) {
        accumulate_tile<kRows, kVectors>(w, x + i, sums + i * kVectors);
      }
      for (; i < count; ++i) {
        accumulate_tile<1, kVectors>(w, x + i, sums + i * kVectors);
      }
    }
    for (size_t i = 0; i < count * kVectors; ++i) {
      const size_t row = first + i % kVectors * Isa::kLanes;
      if (row >= weights.count) continue;
      store_some<Isa>(out + i / kVectors * stride + row, weights.count - row, sums[i]);
    }
  }
}

// The product for one row, which is bound by RAM. A core draws more from several long streams than
// from one, so each lane takes a run of consecutive weight rows, if those are long enough.
template <class Isa, class Type>
void multiply_one(WeightRows weights, const void* panel, float* out) {
  constexpr size_t kShortestStreamBytes = 6 << 10;
  const size_t passes = (weights.count + Isa::kLanes - 1) / Isa::kLanes;
  const size_t lane_bytes = passes * row_bytes<Type>(weights);
  const bool is_spread = lane_bytes >= kShortestStreamBytes;
  Prefetcher<Isa, Type> prefetcher(weights, is_spread ? lane_bytes : 0);
  for (size_t pass = 0; pass < passes; ++pass) {
    const Spread spread = is_spread ? Spread{pass, passes} : Spread{pass * Isa::kLanes, 1};
    typename Isa::F32 sum{};
    const auto* x = static_cast<const typename Type::Input*>(panel);
    unpack_rows<Isa, Type>(weights, spread, [&](const auto& w) OUZEL_INLINE_LAMBDA {
      prefetcher.advance();
      sum = accumulate(w, *x++, sum);
    });
    float sums[Isa::kLanes];
    store(sums, sum);
    for (size_t i = 0, row = spread.first; i < Isa::kLanes && row < weights.count; ++i) {
      out[row] = sums[i];
      row += spread.step;
    }
  }
}

template <class Isa, class Type>
void multiply(WeightRows weights, const void* panel, size_t count, float* out, size_t stride) {
  if (count == 1) return multiply_one<Isa, Type>(weights, panel, out);
  if constexpr (PlainFloats<Type>) {
    constexpr size_t kFewest = 8;  // rows that repay keeping the weights out of registers
    if (count >= kFewest) return multiply_paired<Isa, Type>(weights, panel, count, out, stride);
  }
  multiply_panel<Isa, Type>(weights, panel, count, out, stride);
}

// Decodes 32 weights of a row that every lane holds. Each lane extracts the code of one column.
template <class Isa, int kBits, size_t kGroups, bool kHasOffset>
OUZEL_INLINE void store_columns(const Codes<Isa, kBits, kGroups, kHasOffset>& w, float* out) {
  using I32 = typename Isa::I32;
  using U32 = typename Isa::U32;
  static constexpr uint32_t kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const U32 lanes = load<U32>(kNumbers);
  OUZEL_UNROLL
  for (size_t column = 0; column < 32; column += Isa::kLanes) {
    U32 words = w.words[column / 4];
    OUZEL_UNROLL
    for (uint32_t i = 1; i < Isa::kLanes / 4; ++i) {
      words = lanes / 4 == i ? w.words[column / 4 + i] : words;
    }
    const U32 on_top = words << (24 - lanes % 4 * 8);
    const size_t group = column * kGroups / 32;
    auto values =
        w.scale[group] * to_floats<Isa>(kBits == 8 ? I32(on_top) >> 24 : I32(on_top >> 24));
    if constexpr (kHasOffset) values += w.offset[group];
    store(out + column, values);
  }
}

template <class Isa, class Type>
void decode(WeightRows one_row, float* out) {
  using Input = typename Type::Input;
  one_row.count = 1;  // from which the compiler learns that every lane loads the same
  if constexpr (requires { Type::template decode_row<Isa>(one_row, out); }) {
    Type::template decode_row<Isa>(one_row, out);
  } else if constexpr (std::is_same_v<Input, Int8Block>) {
    unpack_rows<Isa, Type>(one_row, {0, 1}, [&](const auto& w) OUZEL_INLINE_LAMBDA {
      store_columns(w, out);
      out += Input::kValues;
    });
  } else {
    const float* end = out + one_row.columns;
    unpack_rows<Isa, Type>(one_row, {0, 1}, [&](const Floats<Isa>& w) {
      for (size_t i = 0; i < Input::kValues && out < end; ++i) *out++ = w.columns[i][0];
    });
  }
}

}  // namespace ouzel
