// Measures the bandwidths of a GPU and of its PCIe connection, in bytes a second.
#pragma once

#include "gpu/driver.h"

namespace ouzel::gpu {

struct Bandwidths {
  double pcie;    // from pinned RAM to the GPU
  double memory;  // within the GPU
};

// The measurement takes `bytes` on the GPU, and 8 MiB of RAM.
Bandwidths measure_bandwidths(const Driver& driver, size_t bytes);

}  // namespace ouzel::gpu
