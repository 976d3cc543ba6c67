// What this machine's RAM and drives can give at best, in bytes a second.
#pragma once

#include "store/copies.h"

namespace ouzel {

// Reads a buffer of this size, which should be well beyond the caches.
double ram_bandwidth(size_t threads, size_t bytes, Watch& watch);

// Reads at random places of every copy at once. A copy is the files that lie on one drive.
double disk_bandwidth(const std::vector<Paths>& copies, double seconds, Watch& watch);

}  // namespace ouzel
