// Weighted sums of rows: the product with a matrix that is stored as [inputs, outputs].
#pragma once

#include "kernels/types/floats.h"

namespace ouzel {

template <class Isa, FloatType kType>
void mix_as(const FloatRows& rows, const FloatBlock* weights, size_t count, float* out,
            size_t stride) {
  using F32 = typename Isa::F32;
  constexpr size_t kBytes = kType == FloatType::kF32 ? 4 : 2;
  for (size_t column = 0; column < rows.width; column += Isa::kLanes) {
    const size_t left = rows.width - column;
    F32 values[FloatBlock::kValues];
    OUZEL_UNROLL
    for (size_t i = 0; i < FloatBlock::kValues; ++i) {
      const uint8_t* from = rows.data + at_most(i, rows.count - 1) * rows.stride + column * kBytes;
      uint8_t last[sizeof(F32)];
      if (left < Isa::kLanes) [[unlikely]] {
        std::memset(last, 0, sizeof last);
        from = static_cast<uint8_t*>(std::memcpy(last, from, left * kBytes));
      }
      __builtin_prefetch(from + FloatBlock::kValues * rows.stride);
      values[i] = load_floats<Isa, kType>(from);
    }
    for (size_t row = 0; row < count; ++row) {
      float* to = out + row * stride + column;
      F32 sum = rows.is_first ? F32{} : load_some<Isa>(to, left);
      OUZEL_UNROLL
      for (size_t i = 0; i < FloatBlock::kValues; ++i) {
        sum = Isa::fma(values[i], Isa::splat(weights[row].values[i]), sum);
      }
      store_some<Isa>(to, left, sum);
    }
  }
}

template <class Isa>
void mix(const FloatRows& rows, const FloatBlock* weights, size_t count, float* out,
         size_t stride) {
  using enum FloatType;
  const auto run = rows.type == kF32   ? mix_as<Isa, kF32>
                   : rows.type == kF16 ? mix_as<Isa, kF16>
                                       : mix_as<Isa, kBF16>;
  run(rows, weights, count, out, stride);
}

}  // namespace ouzel
