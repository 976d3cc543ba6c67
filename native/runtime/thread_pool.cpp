#include "runtime/thread_pool.h"

#include <exception>

namespace ouzel {
namespace {

constexpr size_t kTurnsPerCheck = 8;

// Spins briefly, and then lets another thread have the core: a reader may need it.
bool spin_until(auto ready) {
  for (int i = 0; i < 128; ++i) {
    if (ready()) return true;
    spin_hint();
  }
  offer_core();
  return false;
}

}  // namespace

ThreadPool::ThreadPool(size_t threads, std::chrono::microseconds spin_time)
    : shares_(threads + threads / 2), spin_time_(spin_time) {
  try {
    for (size_t i = 1; i < threads; ++i) workers_.emplace_back([this] { work(); });
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  {
    std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  workers_.clear();
}

// A thread's claims shrink as the loop runs out: long runs suit the CPU's prefetcher, and short
// ones let all threads end together.
template <class Between>
void ThreadPool::take_turns(Between between) {
  for (size_t left = unclaimed_; left > 0; left = unclaimed_) {
    const size_t claim = (left + shares_ - 1) / shares_;
    if (!unclaimed_.compare_exchange_weak(left, left - claim)) continue;
    const size_t end = loop_.count - left + claim;
    for (size_t i = end - claim; i < end && !skipping_;) {
      i += loop_.call(loop_.body, i, end - i);
      between();
    }
    unfinished_ -= claim;
  }
}

void ThreadPool::run(Loop loop, Watch& watch) {
  enlist_calling_thread();  // every loop waits for it
  const auto began = Watch::Clock::now();
  loop_ = loop;
  unfinished_.store(loop.count, std::memory_order_relaxed);
  unclaimed_ = loop.count;
  if (sleepers_ > 0) {
    std::lock_guard lock(mutex_);
    wake_.notify_all();
  }

  std::exception_ptr stopped;
  size_t turns = 0;
  take_turns([&] {
    try {
      if (++turns % kTurnsPerCheck == 0) watch.check();
    } catch (...) {
      stopped = std::current_exception();
      skipping_ = true;
    }
  });
  while (!spin_until([&] { return unfinished_ == 0; })) continue;
  counts_ = {counts_.loops + 1, counts_.turns + loop.count, counts_.seconds + seconds_since(began)};
  if (stopped) {
    skipping_ = false;
    std::rethrow_exception(stopped);
  }
}

void ThreadPool::work() {
  const auto is_called = [&] { return unclaimed_ > 0 || stopping_; };
  while (!stopping_) {
    take_turns([] {});
    const auto bedtime = Watch::Clock::now() + spin_time_;
    while (!spin_until(is_called)) {
      if (Watch::Clock::now() < bedtime) continue;
      std::unique_lock lock(mutex_);
      ++sleepers_;
      if (!is_called()) wake_.wait(lock);
      --sleepers_;
      break;
    }
  }
}

}  // namespace ouzel
