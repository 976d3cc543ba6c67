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

struct Pattern {
  size_t depth, bytes;  // how many reads are in flight on a drive, and the size of each
};
constexpr size_t kBytesInFlight = 16 << 20;
constexpr Pattern kPatterns[] = {{4, 1 << 20}, {16, 1 << 20}, {4, 4 << 20}};

// Touches every cache line, in several streams: some CPUs prefetch further that way.
void sweep(const volatile uint8_t* data, size_t streams) {
  const size_t length = kTurnBytes / streams;
  for (size_t at = 0; at < length; at += kLineBytes) {
    for (size_t stream = 0; stream < streams; ++stream) {
      [[maybe_unused]] const uint8_t byte = data[stream * length + at];
    }
  }
}

struct Drive {
  explicit Drive(const Paths& paths) {
    for (const auto& path : paths) sizes.push_back(files.emplace_back(path).size());
    for (File& file : files) file.make_cold();
  }

  // Reads at random places until `end`, and returns how many bytes it has read.
  uint64_t read_until(Watch::Clock::time_point end, uint8_t* out, size_t read_bytes) {
    std::mt19937_64 random(std::random_device{}());
    std::discrete_distribution<size_t> by_size(sizes.begin(), sizes.end());
    uint64_t total = 0;
    do {
      const size_t index = by_size(random);
      const uint64_t bytes = std::min<uint64_t>(sizes[index], read_bytes);
      const uint64_t block = random() % ((sizes[index] - bytes) / kReadAlignment + 1);
      files[index].read(block * kReadAlignment, bytes, out);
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
  std::deque<Drive> drives(paths.begin(), paths.end());
  const std::chrono::duration<double> each(seconds / std::size(kPatterns));
  // In huge pages, as the slots are: a read into scattered pages can be several times slower.
  Region buffer(drives.size() * kBytesInFlight, true);
  buffer.resize(drives.size() * kBytesInFlight);
  std::memset(buffer.data(), 0, buffer.size());

  double best = 0;
  for (const auto [depth, read_bytes] : kPatterns) {
    watch.check();
    const auto began = Watch::Clock::now();
    const auto end = began + std::chrono::duration_cast<Watch::Clock::duration>(each);
    std::vector<std::future<uint64_t>> readers;
    for (size_t i = 0; i < depth * drives.size(); ++i) {
      readers.push_back(std::async(std::launch::async, &Drive::read_until, &drives[i / depth], end,
                                   buffer.data() + i * read_bytes, read_bytes));
    }
    uint64_t bytes = 0;
    for (auto& reader : readers) bytes += reader.get();
    best = std::max(best, double(bytes) / seconds_since(began));
  }
  return best;
}

}  // namespace ouzel
