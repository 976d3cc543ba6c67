// Threads that share a parallel loop. They claim its iterations, called turns, as they go, so a
// slow thread does not hold up the others.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>

#include "platform/thread.h"
#include "platform/watch.h"

namespace ouzel {

class ThreadPool {
 public:
  // How long a worker spins before it sleeps: enough to bridge the gap between two loops, but not a
  // wait for the disk, whose reader may need the core.
  static constexpr std::chrono::microseconds kSpinTime{50};

  // The caller's thread is one of the `threads`.
  explicit ThreadPool(size_t threads, std::chrono::microseconds spin_time = kSpinTime);
  ~ThreadPool();

  // Totals over the loops that had work for several threads. Each ends in a barrier.
  struct Counts {
    uint64_t loops = 0, turns = 0;
    double seconds = 0;
  };

  const Counts& counts() const { return counts_; }
  size_t size() const { return workers_.size() + 1; }

  // Calls body(i), which must not throw, for every i below `count`. A thread takes runs of
  // neighbours. If the watch throws, the remaining turns are skipped.
  template <class Body>
  void for_each(size_t count, Watch& watch, const Body& body) {
    for_each_run(count, watch, [&](size_t i, size_t) { return body(i), size_t{1}; });
  }

  // Like for_each, for a body that gains from doing neighbours together. body(first, most) does
  // between one and `most` turns, and returns how many.
  template <class Body>
  void for_each_run(size_t count, Watch& watch, const Body& body) {
    const auto call = [](const void* body, size_t first, size_t most) -> size_t {
      return (*static_cast<const Body*>(body))(first, most);
    };
    if (count == 1) body(0, 1);
    if (count > 1) run({call, &body, count}, watch);
  }

 private:
  struct Loop {
    size_t (*call)(const void* body, size_t first, size_t most);
    const void* body;
    size_t count;
  };

  void run(Loop loop, Watch& watch);
  template <class Between>
  void take_turns(Between between);
  void work();
  void stop();

  alignas(64) std::atomic<size_t> unclaimed_ = 0;
  std::atomic<size_t> unfinished_ = 0;
  alignas(64) Loop loop_{};  // read only by a thread that holds a claim
  std::atomic<bool> skipping_ = false, stopping_ = false;
  std::atomic<size_t> sleepers_ = 0;
  size_t shares_;
  std::chrono::microseconds spin_time_;
  alignas(64) Counts counts_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<Thread> workers_;
};

}  // namespace ouzel
