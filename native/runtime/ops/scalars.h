// Scalar activations, for the few numbers that a row has for each head or expert.
#pragma once

#include <algorithm>
#include <cmath>

namespace ouzel {

inline float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }
inline float softplus(float x) { return std::max(x, 0.f) + std::log1p(std::exp(-std::abs(x))); }

}  // namespace ouzel
