// The ops that a GPU can help with. Each does nothing, and returns false, if the step has no GPU,
// or if the work has no kernel, is too small, or does not fit in a lane.
#pragma once

#include "offload/products.h"
#include "runtime/ops/attend.h"
#include "runtime/ops/experts.h"

namespace ouzel::offload {

// A tile of the trunk, its packed input, and the place of its results.
struct TileProduct {
  Weights weights;
  Panels panels;
  float* out;
  size_t stride;
};

bool multiply_tiles(const Step& step, std::span<const TileProduct> tiles, size_t rows);

bool run_experts(const Experts& op, const Step& step, const SortedPicks& picks);

// These two take the spans that have queries enough, and say which. The KV cache must be up to
// date. Rows that select blocks, or that bias their scores by distance, are left to the CPU.
std::vector<bool> attend(const Attending& work);
std::vector<bool> attend_latent(const AttendLatent& op, const Step& step);

}  // namespace ouzel::offload
