#include "gpu/launcher.h"

namespace ouzel::gpu {
namespace {

bool suits(const Launch& launch, const Frame& frame) {
  const size_t rows = frame.counts[launch.rows];
  return launch.fewest <= rows && rows <= launch.most && (frame.prefetches || !launch.is_prefetch);
}

}  // namespace

Launcher::Launcher(const Driver& driver, Stream& stream, Tiles& tiles, const Program& program,
                   const std::vector<std::string>& images)
    : driver_(driver), stream_(stream), tiles_(tiles) {
  for (const std::string& image : images) {
    Handle module;
    driver.check(driver.cuModuleLoadData(&module, image.c_str()));
    modules_.emplace_back(module, driver.cuModuleUnload);
  }
  for (const auto& [module, name] : program.kernels) {
    Handle* function = &functions_.emplace_back();
    driver.check(driver.cuModuleGetFunction(function, modules_.at(module).get(), name.c_str()));
  }
}

void Launcher::launch(const Launch& launch, const Step& step, std::array<unsigned, 3> grid) {
  const void* arguments[] = {&step, launch.arguments.data()};
  driver_.check(driver_.cuLaunchKernel(functions_[launch.kernel], grid[0], grid[1], grid[2],
                                       launch.threads, 1, 1, launch.shared_bytes, stream_.handle(),
                                       arguments, nullptr));
}

void Launcher::launch(const std::vector<Launch>& launches, const Frame& frame, Watch& watch) {
  for (const Launch& each : launches) {
    if (!suits(each, frame)) continue;
    const auto [x, y, z] = each.grid;
    std::array grid = {x.in(frame.counts), y.in(frame.counts), z.in(frame.counts)};
    Step step = frame.step;
    size_t tile = each.first_tile;
    for (unsigned blocks : each.tile_blocks) {
      if (tile >= tiles_.first_resident()) break;
      tiles_.take(tile, watch);
      launch(each, step, {blocks, grid[1], grid[2]});
      tiles_.release(tile++);
      step.first_block += blocks, grid[0] -= blocks;
    }
    if (grid[0] > 0) launch(each, step, grid);
  }
}

bool Launcher::streams_tiles(const std::vector<Launch>& launches) const {
  return std::ranges::any_of(launches, [&](const Launch& launch) {
    return !launch.tile_blocks.empty() && launch.first_tile < tiles_.first_resident();
  });
}

size_t Launcher::weight_bytes(const std::vector<Launch>& launches, const Frame& frame) const {
  size_t total = 0;
  for (const Launch& launch : launches) total += suits(launch, frame) ? launch.weight_bytes : 0;
  return total;
}

}  // namespace ouzel::gpu
