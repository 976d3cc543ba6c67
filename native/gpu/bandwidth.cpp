#include "gpu/bandwidth.h"

#include <algorithm>

#include "gpu/memory.h"
#include "gpu/streams.h"
#include "platform/watch.h"

namespace ouzel::gpu {
namespace {

constexpr size_t kRamBytes = 8 << 20;
constexpr int kRounds = 5, kCopies = 8;

double best_rate(Stream& stream, size_t bytes, const auto& copy) {
  double best = 0;
  for (int round = 0; round < kRounds; ++round) {
    const auto began = Watch::Clock::now();
    for (int i = 0; i < kCopies; ++i) copy();
    stream.finish();
    best = std::max(best, kCopies * bytes / seconds_since(began));
  }
  return best;
}

}  // namespace

Bandwidths measure_bandwidths(const Driver& driver, size_t bytes) {
  bytes = std::max(bytes, kRamBytes);
  Stream stream(driver);
  const Mapped ram(driver, kRamBytes);
  DeviceRegion memory(driver, bytes);
  memory.grow_in_one_piece(bytes);
  const Address start = memory.data();
  // A copy reads as many bytes as it writes, and both count.
  return {best_rate(stream, kRamBytes, [&] { stream.upload(start, ram.here(), kRamBytes); }),
          best_rate(stream, bytes, [&] { stream.copy(start, start + bytes / 2, bytes / 2); })};
}

}  // namespace ouzel::gpu
