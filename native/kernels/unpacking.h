// Unpacking kLanes rows of weights at once, block by block.
#pragma once

#include <type_traits>

#include "kernels/types/unpacked.h"

namespace ouzel {

template <class Type>
OUZEL_INLINE size_t row_bytes(const WeightRows& weights) {
  return weights.columns * Type::kBytes / Type::kValues;
}

// A block of float weights. Zeros follow the last column.
template <class Isa, class Type>
OUZEL_INLINE Floats<Isa> unpack_floats(Rows rows, size_t column, size_t columns) {
  Floats<Isa> block;
  const auto keep = [&](const Floats<Isa>& w) OUZEL_INLINE_LAMBDA { block = w; };
  Type::template unpack<Isa>(rows, column * Type::kBytes / Type::kValues, keep);
  if (column + Type::kValues > columns) [[unlikely]] {
    OUZEL_UNROLL
    for (size_t i = 1; i < Type::kValues; ++i) {
      if (column + i >= columns) block.columns[i] = typename Isa::F32{};
    }
  }
  return block;
}

template <class Type>
concept PlainFloats =
    std::is_same_v<typename Type::Input, FloatBlock> && !requires { Type::kHasPlanes; };

// Emits every block of kLanes rows in order. Only float rows can end inside a block.
template <class Isa, class Type>
OUZEL_INLINE void unpack_rows(const WeightRows& weights, Spread spread, auto emit) {
  const Lanes<Isa> lanes(weights.data, row_bytes<Type>(weights), spread, weights.count);
  const Rows rows = lanes.rows;
  if constexpr (requires { Type::kHasPlanes; }) {
    Type::template unpack_planes<Isa>(weights, spread, rows, emit);
  } else {
    const size_t whole = weights.columns / Type::kValues, end = whole * Type::kBytes;
    for (size_t at = 0; at < end; at += Type::kBytes) Type::template unpack<Isa>(rows, at, emit);
    if constexpr (PlainFloats<Type>) {
      const size_t column = whole * Type::kValues;
      if (column < weights.columns) emit(unpack_floats<Isa, Type>(rows, column, weights.columns));
    }
  }
}

// Prefetches the next weights into the CPU's cache: a little with each block, for each lane in
// turn.
template <class Isa, class Type>
class Prefetcher {
 public:
  // Neighbouring rows are too short for the hardware prefetcher, so the rows after the `vectors` in
  // use are fetched as one stream. Where the lanes are `lane_bytes` apart, each is a stream of its
  // own.
  OUZEL_INLINE Prefetcher(const WeightRows& weights, size_t lane_bytes, size_t vectors = 1)
      : next_(weights.data +
              (lane_bytes ? kLeadBytes : vectors * Isa::kLanes * row_bytes<Type>(weights))),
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

}  // namespace ouzel
