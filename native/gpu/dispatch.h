// The host's work between a router and its experts: reading the picks, and posting tasks to the
// GPU.
#pragma once

#include "gpu/frame.h"
#include "gpu/tiers.h"
#include "gpu/tiles.h"

namespace ouzel::gpu {

class Dispatch {
 public:
  Dispatch(const Driver& driver, Stream& compute, Tiers& tiers, const Program& program,
           const std::vector<size_t>& experts_by_layer);

  static size_t ram_bytes(const Program& program, const std::vector<size_t>& experts_by_layer);

  // Marks the layer's picks as not yet written. Call it before the router is launched.
  void clear_picks(const Experts& op, Frame& frame);
  // Waits for the layer's router, and starts to bring its experts to the GPU.
  void receive(const Experts& op, const Frame& frame, Routes routes, Watch& watch);
  // Posts the tasks of a batch of experts. For a CUDA graph, their place and number are fixed.
  void post(const Experts& op, std::span<const size_t> batch, bool for_graph, Frame& frame);

 private:
  void read(size_t first, size_t count, Watch& watch);
  void record(const Experts& op, const Frame& frame, Routes routes) const;

  Stream& compute_;
  Tiers& tiers_;
  Mapped choices_, posted_;
  DeviceRegion tasks_;
  std::vector<int32_t> ids_;
  std::vector<std::vector<int>> picks_;  // for each expert of the layer
  size_t next_task_ = 0;
};

}  // namespace ouzel::gpu
