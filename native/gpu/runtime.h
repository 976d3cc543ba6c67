// Runs a program on a GPU, a whole step at a time, in the memory that it is given.
#pragma once

#include "gpu/dispatch.h"
#include "gpu/drawing.h"
#include "gpu/graphs.h"
#include "gpu/lookups.h"
#include "gpu/sharing.h"
#include "runtime/runtime.h"

namespace ouzel::gpu {

// The GPU's counterpart of ouzel::Runtime. The caller makes the context current around each call.
class Runtime {
 public:
  // `images` are the program's compiled modules. The program must outlive the runtime.
  Runtime(const Driver& driver, const Program& program, const Storage& storage,
          const std::vector<std::string>& images, std::span<const float> constants,
          size_t limit_bytes, const Kernels& kernels, size_t threads);

  ~Runtime();

  // Bytes of host memory that the runtime needs outside its pools.
  static size_t ram_bytes(const Program& program, const Storage& storage);

  void arrange(size_t activation_bytes, size_t resident_tiles, const std::vector<size_t>& slots,
               size_t pinned_tiles, const std::vector<size_t>& pinned_slots);
  Pages& pages(size_t kind) { return page_pools_.at(kind); }
  void copy_page(size_t kind, size_t source, size_t target);
  void read_page(size_t kind, size_t page, uint8_t* out);
  void write_page(size_t kind, size_t page, const uint8_t* contents);

  void load(bool experts, Watch& watch);
  // Without `logits`, they stay on the GPU for draw() and read_logits(), until the next arrange().
  void run(const std::vector<Span>& spans, float* logits, Watch& watch, Routes routes = {});
  void draft(const std::vector<Span>& spans, float* logits, Watch& watch);
  std::optional<size_t> draw(const Kernels& kernels, size_t row, const Filters& filters,
                             uint64_t seed, uint64_t position);
  void read_logits(size_t first_row, std::span<float> out);

  size_t vocabulary() const { return program_.strides[kLogitArena]; }
  ReadPool& reads() { return reads_; }
  uint64_t disk_bytes() const { return reads_.bytes_read() + lookups_.bytes_read(); }
  double disk_seconds() const { return reads_.waited_seconds() + lookups_.waited_seconds(); }
  Tiers& tiers() { return tiers_; }
  const Streams& streams() const { return streams_; }
  uint64_t weight_bytes() const { return weight_bytes_; }
  double seconds() const { return seconds_; }  // spent in steps, less the waits for reads

 private:
  void settle_pages();
  void run(const Pass& pass, const std::vector<Span>& spans, float* logits, Watch& watch,
           Routes routes);
  Modes choose_modes(const Frame& frame);
  void run_posted(const Pass& pass, size_t index, Graph* graphs, Frame& frame, Routes routes,
                  Watch& watch);
  size_t run_unposted(const Pass& pass, size_t first, Graph* graph, Frame& frame, Watch& watch);
  void prepare_router(const Pass& pass, size_t index, Frame& frame);
  void launch_as(Graph* graph, const std::function<void()>& launches);
  void gather(const Experts& op, bool for_graph, Frame& frame, Routes routes, Watch& watch);
  void count_picks(const Pass& pass, const Frame& frame, Routes routes, Watch& watch);
  void recovering(const std::function<void()>& work);

  const Program& program_;
  Streams streams_;
  ReadPool reads_;
  Tiles tiles_;
  Tiers tiers_;
  Dispatch dispatch_;
  Launcher launcher_;
  Lookups lookups_;
  Sharing sharing_;
  Drawing drawing_;
  DeviceRegion constants_, tables_, activations_;
  size_t activation_bytes_ = 0;
  std::deque<Pages> page_pools_;  // by PageKind
  Graphs graphs_;
  Step last_step_ = {};
  uint64_t weight_bytes_ = 0;
  double seconds_ = 0;
};

}  // namespace ouzel::gpu
