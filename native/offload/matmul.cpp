// Products of the trunk. A job is a chunk of the rows, and as many tiles as fit beside it.
#include "offload/ops.h"

namespace ouzel::offload {
namespace {

// More rows would share each copy of the weights, and fewer let more tiles share their input.
constexpr size_t kMostChunkPanels = 16;
constexpr size_t kReturnedRows = 8;  // by one turn of a loop

size_t full_panel_bytes(const Matrix& matrix) {
  return kPanelRows * Products::row_bytes(matrix) + Products::panel_bytes(matrix);
}

class TileJobs {
 public:
  TileJobs(const Step& step, std::span<const TileProduct> tiles, size_t rows, size_t most_panels)
      : step_(step),
        tiles_(tiles),
        rows_(rows),
        panels_(ceil_div(rows, kPanelRows)),
        chunks_(ceil_div(panels_, most_panels)) {}

  Job run(Lane& lane) {
    while (next_ < chunks_ * tiles_.size()) {
      lane.clear();
      Products products(step_, lane);
      const Chunk chunk = chunk_of(next_ / tiles_.size());
      const std::vector<Result> results = add_tiles(lane, chunk, products);
      products.launch();
      co_await kOtherLane;
      products.finish();
      copy_back(chunk.rows, results);
    }
  }

 private:
  struct Chunk {
    RowRange panels, rows;
  };

  struct Result {
    const TileProduct* tile;
    const float* staged;
  };

  Chunk chunk_of(size_t index) const {
    const size_t first = panels_ * index / chunks_, end = panels_ * (index + 1) / chunks_;
    const size_t first_row = panel_of(rows_, first).first;
    return {{first, end - first}, {first_row, panel_of(rows_, end).first - first_row}};
  }

  std::vector<Result> add_tiles(Lane& lane, const Chunk& chunk, Products& products) {
    std::vector<Result> results;
    const uint8_t* staged_from = nullptr;
    uint8_t* staged = nullptr;
    size_t table_bytes = 0;
    // Without a limit, the other lane could be left with nothing to do meanwhile.
    const size_t most = chunks_ > 1 ? tiles_.size() : ceil_div(tiles_.size(), kLanes);
    do {
      const TileProduct& tile = tiles_[next_ % tiles_.size()];
      const Matrix& matrix = tile.weights.matrix;
      const std::span<const uint8_t> input = tile.panels.bytes(chunk.rows);
      const size_t shared_bytes = input.data() == staged_from ? input.size() : 0;
      table_bytes += chunk.panels.count * Products::panel_bytes(matrix);
      const size_t bytes = Products::matrix_bytes(matrix) + table_bytes +
                           chunk.rows.count * Products::row_bytes(matrix) - shared_bytes;
      if (bytes > lane.room()) break;

      if (std::exchange(staged_from, input.data()) != input.data()) {
        staged = lane.memory.take<uint8_t>(input.size());
        lane.copy(staged, input.data(), input.size());
        lane.upload(staged, input.size());
      }
      products.use(tile.weights);
      const size_t stride = Products::stride_of(matrix);
      float* out = lane.memory.take<float>(chunk.rows.count * stride);
      for (size_t i = 0; i < chunk.panels.count; ++i) {
        const RowRange panel = panel_of(rows_, chunk.panels.first + i);
        products.add(staged + (tile.panels.bytes(panel).data() - staged_from), panel.count,
                     out + (panel.first - chunk.rows.first) * stride);
      }
      results.push_back({&tile, out});
    } while (++next_ % tiles_.size() != 0 && results.size() < most);
    return results;
  }

  void copy_back(RowRange rows, const std::vector<Result>& results) const {
    const size_t turns = ceil_div(rows.count, kReturnedRows);
    step_.for_each(results.size() * turns, [&](size_t turn) {
      const auto [tile, staged] = results[turn / turns];
      const Matrix& matrix = tile->weights.matrix;
      const size_t first = turn % turns * kReturnedRows;
      for (size_t row = first; row < std::min(rows.count, first + kReturnedRows); ++row) {
        std::copy_n(staged + row * Products::stride_of(matrix), matrix.rows,
                    tile->out + (rows.first + row) * tile->stride);
      }
    });
  }

  const Step& step_;
  std::span<const TileProduct> tiles_;
  size_t rows_, panels_, chunks_;
  size_t next_ = 0;  // among [chunk][tile]
};

}  // namespace

bool multiply_tiles(const Step& step, std::span<const TileProduct> tiles, size_t rows) {
  if (!step.offload || !step.offload->repays_copy(rows)) return false;
  const size_t lane_bytes = step.offload->lane_bytes();
  size_t most_panels = kMostChunkPanels;
  double multiplications = 0;
  for (const TileProduct& tile : tiles) {
    const Matrix& matrix = tile.weights.matrix;
    if (!Products::has_kernel(matrix)) return false;
    const size_t room = lane_bytes - std::min(lane_bytes, Products::matrix_bytes(matrix));
    most_panels = std::min(most_panels, room / full_panel_bytes(matrix));
    multiplications += double(rows * matrix.rows * matrix.columns);
  }
  if (most_panels == 0 || !step.offload->repays_launch(multiplications)) return false;
  TileJobs jobs(step, tiles, rows, most_panels);
  step.offload->run([&](Lane& lane) { return jobs.run(lane); });
  return true;
}

}  // namespace ouzel::offload
