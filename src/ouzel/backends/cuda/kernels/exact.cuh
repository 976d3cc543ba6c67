// Functions with the bits of the CPU's, in native/kernels/simd.h and vectors.h. So an expert gives
// the same result on either side, and a draw the same token.
#pragma once

#include "common.cuh"

INLINE float exact_exp(float x) {
  constexpr float kRounder = 12582912;
  x = x > 88 ? 88 : x;
  const float rounded = fmaf(x, 1.44269504f, kRounder), twos = rounded - kRounder;
  const float rest = fmaf(twos, -0x1.7f7d1cp-20f, fmaf(twos, -0x1.62e4p-1f, x));
  const float taylor[] = {1 / 120.f, 1 / 24.f, 1 / 6.f, 1 / 2.f, 1, 1};
  float series = 1 / 720.f;
#pragma unroll
  for (float term : taylor) series = fmaf(series, rest, term);
  return x < -87 ? 0 : series * __uint_as_float((__float_as_uint(rounded) + 127) << 23);
}

// cap * tanh(x / cap), which is x if the cap is infinite.
INLINE float capped(float x, float cap) {
  if (cap == __uint_as_float(0x7f800000)) return x;
  const float grown = exact_exp(x * (2 / cap));
  return (grown - 1) / (grown + 1) * cap;
}

struct Gating {
  enum { kSilu, kGelu, kSigmoid, kRelu, kTanh, kSitu };
  int activation;
  float gate_limit, limit, offset, sharpness;

  INLINE float operator()(float x, float gate) const {
    if (activation == kSitu) {
      const float factor = capped(gate, gate_limit) / (exact_exp(gate * -sharpness) + 1);
      return factor * (capped(x, limit) + offset);
    }
    return activate(gate > gate_limit ? gate_limit : gate) * (clamp(x, limit) + offset);
  }

  // The tanh form of GELU is a sigmoid too.
  INLINE float activate(float x) const {
    if (activation == kRelu) return x < 0 ? 0 : x;
    if (activation == kTanh) return capped(x, 1);
    const float exponent = activation == kGelu   ? x * -1.59576912f * (x * x * 0.044715f + 1)
                           : activation == kSilu ? x * -sharpness
                                                 : -x;
    return (activation == kSigmoid ? 1 : x) / (exact_exp(exponent) + 1);
  }
};
