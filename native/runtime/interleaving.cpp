#include "runtime/interleaving.h"

namespace ouzel {

std::vector<Matrix> tile_shapes(std::span<const Op> ops, std::span<const Op> draft_ops) {
  std::vector<Matrix> shapes;
  for (std::span<const Op> pass : {ops, draft_ops}) {
    for (const Op& op : pass) {
      const Matmul* matmul = std::get_if<Matmul>(&op);
      if (!matmul) continue;
      for (const Tiled& tiled : matmul->weights) {
        shapes.resize(std::max(shapes.size(), tiled.end_tile()));
        for (size_t tile = tiled.first_tile; tile < tiled.end_tile(); ++tile) {
          shapes[tile] = tiled.shape(tile);
        }
      }
    }
  }
  return shapes;
}

void interleave(ThreadPool& threads, std::span<const LoadedMatrix> matrices) {
  size_t bands = 0;  // of the tallest matrix
  for (const auto& [matrix, data] : matrices) bands = std::max(bands, matrix->rows / kBandRows);
  Watch unwatched([](double) {});
  threads.for_each(matrices.size() * bands, unwatched, [&](size_t turn) {
    const auto [matrix, data] = matrices[turn / bands];
    const size_t first = turn % bands * kBandRows;
    if (matrix->transposer || first + kBandRows > matrix->rows) return;
    matrix->type->interleave(const_cast<uint8_t*>(data) + matrix->offset(0, first), kBandRows,
                             matrix->columns);
  });
}

void interleave_experts(const Experts& op, ThreadPool& threads, ExpertCache& cache,
                        const std::function<bool(size_t)>& is_kept) {
  std::vector<LoadedMatrix> matrices;
  for (size_t id = 0; id < op.expert_count; ++id) {
    const size_t expert = cache.first_expert(op.layer) + id;
    if (!is_kept(id) || cache.is_interleaved(expert) || !cache.is_whole(expert)) continue;
    if (op.gate) matrices.push_back({&*op.gate, cache.data(expert, kGate)[0]});
    matrices.push_back({&op.up, cache.data(expert, kUp)[0]});
    matrices.push_back({&op.down, cache.data(expert, kDown)[0]});
    cache.set_interleaved(expert);
  }
  if (!matrices.empty()) interleave(threads, matrices);
}

}  // namespace ouzel
