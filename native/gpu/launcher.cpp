#include "gpu/launcher.h"

namespace ouzel::gpu {
namespace {

constexpr int kMostSharedAttribute = 8;
constexpr LaunchAttribute kOverlapping = {6, {1}};  // programmatic dependent launch
constexpr int kOverlappingCapability = 90, kOverlappingDriver = 12030;  // which can capture it

bool suits(const Launch& launch, const Frame& frame) {
  const size_t rows = frame.counts[launch.rows];
  return launch.fewest <= rows && rows <= launch.most && frame.has(launch.mode);
}

}  // namespace

Launcher::Launcher(const Driver& driver, Stream& stream, Tiles& tiles, const Program& program,
                   const std::vector<std::string>& images)
    : driver_(driver),
      stream_(stream),
      tiles_(tiles),
      overlaps_(driver.capability() >= kOverlappingCapability &&
                driver.version() >= kOverlappingDriver) {
  for (const std::string& image : images) {
    Handle module;
    driver.check(driver.cuModuleLoadData(&module, image.c_str()));
    modules_.emplace_back(module, driver.cuModuleUnload);
  }
  for (const auto& [module, name, shared_bytes] : program.kernels) {
    Handle* function = &functions_.emplace_back();
    driver.check(driver.cuModuleGetFunction(function, modules_.at(module).get(), name.c_str()));
    driver.check(driver.cuFuncSetAttribute(*function, kMostSharedAttribute, shared_bytes));
  }
}

void Launcher::launch(const Launch& launch, const Step& step, std::array<unsigned, 3> grid,
                      const void* arguments) {
  const void* both[] = {&step, arguments ? arguments : launch.arguments.data()};
  const LaunchConfig config = {{grid[0], grid[1], grid[2]},
                               {launch.threads, 1, 1},
                               launch.shared_bytes,
                               stream_.handle(),
                               &kOverlapping,
                               overlaps_};
  driver_.check(driver_.cuLaunchKernelEx(&config, functions_[launch.kernel], both, nullptr));
}

void Launcher::launch(const std::vector<Launch>& launches, const Frame& frame, Watch& watch) {
  for (const Launch& each : launches) {
    if (!suits(each, frame)) continue;
    const auto [x, y, z] = each.grid;
    std::array grid = {x.in(frame.counts), y.in(frame.counts), z.in(frame.counts)};
    Step step = frame.step;
    const auto launch_next = [&](unsigned blocks) {
      if (blocks > 0 && grid[1] > 0) launch(each, step, {blocks, grid[1], grid[2]});
      step.first_block += blocks;
    };
    unsigned done = 0;
    for (const auto& [tile, blocks] : each.tiles) {
      if (tile < tiles_.first_resident()) {
        launch_next(done - step.first_block);  // of resident tiles
        tiles_.take(tile, watch);
        launch_next(blocks);
        tiles_.release(tile);
      }
      done += blocks;
    }
    launch_next(grid[0] - step.first_block);
  }
}

void Launcher::begin(const Pass& pass, const Frame& frame) {
  if (tiles_.first_resident() == 0) return;
  std::vector<size_t> tiles;
  for (const GraphSegment& segment : pass) {
    for (const Launch& launch : segment.launches) {
      for (const auto& [tile, blocks] : launch.tiles) {
        if (tile < tiles_.first_resident() && suits(launch, frame)) tiles.push_back(tile);
      }
    }
  }
  tiles_.begin(std::move(tiles));
}

bool Launcher::streams_tiles(const std::vector<Launch>& launches) const {
  const auto is_streamed = [&](const auto& tile) { return tile.first < tiles_.first_resident(); };
  return tiles_.first_resident() > 0 && std::ranges::any_of(launches, [&](const Launch& launch) {
           return std::ranges::any_of(launch.tiles, is_streamed);
         });
}

size_t Launcher::weight_bytes(const std::vector<Launch>& launches, const Frame& frame) const {
  size_t total = 0;
  for (const Launch& launch : launches) total += suits(launch, frame) ? launch.weight_bytes : 0;
  return total;
}

}  // namespace ouzel::gpu
