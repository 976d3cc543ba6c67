// Attention over depth: one query weighs the blocks of a row's residual stream.
#pragma once

#include "kernels/vectors.h"

namespace ouzel {

template <class Isa>
void attend_residuals(const Residuals& row, float* out) {
  const size_t size = row.size;
  float weights[kMaxResidualBlocks] = {}, inverse_roots[kMaxResidualBlocks];
  for (size_t b = 0; b < row.count; ++b) {
    const float* block = row.blocks[b];
    inverse_roots[b] =
        1 / __builtin_sqrtf(dot<Isa>(block, block, size) / float(size) + row.epsilon);
    weights[b] = dot<Isa>(block, row.query, size) * inverse_roots[b];
  }

  odds<Isa>(weights, 1, row.count, weights);
  float total = 0;
  for (size_t b = 0; b < row.count; ++b) total += weights[b];
  for (size_t b = 0; b < row.count; ++b) {
    weights[b] = weights[b] / total * (row.norms_values ? inverse_roots[b] : 1);
  }

  for (size_t i = 0; i < size; i += Isa::kLanes) {
    typename Isa::F32 sum{};
    for (size_t b = 0; b < row.count; ++b) {
      sum = Isa::fma(Isa::splat(weights[b]), load_some<Isa>(row.blocks[b] + i, size - i), sum);
    }
    store_some<Isa>(out + i, size - i, sum);
  }
}

}  // namespace ouzel
