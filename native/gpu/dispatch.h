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

  // Whether routers can make this step's tasks, so that the GPU never waits for the host.
  bool can_leave_tasks(const Frame& frame);
  // Marks the layer's picks as not yet written. Call it before the router is launched.
  void clear_picks(const Experts& op, Frame& frame);
  // Waits for the layer's router, and starts to bring its experts to the GPU, but for those that
  // the CPU is sooner done with at `cpu_seconds` a pick.
  void receive(const Experts& op, const Frame& frame, double cpu_seconds, Routes routes,
               Watch& watch);
  // Waits for later layers' predicted picks, which come some kernels after the router's, and hands
  // them to the tiers. Only the first call after receive() does anything.
  void predict(const Experts& op, const Frame& frame, Watch& watch);
  const std::vector<std::vector<int>>& picks() const { return picks_; }
  // Posts the tasks of a batch of experts. For a CUDA graph, their place and number are fixed.
  void post(const Experts& op, std::span<const size_t> batch, bool for_graph, Frame& frame);
  // In place of post(), where the router makes a task of each pick.
  void leave_tasks(const Experts& op, Frame& frame) const;

 private:
  size_t first_choice(const Experts& op, const Frame& frame) const;
  Slot slot_of(size_t expert) const;
  void read(size_t first, size_t count, Watch& watch);
  void record(const Experts& op, const Frame& frame, Routes routes) const;

  Stream& compute_;
  Tiers& tiers_;
  const std::vector<size_t> experts_by_layer_;
  const size_t most_top_;
  Mapped choices_, posted_;
  DeviceRegion tasks_, slots_;
  uint64_t listed_moves_ = 0;  // the tiers' count, when slots_ was written
  std::vector<int32_t> ids_;
  std::vector<std::vector<int>> picks_;  // for each expert of the layer
  size_t next_task_ = 0;
  bool has_predicted_ = false;
};

}  // namespace ouzel::gpu
