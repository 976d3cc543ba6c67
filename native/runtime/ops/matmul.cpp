#include "offload/ops.h"

namespace ouzel {
namespace {

// Packs each head of x for its matrix. The heads' panels follow each other.
Panels pack(const Step& step, Value x, const Matrix& matrix) {
  const size_t rows = step.count(x.arena), size = matrix.inputs(), heads = x.width / size;
  Scratch scratch(step.scratch);
  const Panels panels(scratch, matrix, heads * rows);
  const size_t width = rows < 8 ? size : 256, parts = ceil_div(size, width);
  step.for_each(ceil_div(rows, kPanelRows) * heads * parts, [&](size_t turn) {
    const RowRange panel = panel_of(rows, turn / parts / heads);
    const size_t head = turn / parts % heads, column = turn % parts * width;
    panels.from(head * rows).pack(panel, column, std::min(width, size - column), [&](size_t i) {
      return step.at(x, panel.first + i) + head * size + column;
    });
  });
  return panels;
}

// Collects the tiles of matrix products, and multiplies them. Resident tiles share one parallel
// loop. A streamed one runs alone, to make way for the next.
class Products {
 public:
  Products(const Step& step, size_t rows)
      : step_(step), rows_(rows), turn_rows_(rows == 1 ? kBandRows : kTurnRows) {}

  // Queues a matrix, whose results go to `out` from `column` on.
  void add(const Tiled& tiled, const Panels& panels, Value out, size_t column) {
    const auto& [matrix, first_tile, tile_rows] = tiled;
    step_.work.weight_bytes += matrix.bytes();
    for (size_t tile = first_tile, row = 0; row < matrix.rows; ++tile, row += tile_rows) {
      const bool is_streamed = !step_.trunk.is_resident(tile);
      if (is_streamed) finish();
      const size_t count = std::min(tile_rows, matrix.rows - row);
      const size_t first_turn = ready_.empty() ? 0 : ready_.back().end_turn;
      const size_t turns = matrix.transposer ? 1 : ceil_div(count, turn_rows_);
      ready_.push_back({&matrix, step_.trunk.take(tile, step_.watch), !is_streamed, panels, count,
                        out, column + row, first_turn, first_turn + turns, tile});
      if (is_streamed) finish();
      step_.trunk.release(tile);
    }
  }

  // Runs what is queued.
  void finish() {
    if (!ready_.empty() && !run_on_gpu()) run_on_cpu();
    ready_.clear();
  }

 private:
  bool run_on_gpu() const {
    if (!step_.offload) return false;
    std::vector<offload::TileProduct> tiles;
    for (const Ready& tile : ready_) {
      Matrix shape = *tile.matrix;
      shape.rows = tile.rows;
      const Slab slab = tile.is_interleaved ? step_.trunk.slab_of(tile.number) : Slab();
      tiles.push_back({{shape, tile.data, tile.is_interleaved, slab},
                       tile.panels,
                       step_.at(tile.out, 0) + tile.column,
                       tile.out.width});
    }
    return offload::multiply_tiles(step_, tiles, rows_);
  }

  // A panel stays in the CPU's cache while the weights stream past it.
  void run_on_cpu() const {
    const size_t turns = ready_.back().end_turn;
    step_.for_each_run(ceil_div(rows_, kPanelRows) * turns, [&](size_t index, size_t most) {
      const RowRange panel = panel_of(rows_, index / turns);
      const size_t turn = index % turns;
      const Ready& tile = *std::ranges::upper_bound(ready_, turn, {}, &Ready::end_turn);
      const bool is_whole = tile.matrix->transposer;
      const RowRange run = is_whole
                               ? RowRange{0, tile.matrix->outputs()}
                               : run_of(tile.rows, panel, turn_rows_, turn - tile.first_turn, most);
      float* out = step_.at(tile.out, panel.first) + tile.column + run.first;
      tile.panels.multiply(panel, *tile.matrix, tile.data, tile.is_interleaved, run, out,
                           tile.out.width);
      return is_whole ? 1 : ceil_div(run.count, turn_rows_);
    });
  }

  // A tile that is in memory.
  struct Ready {
    const Matrix* matrix;
    Planes data;
    bool is_interleaved;
    Panels panels;
    size_t rows;
    Value out;
    size_t column;
    size_t first_turn, end_turn;
    size_t number;  // in the trunk
  };

  const Step& step_;
  size_t rows_;
  size_t turn_rows_;  // fewer for a lone row, so that even a router's product is shared
  std::vector<Ready> ready_;
};

}  // namespace

size_t Matmul::scratch_bytes(size_t rows) const {
  size_t largest = 0;
  for (const Tiled& tiled : weights) {
    const size_t heads = x.width / tiled.matrix.inputs();
    largest = std::max(largest, measure<Panels>(tiled.matrix, heads * rows));
  }
  return largest;
}

void Matmul::run(const Step& step) const {
  const size_t rows = step.count(x.arena);
  if (rows == 0) return;
  Panels panels = pack(step, x, weights[0].matrix);
  Products products(step, rows);
  for (size_t i = 0; i < weights.size(); ++i) {
    const Matrix& matrix = weights[i].matrix;
    if (!panels.suits(matrix)) {
      products.finish();
      panels = pack(step, x, matrix);
    }
    if (matrix.inputs() == x.width) {
      products.add(weights[i], panels, outs[i], 0);
    } else {
      products.add(weights[i], panels.from(i * rows), outs[0], i * matrix.outputs());
    }
  }
  products.finish();
}

}  // namespace ouzel
