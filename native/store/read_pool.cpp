#include "store/read_pool.h"

#include <algorithm>

namespace ouzel {
namespace {

// Both are for each drive. Four large reads in flight keep it busy, and small ones gain from more.
constexpr size_t kReaders = 8, kBusyReads = 4, kUrgentBusyReads = 2;
constexpr double kUrgentSpinSeconds = 5e-3;

}  // namespace

ReadPool::ReadPool(const std::vector<Paths>& paths)
    : mirrors_(paths),
      spares_(paths.size() * kReaders * kLargestReadBytes, false),
      loads_(paths.size()) {
  const size_t readers = paths.size() * kReaders;
  spares_.resize((readers - kReaders) * kLargestReadBytes);
  try {
    for (size_t i = 0; i < readers; ++i) {
      uint8_t* spare = i < kReaders ? nullptr : spares_.data() + (i - kReaders) * kLargestReadBytes;
      threads_.emplace_back([this, i, spare] { work(i / kReaders, spare); }, Thread::kReads);
    }
  } catch (...) {
    stop();
    throw;
  }
}

ReadPool::~ReadPool() { stop(); }

void ReadPool::stop() {
  {
    std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  submitted_.notify_all();
  threads_.clear();
}

void ReadPool::submit(const Extents& extents, uint8_t* place, Ticket& ticket) {
  {
    std::lock_guard lock(mutex_);
    issue(extents, place, ticket);
  }
  wake();
}

void ReadPool::submit_once(const Extents& extents, uint8_t* place, Ticket& ticket) {
  {
    std::lock_guard lock(mutex_);
    if (!ticket.is_issued()) issue(extents, place, ticket);
  }
  wake();
}

void ReadPool::submit_when_idle(const Extents& extents, uint8_t* place, Ticket& ticket) {
  {
    std::lock_guard lock(mutex_);
    idle_reads_.push_back({&extents, place, &ticket});
  }
  wake();
}

void ReadPool::submit_in_background(const Extents& extents, uint8_t* place, Ticket& ticket) {
  {
    std::lock_guard lock(mutex_);
    background_reads_.push_back({&extents, place, &ticket});
  }
  wake();
}

void ReadPool::withdraw() {
  std::lock_guard lock(mutex_);
  idle_reads_.clear();
}

void ReadPool::issue(const Extents& extents, uint8_t* place, Ticket& ticket) {
  for (const Extent& extent : extents) {
    const size_t total = extent.lead() + extent.bytes, reads = ceil_div(total, kLargestReadBytes);
    const size_t step = round_up(ceil_div(total, reads), kReadAlignment);
    for (size_t at = 0; at < total; at += step) {
      const uint64_t offset = extent.offset - extent.lead() + at;
      queue_.push_back({{extent.file, offset, std::min(step, total - at)}, place + at, &ticket});
      ++ticket.pending_;
    }
    queued_bytes_ += total;
    place += extent.place_bytes();
  }
  ticket.is_issued_ = true;
}

void ReadPool::wait(const std::function<bool()>& ready, Watch& watch) {
  const auto began = Watch::Clock::now();
  while (is_urgent_ && seconds_since(began) < kUrgentSpinSeconds) {
    if (std::lock_guard lock(mutex_); failure_ || ready()) break;
    for (int i = 0; i < 64; ++i) spin_hint();
    offer_core();
  }
  while (true) {
    watch.check();
    std::unique_lock lock(mutex_);
    if (finished_.wait_for(lock, Watch::kPeriod, [&] { return failure_ || ready(); })) {
      if (failure_) std::rethrow_exception(failure_);
      waited_seconds_ += seconds_since(began);
      return;
    }
  }
}

void ReadPool::drain(Watch& watch) {
  wait([&] { return queue_.empty() && in_flight_ == 0; }, watch);
}

void ReadPool::abandon() {
  std::unique_lock lock(mutex_);
  idle_reads_.clear();
  background_reads_.clear();
  queue_.clear();
  queued_bytes_ = 0;
  finished_.wait(lock, [&] { return in_flight_ == 0; });
  failure_ = nullptr;
}

// One reader is woken and wakes the next, which saves the caller time. With mirrors all are, since
// any drive may be the one to take the next read.
void ReadPool::wake() {
  is_urgent_ || mirrors_.drive_count() > 1 ? submitted_.notify_all() : submitted_.notify_one();
}

bool ReadPool::can_issue_idle_read() const {
  const bool has_one = !idle_reads_.empty() || (!background_reads_.empty() && !failure_);
  const size_t busy = (is_urgent_ ? kUrgentBusyReads : kBusyReads) * mirrors_.drive_count();
  return has_one && queue_.empty() && in_flight_ < busy;
}

bool ReadPool::has_work_for(size_t drive) {
  while (can_issue_idle_read()) {
    auto& waiting = idle_reads_.empty() ? background_reads_ : idle_reads_;
    const auto [extents, place, ticket] = waiting.front();
    waiting.pop_front();
    if (ticket->is_issued()) continue;
    issue(*extents, place, *ticket);
    if (mirrors_.drive_count() > 1) wake();
  }
  return !queue_.empty() && loads_.should_take(drive, queue_.front().extent.bytes, queued_bytes_);
}

void ReadPool::work(size_t drive, uint8_t* spare) {
  std::unique_lock lock(mutex_);
  while (true) {
    submitted_.wait(lock, [&] { return stopping_ || has_work_for(drive); });
    if (stopping_) return;
    const Read read = queue_.front();
    const size_t bytes = read.extent.bytes, load = loads_.start(drive, bytes);
    queue_.pop_front();
    queued_bytes_ -= bytes;
    ++in_flight_;
    const bool is_work_left = !queue_.empty() || can_issue_idle_read();
    lock.unlock();
    if (is_work_left) wake();

    const auto began = Watch::Clock::now();
    try {
      bytes_read_ += mirrors_.read(drive, read.extent, read.out, spare);
      lock.lock();
      --read.ticket->pending_;
    } catch (...) {
      lock.lock();
      failure_ = std::current_exception();
      if (drive > 0) loads_.retire(drive);  // later steps do without this mirror
    }
    loads_.finish(drive, bytes, load, seconds_since(began));
    --in_flight_;
    finished_.notify_all();
    if (!queue_.empty() && mirrors_.drive_count() > 1) wake();
  }
}

}  // namespace ouzel
