#include "runtime/ops/panels.h"

namespace ouzel {
namespace {

// A tile that is in memory.
struct Ready {
  const Matrix* matrix;
  Planes data;
  size_t first_row, rows;
  Value out;
  size_t end_turn;  // counted over the tiles before it too
};

Panels pack(const Step& step, Value x, const Matrix& matrix) {
  const size_t rows = step.count(x.arena);
  Scratch scratch(step.scratch);
  const Panels panels(scratch, matrix, rows);
  const size_t width = rows < 8 ? x.width : 256, parts = ceil_div(x.width, width);
  step.for_each(ceil_div(rows, kPanelRows) * parts, [&](size_t turn) {
    const RowRange panel = panel_of(rows, turn / parts);
    const size_t column = turn % parts * width;
    panels.pack(panel, column, std::min(width, x.width - column),
                [&](size_t i) { return step.at(x, panel.first + i) + column; });
  });
  return panels;
}

// A panel stays in the cache while the weights stream past it.
void multiply(const Step& step, size_t rows, const Panels& panels,
              const std::vector<Ready>& tiles) {
  if (tiles.empty()) return;
  const size_t turns = tiles.back().end_turn;
  step.for_each_run(ceil_div(rows, kPanelRows) * turns, [&](size_t index, size_t most) {
    const RowRange panel = panel_of(rows, index / turns);
    const size_t turn = index % turns;
    const Ready& tile = *std::ranges::upper_bound(tiles, turn, {}, &Ready::end_turn);
    const size_t first_turn = tile.end_turn - ceil_div(tile.rows, kTurnRows);
    const RowRange run = run_of(tile.rows, panel, turn - first_turn, most);
    panels.multiply(panel, *tile.matrix, tile.data, run,
                    step.at(tile.out, panel.first) + tile.first_row + run.first, tile.out.width);
    return ceil_div(run.count, kTurnRows);
  });
}

}  // namespace

size_t Matmul::scratch_bytes(size_t rows) const {
  size_t largest = 0;
  for (const Tiled& tiled : weights) {
    Scratch scratch;
    Panels(scratch, tiled.matrix, rows);
    largest = std::max(largest, scratch.used_bytes());
  }
  return largest;
}

void Matmul::run(const Step& step) const {
  const size_t rows = step.count(x.arena);
  if (rows == 0) return;
  Panels panels = pack(step, x, weights[0].matrix);

  // Resident tiles run together. A streamed one runs alone, to make way for the next.
  std::vector<Ready> ready;
  const auto flush = [&] {
    multiply(step, rows, panels, ready);
    ready.clear();
  };
  for (size_t i = 0; i < weights.size(); ++i) {
    const auto& [matrix, first_tile, tile_rows] = weights[i];
    step.work.weight_bytes += matrix.bytes();
    if (!panels.suits(matrix)) {
      flush();
      panels = pack(step, x, matrix);
    }
    for (size_t tile = first_tile, row = 0; row < matrix.rows; ++tile, row += tile_rows) {
      const bool is_streamed = !step.trunk.is_resident(tile);
      if (is_streamed) flush();
      const size_t count = std::min(tile_rows, matrix.rows - row);
      const size_t end = (ready.empty() ? 0 : ready.back().end_turn) + ceil_div(count, kTurnRows);
      ready.push_back({&matrix, step.trunk.take(tile, step.watch), row, count, outs[i], end});
      if (is_streamed) flush();
      step.trunk.release(tile);
    }
  }
  flush();
}

}  // namespace ouzel
