// Makes direct reads as slow as those of a given drive. Preload it into a process on Linux.
//
// The drive starts on a read once its latency has passed, and then sends one read's bytes at a
// time. So reads that are in flight together overlap their latencies, and share the bandwidth.
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <mutex>
#include <thread>

namespace {

using Clock = std::chrono::steady_clock;

Clock::time_point arrival_of(size_t bytes) {
  static std::mutex mutex;
  static Clock::time_point free_at;
  const auto ticks = [](double seconds) {
    return std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
  };
  const std::lock_guard lock(mutex);
  free_at = std::max(free_at, Clock::now() + ticks(LATENCY_SECONDS));
  return free_at += ticks(bytes / BYTES_PER_SECOND);
}

}  // namespace

extern "C" ssize_t pread(int file, void* out, size_t bytes, off_t offset) {
  const auto arrival = fcntl(file, F_GETFL) & O_DIRECT ? arrival_of(bytes) : Clock::time_point();
  prctl(PR_SET_TIMERSLACK, 1);
  const ssize_t got = syscall(SYS_pread64, file, out, bytes, offset);
  if (got > 0) std::this_thread::sleep_until(arrival);
  return got;
}

extern "C" ssize_t pread64(int file, void* out, size_t bytes, off64_t offset) {
  return pread(file, out, bytes, offset);
}
