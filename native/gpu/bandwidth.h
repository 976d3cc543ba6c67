// What a GPU and its link can do, in bytes a second.
#pragma once

#include "gpu/driver.h"

namespace ouzel::gpu {

struct Bandwidths {
  double link;    // from pinned RAM
  double memory;  // of its own
};

// It takes so many bytes on the GPU, and 8 MiB of RAM.
Bandwidths measure_bandwidths(const Driver& driver, size_t bytes);

}  // namespace ouzel::gpu
