// Weights of any type times a panel of activations.
//
// A block of kLanes weight rows is unpacked into registers once and meets every row of the panel.
// Each result takes its blocks in column order, so one row and many have the same arithmetic.
#pragma once

#include <type_traits>

#include "kernels/types/unpacked.h"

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

template <class Isa>
OUZEL_INLINE typename Isa::F32 accumulate(const Floats<Isa>& w, const FloatBlock& x,
                                          typename Isa::F32 sum) {
  // Two short chains, apart from the long one, so that a single row does not wait on latency.
  auto even = w.columns[0] * x.values[0], odd = w.columns[1] * x.values[1];
  OUZEL_UNROLL
  for (size_t i = 2; i < 8; i += 2) {
    even = Isa::fma(w.columns[i], Isa::splat(x.values[i]), even);
    odd = Isa::fma(w.columns[i + 1], Isa::splat(x.values[i + 1]), odd);
  }
  return sum + (even + odd);
}

template <class Type>
OUZEL_INLINE size_t row_bytes(const WeightRows& weights) {
  return weights.columns * Type::kBytes / Type::kValues;
}

// Emits every block of kLanes rows in order. Only float rows can end inside a block.
template <class Isa, class Type>
OUZEL_INLINE void unpack_rows(const WeightRows& weights, Spread spread, auto emit) {
  const Lanes<Isa> lanes(weights.data, row_bytes<Type>(weights), spread, weights.count);
  const Rows rows = lanes.rows;
  const size_t end = weights.columns / Type::kValues * Type::kBytes;
  if constexpr (requires { Type::kHasPlanes; }) {
    Type::template unpack_planes<Isa>(weights, spread, rows, emit);
  } else {
    for (size_t at = 0; at < end; at += Type::kBytes) Type::template unpack<Isa>(rows, at, emit);
  }
  if constexpr (std::is_same_v<typename Type::Input, FloatBlock>) {
    const size_t rest = weights.columns % Type::kValues;
    if (rest == 0) return;
    Type::template unpack<Isa>(rows, end, [&](Floats<Isa> w) {
      for (size_t i = rest; i < Type::kValues; ++i) w.columns[i] = typename Isa::F32{};
      emit(w);
    });
  }
}

// Asks for the weights that come next, a little with each block, and for the lanes in turn.
template <class Isa, class Type>
class Prefetcher {
 public:
  // Neighbouring rows are too short for the hardware to follow, so the rows after them are fetched
  // as one stream. Where the lanes are `lane_bytes` apart, each is a stream of its own.
  OUZEL_INLINE Prefetcher(const WeightRows& weights, size_t lane_bytes)
      : next_(weights.data + (lane_bytes ? kLeadBytes : Isa::kLanes * row_bytes<Type>(weights))),
        jump_(lane_bytes ? lane_bytes : kShareBytes),
        rewind_(lane_bytes ? Isa::kLanes * lane_bytes - kShareBytes : 0) {}

  OUZEL_INLINE void advance() {
    OUZEL_UNROLL
    for (size_t i = 0; i < kShareBytes; i += 64) __builtin_prefetch(next_ + i);
    next_ += jump_;
    if (++blocks_ % Isa::kLanes == 0) next_ -= rewind_;
  }

 private:
  static constexpr size_t kShareBytes =
      Isa::kLanes * Type::kBytes * Type::Input::kValues / Type::kValues;
  static constexpr size_t kLeadBytes = 192 + kShareBytes + Type::kBytes / 2;

  const uint8_t* next_;
  size_t jump_, rewind_, blocks_ = 0;
};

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

// One row is bound by RAM, from which a core draws more in several long streams than in one. So
// each lane takes a run of consecutive rows, if that makes it long enough.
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
  multiply_panel<Isa, Type>(weights, panel, count, out, stride);
}

// Stores 32 weights of a row that every lane holds. Each lane picks the code of one column.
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
