// Packing activations into panels.
#pragma once

#include <type_traits>

#include "kernels/simd.h"

namespace ouzel {

template <class Isa>
OUZEL_INLINE void quantize(const float* x, Int8Block& block) {
  using F32 = typename Isa::F32;
  using I32 = typename Isa::I32;
  constexpr size_t kVectors = Int8Block::kValues / Isa::kLanes;

  F32 values[kVectors], largest{};
  OUZEL_UNROLL
  for (size_t i = 0; i < kVectors; ++i) {
    values[i] = load<F32>(x + i * Isa::kLanes);
    largest = Isa::max(largest, F32(I32(values[i]) & 0x7fffffff));
  }
  const float range = Isa::max_lane(largest);
  const float inverse = range > 1e-30f ? 127 / range : 0;

  I32 codes[kVectors];
  F32 sums[2] = {};  // of floats, so that a NaN reaches the result
  OUZEL_UNROLL
  for (size_t i = 0; i < kVectors; ++i) {
    const F32 rounded = values[i] * inverse + kRounder;
    codes[i] = I32(typename Isa::U32(rounded) - typename Isa::U32(Isa::splat(kRounder)));
    sums[2 * i / kVectors] += rounded - kRounder;
  }
  Isa::store_bytes(block.codes, codes);
  // These sums of small integers are exact in any order.
  for (size_t i = 0; i < 2; ++i) block.minus_half_sums[i] = -Isa::add_lanes(sums[i]);
  block.minus_sum = block.minus_half_sums[0] + block.minus_half_sums[1];
  block.scale = __builtin_isnan(block.minus_sum) ? block.minus_sum : range * (1 / 127.f);
}

// Quantizes, and puts each 16 columns in the given order.
template <class Isa, int... kOrder>
OUZEL_INLINE void quantize_in_order(const float* x, Int8Block& block) {
  using Bytes = int8_t __attribute__((vector_size(16)));
  quantize<Isa>(x, block);
  for (int8_t* half = block.codes; half < block.codes + block.kValues; half += sizeof(Bytes)) {
    const Bytes codes = load<Bytes>(half);
    store(half, __builtin_shufflevector(codes, codes, kOrder...));
  }
}

template <class Isa>
OUZEL_INLINE void quantize(const float* x, EvenOddBlock& block) {
  quantize_in_order<Isa, 0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15>(x, block);
}

template <class Isa>
OUZEL_INLINE void quantize(const float* x, ByFoursBlock& block) {
  quantize_in_order<Isa, 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15>(x, block);
}

template <class Isa>
OUZEL_INLINE void quantize(const float* x, RefinedBlock& block) {
  quantize<Isa>(x, block.rounded);
  float lost[RefinedBlock::kValues];
  for (size_t i = 0; i < block.kValues; ++i) {
    lost[i] = x[i] - block.rounded.scale * block.rounded.codes[i];
  }
  quantize<Isa>(lost, block.remainder);
}

template <class Isa, class Block>
void pack(const float* const* rows, size_t count, size_t columns, void* panel) {
  for (size_t row = 0; row < count; ++row) {
    auto* block = static_cast<Block*>(panel) + row;
    for (size_t column = 0; column < columns; column += Block::kValues, block += count) {
      if constexpr (!std::is_same_v<Block, FloatBlock>) {
        quantize<Isa>(rows[row] + column, *block);
      } else if (column + Block::kValues <= columns) [[likely]] {
        *block = load<Block>(rows[row] + column);
      } else {
        *block = {};
        std::memcpy(block, rows[row] + column, (columns - column) * sizeof(float));
      }
    }
  }
}

}  // namespace ouzel
