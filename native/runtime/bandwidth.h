// Measures the best bandwidth of this machine's RAM and drives, in bytes a second.
#pragma once

#include "store/mirrors.h"

namespace ouzel {

// Reads a buffer of `bytes`, which should be much larger than the CPU's caches.
double ram_bandwidth(size_t threads, size_t bytes, Watch& watch);

// Reads at random places on every drive at once. `paths` has the files of each drive.
double disk_bandwidth(const std::vector<Paths>& paths, double seconds, Watch& watch);

}  // namespace ouzel
