// Runs a program on a GPU, a whole step at a time, in the memory that it is given.
#pragma once

#include "gpu/dispatch.h"
#include "gpu/launcher.h"
#include "runtime/runtime.h"

namespace ouzel::gpu {

// The GPU's counterpart of ouzel::Runtime. The caller makes the context current around each call.
class Runtime {
 public:
  // `images` are the program's compiled modules. The program must outlive the runtime.
  Runtime(const Driver& driver, const Program& program, const Storage& storage,
          const std::vector<std::string>& images, std::span<const float> constants,
          size_t limit_bytes);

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
  void run(const std::vector<Span>& spans, float* logits, Watch& watch, Routes routes = {});

  size_t vocabulary() const { return program_.strides[kLogitArena]; }
  ReadPool& reads() { return reads_; }
  Tiers& tiers() { return tiers_; }
  const Streams& streams() const { return streams_; }
  uint64_t weight_bytes() const { return weight_bytes_; }
  double seconds() const { return seconds_; }  // spent in steps, less the waits for reads

 private:
  // All that the launches of a decoding step depend on.
  struct Shape {
    size_t rows = 0, output_rows = 0, first_tile = 0;
    bool prefetches = false;
    bool operator==(const Shape&) const = default;
  };

  void settle_pages();
  bool takes_graphs(const Frame& frame);
  void run_segment(size_t index, bool has_graph, Frame& frame, Routes routes, Watch& watch);
  void embed(const Embed& op, const Frame& frame, Watch& watch);
  void recovering(const std::function<void()>& work);

  const Program& program_;
  Streams streams_;
  Ticket embedding_ticket_;
  Mapped embeddings_, embedding_rows_;
  ReadPool reads_;
  Tiles tiles_;
  Tiers tiers_;
  Dispatch dispatch_;
  Launcher launcher_;
  DeviceRegion constants_, tables_, activations_;
  size_t activation_bytes_ = 0;
  std::deque<Pages> page_pools_;  // by PageKind
  Shape last_shape_, graph_shape_;
  std::vector<Graph> graphs_;  // by segment
  uint64_t weight_bytes_ = 0;
  double seconds_ = 0;
};

}  // namespace ouzel::gpu
