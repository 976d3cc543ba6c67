// Sampling a token from logits, in a few vector passes and without sorting.
#pragma once

#include <optional>
#include <span>

#include "kernels/kernels.h"

namespace ouzel {

// The filters apply in this order, after the temperature. Tokens that tie stay or go together.
struct Filters {
  float temperature;  // 0 takes the likeliest token
  size_t top_k;       // 0 is off
  float top_p;        // 1 is off
  float min_p;        // 0 is off
};

// Samples a token, as a pure function of the arguments. It overwrites the logits, and returns
// nothing if one is NaN.
std::optional<size_t> draw(const Kernels& kernels, std::span<float> logits, const Filters& filters,
                           uint64_t seed, uint64_t position);

}  // namespace ouzel
