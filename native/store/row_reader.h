// Threads that read many scattered rows of a table, while other work goes on.
//
// A direct read takes whole blocks, which may be 45 times a row. So each thread reads into a buffer
// of its own, and keeps only the rows. They are apart from the ReadPool, where a prompt's tens of
// thousands of reads would hold up the weights.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <exception>
#include <mutex>
#include <tuple>
#include <utility>

#include "platform/region.h"
#include "platform/thread.h"
#include "store/mirrors.h"

namespace ouzel {

class RowReader {
 public:
  static constexpr size_t kThreads = 32;  // small reads reach a drive's rate only in a deep queue
  static constexpr size_t kBufferBytes = 4 * kReadAlignment;

  static constexpr size_t kMostBytes = kBufferBytes - kReadAlignment;  // leaves room for any lead

  struct Read {
    Extent extent;
    uint8_t* out;  // at any alignment
  };

  // Unless it `is_needed`, it has no threads.
  RowReader(Mirrors& files, bool is_needed)
      : files_(files), buffers_(kThreads * kBufferBytes, false) {
    if (!is_needed) return;
    buffers_.resize(kThreads * kBufferBytes);
    try {
      for (size_t i = 0; i < kThreads; ++i) {
        threads_.emplace_back([this, i] { work(buffers_.data() + i * kBufferBytes); },
                              Thread::kReads);
      }
    } catch (...) {
      stop();
      throw;
    }
  }

  ~RowReader() { stop(); }

  // Starts the reads, in the files' order. They must stay alive until wait() or abandon() returns,
  // and no more may be started until then.
  void start(std::span<Read> reads) {
    std::ranges::sort(reads, {}, [](Read r) { return std::tuple(r.extent.file, r.extent.offset); });
    {
      std::lock_guard lock(mutex_);
      queue_ = reads;
    }
    started_.notify_one();
  }

  // Sleeps until every row has arrived. Throws ReadFailure if one cannot.
  void wait(Watch& watch) {
    const auto began = Watch::Clock::now();
    while (true) {
      watch.check();
      std::unique_lock lock(mutex_);
      if (!finished_.wait_for(lock, Watch::kPeriod, [&] { return is_idle(); })) continue;
      if (failure_) std::rethrow_exception(failure_);
      waited_seconds_ += seconds_since(began);
      return;
    }
  }

  // Drops the queued reads and any failure. On return, no read is writing to memory. Returns
  // whether every row has arrived all the same.
  bool abandon() {
    std::unique_lock lock(mutex_);
    const bool were_all_taken = std::exchange(queue_, {}).empty();
    finished_.wait(lock, [&] { return is_idle(); });
    return !std::exchange(failure_, nullptr) && were_all_taken;
  }

  bool has_failed() {
    std::lock_guard lock(mutex_);
    return bool(failure_);
  }

  uint64_t bytes_read() const { return bytes_read_; }
  double waited_seconds() const { return waited_seconds_; }

 private:
  // Rows that lie in the same or in neighbouring blocks, and the one read that gets them all.
  struct Run {
    Extent blocks;
    std::span<const Read> rows;
  };

  bool is_idle() const { return queue_.empty() && in_flight_ == 0; }

  Run take_run() {
    const Extent first = queue_.front().extent;
    Extent blocks = {first.file, first.offset - first.lead(), first.lead() + first.bytes};
    size_t count = 1;
    for (; count < queue_.size(); ++count) {
      const Extent next = queue_[count].extent;
      const uint64_t start = next.offset - blocks.offset, end = start + next.bytes;
      const bool is_near = start - next.lead() <= round_up(blocks.bytes, kReadAlignment);
      if (next.file != blocks.file || !is_near || end > kBufferBytes) break;
      blocks.bytes = std::max<size_t>(blocks.bytes, end);
    }
    const Run run = {blocks, queue_.first(count)};
    queue_ = queue_.subspan(count);
    return run;
  }

  void work(uint8_t* buffer) {
    std::unique_lock lock(mutex_);
    while (true) {
      started_.wait(lock, [&] { return stopping_ || !queue_.empty(); });
      if (stopping_) return;
      const auto [blocks, rows] = take_run();
      ++in_flight_;
      const size_t helpers = std::min<size_t>(queue_.size(), 2);
      lock.unlock();
      // Each wakes two more, which saves the caller time, and soon has all of them reading.
      for (size_t i = 0; i < helpers; ++i) started_.notify_one();

      try {
        bytes_read_ += files_.read(0, blocks, buffer, nullptr);
        for (const auto& [extent, out] : rows) {
          std::memcpy(out, buffer + (extent.offset - blocks.offset), extent.bytes);
        }
        lock.lock();
      } catch (...) {
        lock.lock();
        failure_ = std::current_exception();
        queue_ = {};
      }
      --in_flight_;
      if (is_idle()) finished_.notify_all();
    }
  }

  void stop() {
    {
      std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    started_.notify_all();
    threads_.clear();
  }

  Mirrors& files_;
  Region buffers_;
  std::mutex mutex_;
  std::condition_variable started_, finished_;
  std::span<const Read> queue_;
  size_t in_flight_ = 0;
  std::exception_ptr failure_;
  bool stopping_ = false;
  std::atomic<uint64_t> bytes_read_ = 0;
  double waited_seconds_ = 0;
  std::deque<Thread> threads_;
};

}  // namespace ouzel
