// An online softmax: the largest score so far, and the sum of the weights relative to it.
#pragma once

#include "common.cuh"

constexpr float kLowest = -1e30f;

struct Softmax {
  float most = kLowest, total = 0;

  // Returns the factors for what has been summed so far, and for the other's sum.
  INLINE float2 merge(Softmax other) {
    const float top = fmaxf(most, other.most);
    const float2 factors = {expf(most - top), expf(other.most - top)};
    *this = {top, merged(total, other.total, factors)};
    return factors;
  }

  static INLINE float merged(float ours, float theirs, float2 factors) {
    return fmaf(theirs, factors.y, ours * factors.x);
  }
};
