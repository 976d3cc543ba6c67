// Tracks how busy and how fast each drive is, to decide which should take the next read.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

namespace ouzel {

class DriveLoads {
 public:
  explicit DriveLoads(size_t drives) : drives_(drives) {}

  // False if another drive would finish the whole queue before this one finishes this read.
  bool should_take(size_t drive, size_t bytes, size_t queued_bytes) const {
    const double seconds = drives_[drive].seconds_for(bytes);
    const auto is_no_sooner = [&](const Drive& other) {
      return other.is_retired || seconds <= other.seconds_for(queued_bytes);
    };
    return !drives_[drive].is_retired && std::ranges::all_of(drives_, is_no_sooner);
  }

  void retire(size_t drive) { drives_[drive].is_retired = true; }

  // Returns the drive's load with this read, for finish().
  size_t start(size_t drive, size_t bytes) { return drives_[drive].load_bytes += bytes; }

  void finish(size_t drive, size_t bytes, size_t load_at_start, double seconds) {
    for (Drive& other : drives_) other.byte_seconds *= kDecay;
    Drive& own = drives_[drive];
    // Reads that are in flight together share the drive's time.
    const double sample = seconds / double(std::max(load_at_start, own.load_bytes));
    own.byte_seconds += (sample - own.byte_seconds) * (own.byte_seconds > 0 ? kSmoothing : 1);
    own.load_bytes -= bytes;
  }

 private:
  static constexpr double kSmoothing = 1. / 8;  // the weight of the latest read in a drive's speed
  static constexpr double kDecay = 0.999;       // so that a drive that was slow is tried again

  struct Drive {
    double seconds_for(size_t bytes) const { return double(load_bytes + bytes) * byte_seconds; }

    size_t load_bytes = 0;
    double byte_seconds = 0;
    bool is_retired = false;
  };

  std::vector<Drive> drives_;
};

}  // namespace ouzel
