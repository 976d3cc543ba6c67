// Launches kernels on the compute stream, with the tiles of the trunk that they need.
#pragma once

#include "gpu/frame.h"
#include "gpu/tiles.h"

namespace ouzel::gpu {

class Launcher {
 public:
  Launcher(const Driver& driver, Stream& stream, Tiles& tiles, const Program& program,
           const std::vector<std::string>& images);

  // Starts to read the tiles that a step will stream.
  void begin(const Pass& pass, const Frame& frame);
  // Any `arguments` take the place of the launch's own.
  void launch(const Launch& launch, const Step& step, std::array<unsigned, 3> grid,
              const void* arguments = nullptr);
  // Launches those kernels that apply to the frame's number of rows, streaming tiles as needed.
  void launch(const std::vector<Launch>& launches, const Frame& frame, Watch& watch);

  bool streams_tiles(const std::vector<Launch>& launches) const;
  size_t weight_bytes(const std::vector<Launch>& launches, const Frame& frame) const;

 private:
  const Driver& driver_;
  Stream& stream_;
  Tiles& tiles_;
  const bool overlaps_;  // a kernel may start before the last has ended: see `await_inputs`
  std::vector<std::shared_ptr<void>> modules_;
  std::vector<Handle> functions_;
};

}  // namespace ouzel::gpu
