// Kernels over one vector of any size. The result may take the place of an input.
#pragma once

#include "kernels/simd.h"

namespace ouzel {

// Calls body(address) for each 16 values of `x`. Copies of `fill` complete the last ones.
template <class Isa>
OUZEL_INLINE void for_each_sixteen(const float* x, size_t size, float fill, auto body) {
  constexpr size_t kWidth = WideSum<Isa>::kWidth;
  for (; size >= kWidth; x += kWidth, size -= kWidth) body(x);
  if (size == 0) return;
  float last[kWidth];
  for (size_t i = 0; i < kWidth; ++i) last[i] = i < size ? x[i] : fill;
  body(last);
}

template <class Isa>
void rms_norm(const float* x, const float* weight, float epsilon, size_t size, float* out) {
  WideSum<Isa> squares{};
  for_each_sixteen<Isa>(x, size, 0, [&](const float* some) OUZEL_INLINE_LAMBDA {
    squares.add([&](size_t i) OUZEL_INLINE_LAMBDA {
      const auto values = load<typename Isa::F32>(some + i);
      return values * values;
    });
  });
  const float scale = 1 / __builtin_sqrtf(squares.total() / float(size) + epsilon);
  for (size_t i = 0; i < size; ++i) out[i] = x[i] * scale * (weight ? weight[i] : 1);
}

template <class Isa>
OUZEL_INLINE float dot(const float* a, const float* b, size_t size) {
  WideSum<Isa> sum{};
  for (size_t first = 0; first < size; first += sum.kWidth) {
    sum.add([&](size_t i) OUZEL_INLINE_LAMBDA {
      const size_t at = at_most(first + i, size);
      return load_some<Isa>(a + at, size - at) * load_some<Isa>(b + at, size - at);
    });
  }
  return sum.total();
}

template <class Isa>
void clip_norm(const float* x, const float* factors, float limit, float gain, size_t size,
               float* out) {
  if (factors) {
    for (size_t i = 0; i < size; ++i) out[i] = x[i] * factors[i];
    x = out;
  }
  const float ratio = limit / (__builtin_sqrtf(dot<Isa>(x, x, size)) + 1e-6f);
  const float scale = (ratio < 1 ? ratio : 1) * gain;
  for (size_t i = 0; i < size; ++i) out[i] = x[i] * scale;
}

// cap * tanh(x / cap), which is x if the cap is infinite.
template <class Isa>
OUZEL_INLINE typename Isa::F32 capped(typename Isa::F32 x, float cap) {
  if (cap == kInfinity) return x;
  const auto grown = exp<Isa>(x * (2 / cap));
  return (grown - 1.f) / (grown + 1.f) * cap;
}

template <class Isa, Activation kActivation>
OUZEL_INLINE typename Isa::F32 activate(typename Isa::F32 x, float sharpness = 1) {
  if constexpr (kActivation == Activation::kTanh) return capped<Isa>(x, 1);
  if constexpr (kActivation == Activation::kRelu) return Isa::max(typename Isa::F32{}, x);
  if constexpr (kActivation == Activation::kSigmoid) return 1.f / (exp<Isa>(-x) + 1.f);
  if constexpr (kActivation == Activation::kSilu) return x / (exp<Isa>(x * -sharpness) + 1.f);
  // The tanh form, as (1 + tanh(y)) / 2 is sigmoid(2y).
  return x / (exp<Isa>(x * -1.59576912f * (x * x * 0.044715f + 1.f)) + 1.f);
}

template <class Isa, Activation kActivation>
void gate_by(Gating by, const float* gate, const float* x, size_t size, float* out) {
  const auto gate_limit = Isa::splat(by.gate_limit), limit = Isa::splat(by.limit);
  for (size_t i = 0; i < size; i += Isa::kLanes) {
    const auto gates = Isa::min(gate_limit, load_some<Isa>(gate + i, size - i));
    const auto values = Isa::max(-limit, Isa::min(limit, load_some<Isa>(x + i, size - i)));
    store_some<Isa>(out + i, size - i,
                    activate<Isa, kActivation>(gates, by.sharpness) * (values + by.offset));
  }
}

template <class Isa>
void gate_by_situ(Gating by, const float* gate, const float* x, size_t size, float* out) {
  for (size_t i = 0; i < size; i += Isa::kLanes) {
    const auto gates = load_some<Isa>(gate + i, size - i);
    const auto factors =
        capped<Isa>(gates, by.gate_limit) / (exp<Isa>(gates * -by.sharpness) + 1.f);
    const auto values = capped<Isa>(load_some<Isa>(x + i, size - i), by.limit);
    store_some<Isa>(out + i, size - i, factors * (values + by.offset));
  }
}

template <class Isa>
void gate(Gating by, const float* gate, const float* x, size_t size, float* out) {
  using enum Activation;
  switch (by.activation) {
    case kSilu:
      return gate_by<Isa, kSilu>(by, gate, x, size, out);
    case kGelu:
      return gate_by<Isa, kGelu>(by, gate, x, size, out);
    case kSigmoid:
      return gate_by<Isa, kSigmoid>(by, gate, x, size, out);
    case kRelu:
      return gate_by<Isa, kRelu>(by, gate, x, size, out);
    case kTanh:
      return gate_by<Isa, kTanh>(by, gate, x, size, out);
    case kSitu:
      return gate_by_situ<Isa>(by, gate, x, size, out);
  }
}

template <class Isa>
void exponentiate(const float* x, size_t size, float* out) {
  for (size_t i = 0; i < size; i += Isa::kLanes) {
    store_some<Isa>(out + i, size - i, exp<Isa>(load_some<Isa>(x + i, size - i)));
  }
}

template <class Isa>
void soft_cap(const float* x, float cap, size_t size, float* out) {
  for (size_t i = 0; i < size; i += Isa::kLanes) {
    store_some<Isa>(out + i, size - i, capped<Isa>(load_some<Isa>(x + i, size - i), cap));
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
  WideSum<Isa> sum{};
  typename Isa::I32 counts{};
  for_each_sixteen<Isa>(x, size, -kInfinity, [&](const float* some) OUZEL_INLINE_LAMBDA {
    sum.add([&](size_t i) OUZEL_INLINE_LAMBDA {
      const F32 values = load<F32>(some + i);
      const auto kept = ~(values < floor);  // -1 where true, and true for NaN
      counts -= kept;
      return F32(typename Isa::I32(values) & kept);
    });
  });
  return {sum.total(), uint32_t(Isa::add_lanes(to_floats<Isa>(counts)))};
}

}  // namespace ouzel
