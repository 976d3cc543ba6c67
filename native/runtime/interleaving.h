// Interleaving weights that stay in memory, so that they multiply faster: see kernels/bands.h.
#pragma once

#include <span>

#include "runtime/ops.h"

namespace ouzel {

// The shape of each of the trunk's tiles.
std::vector<Matrix> tile_shapes(std::span<const Op> ops, std::span<const Op> draft_ops);

// A matrix that has been read into memory of our own.
struct LoadedMatrix {
  const Matrix* matrix;
  const uint8_t* data;
};

// Nothing cancels this, since a matrix that is half done would be of no use.
void interleave(ThreadPool& threads, std::span<const LoadedMatrix> matrices);

// Interleaves those experts of a layer that are whole in the cache, and for which is_kept(id) is
// true.
void interleave_experts(const Experts& op, ThreadPool& threads, ExpertCache& cache,
                        const std::function<bool(size_t)>& is_kept);

}  // namespace ouzel
