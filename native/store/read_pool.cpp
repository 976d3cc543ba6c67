#include "store/read_pool.h"

#include <algorithm>

namespace ouzel {
namespace {

constexpr size_t kReaders = 4;  // enough in flight to saturate a drive
// Lets the readers share one large extent, and bounds what buffered reads hold in the page cache.
constexpr size_t kLargestReadBytes = 1 << 20;

}  // namespace

ReadPool::ReadPool(const std::vector<std::filesystem::path>& paths) {
  for (const auto& path : paths) files_.emplace_back(path.string());
  try {
    for (size_t i = 0; i < kReaders; ++i) threads_.emplace_back([this] { work(); });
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
  for (std::thread& thread : threads_) thread.join();
}

void ReadPool::submit(const Extents& extents, uint8_t* place, Ticket& ticket) {
  for (const Extent& extent : extents) {
    submit(extent, place, ticket);
    place += extent.place_bytes();
  }
}

void ReadPool::submit(Extent extent, uint8_t* place, Ticket& ticket) {
  const size_t total = extent.lead() + extent.bytes;
  const size_t step = round_up(ceil_div(total, ceil_div(total, kLargestReadBytes)), kReadAlignment);
  for (size_t at = 0; at < total; at += step) {
    const Extent part = {extent.file, extent.offset - extent.lead() + at,
                         std::min(step, total - at)};
    {
      std::lock_guard lock(mutex_);
      ++ticket.pending_;
      queue_.push_back({part, place + at, &ticket});
    }
    submitted_.notify_one();
  }
}

void ReadPool::wait(const std::function<bool()>& ready, Watch& watch) {
  const auto began = Watch::Clock::now();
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

void ReadPool::abandon() {
  std::unique_lock lock(mutex_);
  queue_.clear();
  finished_.wait(lock, [&] { return in_flight_ == 0; });
  failure_ = nullptr;
}

std::vector<size_t> ReadPool::buffered_files() const {
  std::vector<size_t> found;
  for (size_t i = 0; i < files_.size(); ++i) {
    if (!files_[i].is_direct()) found.push_back(i);
  }
  return found;
}

void ReadPool::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    submitted_.wait(lock, [&] { return stopping_ || !queue_.empty(); });
    if (stopping_) return;
    const Read read = queue_.front();
    queue_.pop_front();
    ++in_flight_;
    lock.unlock();
    try {
      files_.at(read.extent.file).read(read.extent.offset, read.extent.bytes, read.out);
      bytes_read_ += round_up(read.extent.bytes, kReadAlignment);
      lock.lock();
      --read.ticket->pending_;
    } catch (...) {
      lock.lock();
      failure_ = std::current_exception();
    }
    --in_flight_;
    finished_.notify_all();
  }
}

}  // namespace ouzel
