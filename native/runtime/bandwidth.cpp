#include "runtime/bandwidth.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <future>
#include <random>

#include "platform/region.h"
#include "runtime/thread_pool.h"

namespace ouzel {
namespace {

constexpr size_t kLineBytes = 64, kTurnBytes = 1 << 20, kPasses = 9;
constexpr size_t kDepths[] = {2, 4, 12};  // reads in flight on a drive

// Touches every cache line, in several streams: some CPUs prefetch further that way.
void sweep(const volatile uint8_t* data, size_t streams) {
  const size_t length = kTurnBytes / streams;
  for (size_t at = 0; at < length; at += kLineBytes) {
    for (size_t stream = 0; stream < streams; ++stream) {
      [[maybe_unused]] const uint8_t byte = data[stream * length + at];
    }
  }
}

struct Copy {
  explicit Copy(const Paths& paths) {
    for (const auto& path : paths) {
      files.emplace_back(path);
      sizes.push_back(std::filesystem::file_size(path));
    }
  }

  // Returns how many bytes it has read.
  uint64_t read_until(Watch::Clock::time_point end) {
    Region buffer(kLargestReadBytes, true);
    buffer.resize(kLargestReadBytes);
    std::mt19937_64 random(std::random_device{}());
    std::discrete_distribution<size_t> by_size(sizes.begin(), sizes.end());
    uint64_t total = 0;
    do {
      const size_t index = by_size(random);
      const uint64_t bytes = std::min<uint64_t>(sizes[index], kLargestReadBytes);
      const uint64_t block = random() % ((sizes[index] - bytes) / kReadAlignment + 1);
      files[index].read(block * kReadAlignment, bytes, buffer.data());
      total += bytes;
    } while (Watch::Clock::now() < end);
    return total;
  }

  std::deque<File> files;
  std::vector<uint64_t> sizes;
};

}  // namespace

double ram_bandwidth(size_t threads, size_t bytes, Watch& watch) {
  const size_t turns = std::max<size_t>(1, bytes / kTurnBytes);
  Region buffer(turns * kTurnBytes, true);
  buffer.resize(turns * kTurnBytes);
  const auto place = [&](size_t turn) { return buffer.data() + turn * kTurnBytes; };
  ThreadPool pool(threads);
  pool.for_each(turns, watch, [&](size_t turn) { std::memset(place(turn), 1, kTurnBytes); });

  double best = 0;
  for (size_t streams : {1, 2, 4, 8}) {
    double seconds[kPasses];
    for (double& pass : seconds) {
      const auto began = Watch::Clock::now();
      pool.for_each(turns, watch, [&](size_t turn) { sweep(place(turn), streams); });
      pass = seconds_since(began);
    }
    std::ranges::sort(seconds);
    best = std::max(best, double(buffer.size()) / seconds[kPasses / 2]);
  }
  return best;
}

double disk_bandwidth(const std::vector<Paths>& paths, double seconds, Watch& watch) {
  std::deque<Copy> copies(paths.begin(), paths.end());
  const std::chrono::duration<double> each(seconds / std::size(kDepths));
  double best = 0;
  for (size_t depth : kDepths) {
    watch.check();
    const auto began = Watch::Clock::now();
    const auto end = began + std::chrono::duration_cast<Watch::Clock::duration>(each);
    std::vector<std::future<uint64_t>> readers;
    for (size_t i = 0; i < depth * copies.size(); ++i) {
      readers.push_back(std::async(std::launch::async, &Copy::read_until, &copies[i / depth], end));
    }
    uint64_t bytes = 0;
    for (auto& reader : readers) bytes += reader.get();
    best = std::max(best, double(bytes) / seconds_since(began));
  }
  return best;
}

}  // namespace ouzel
