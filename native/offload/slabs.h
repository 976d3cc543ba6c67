// Weights that a GPU with unified memory reads in place. A driver wires a whole buffer at its first
// use, so the trunk and the slots are wrapped in slabs, as they are needed.
#pragma once

#include <map>

#include "offload/gpu.h"
#include "platform/region.h"

namespace ouzel::offload {

class Slabs {
 public:
  struct Wrapped {
    std::unique_ptr<Buffer> buffer;
    Slab slab;
    std::span<uint8_t> pages;

    uint64_t address(const uint8_t* data) const { return buffer->address + (data - pages.data()); }
  };

  explicit Slabs(Gpu& gpu) : gpu_(gpu) {}

  // Null if the GPU can take no more. A slab may grow only between steps.
  const Wrapped* wrap(Slab slab);
  // Lets go of every slab that reaches into this memory, so that it can be decommitted.
  void release(Slab memory);

 private:
  Gpu& gpu_;
  std::map<const uint8_t*, Wrapped> wrapped_;  // by their start
  size_t bytes_ = 0;
};

}  // namespace ouzel::offload
