// Kernels over one vector of any size.
#pragma once

#include "kernels/simd.h"

namespace ouzel {

template <class Isa>
void rms_norm(const float* x, const float* weight, float epsilon, size_t size, float* out) {
  typename Isa::F32 squares{};
  for (size_t i = 0; i < size; i += Isa::kLanes) {
    const auto values = load_some<Isa>(x + i, size - i);
    squares += values * values;
  }
  const float scale = 1 / __builtin_sqrtf(Isa::add_lanes(squares) / float(size) + epsilon);
  for (size_t i = 0; i < size; ++i) out[i] = x[i] * scale * weight[i];
}

template <class Isa>
void silu_gate(const float* gate, const float* up, size_t size, float* out) {
  for (size_t i = 0; i < size; i += Isa::kLanes) {
    const auto x = load_some<Isa>(gate + i, size - i);
    store_some<Isa>(out + i, size - i, x / (exp<Isa>(-x) + 1.f) * load_some<Isa>(up + i, size - i));
  }
}

template <class Isa>
void odds(const float* x, float scale, size_t size, float* out) {
  auto lanes = Isa::splat(x[0]);
  for (size_t i = 0; i < size; i += Isa::kLanes) {
    lanes = Isa::max(load_some<Isa>(x + i, size - i, x[0]), lanes);
  }
  const float largest = Isa::max_lane(lanes);
  for (size_t i = 0; i < size; i += Isa::kLanes) {
    store_some<Isa>(out + i, size - i,
                    exp<Isa>((load_some<Isa>(x + i, size - i) - largest) * scale));
  }
}

template <class Isa>
Mass mass(const float* x, float floor, size_t size) {
  using F32 = typename Isa::F32;
  constexpr size_t kChains = 4;
  F32 sums[kChains] = {};
  typename Isa::I32 counts{};
  const auto add = [&](F32& sum, F32 values) OUZEL_INLINE_LAMBDA {
    const auto kept = ~(values < floor);  // -1 where true, and true for NaN
    sum += F32(typename Isa::I32(values) & kept);
    counts -= kept;
  };
  size_t i = 0;
  for (; i + kChains * Isa::kLanes <= size; i += kChains * Isa::kLanes) {
    OUZEL_UNROLL
    for (size_t c = 0; c < kChains; ++c) add(sums[c], load<F32>(x + i + c * Isa::kLanes));
  }
  for (; i < size; i += Isa::kLanes) {
    add(sums[0], load_some<Isa>(x + i, size - i, -__builtin_inff()));
  }
  return {Isa::add_lanes((sums[0] + sums[1]) + (sums[2] + sums[3])),
          uint32_t(Isa::add_lanes(to_floats<Isa>(counts)))};
}

}  // namespace ouzel
