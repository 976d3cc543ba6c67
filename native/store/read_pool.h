// Threads that read ranges of the model's files, first come first served.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <filesystem>
#include <mutex>
#include <thread>
#include <vector>

#include "platform/file.h"
#include "platform/watch.h"
#include "store/extents.h"

namespace ouzel {

// Counts the unfinished reads of something. One that fails or is abandoned never finishes.
class Ticket {
 public:
  bool is_done() const { return pending_ == 0; }
  void reset() { pending_ = 0; }

 private:
  friend class ReadPool;
  std::atomic<int> pending_ = 0;
};

class ReadPool {
 public:
  explicit ReadPool(const std::vector<std::filesystem::path>& paths);
  ~ReadPool();

  // Starts to read into an aligned place.
  void submit(const Extents& extents, uint8_t* place, Ticket& ticket);

  // Sleeps until `ready()`, which looks at tickets. Throws ReadFailure if any read has failed.
  void wait(const std::function<bool()>& ready, Watch& watch);

  // Forgets waiting reads and any failure. On return nothing is being written to.
  void abandon();

  uint64_t bytes_read() const { return bytes_read_; }
  double waited_seconds() const { return waited_seconds_; }
  std::vector<size_t> buffered_files() const;

 private:
  struct Read {
    Extent extent;  // from an aligned offset
    uint8_t* out;
    Ticket* ticket;
  };

  void submit(Extent extent, uint8_t* place, Ticket& ticket);
  void work();
  void stop();

  std::deque<File> files_;
  std::mutex mutex_;
  std::condition_variable submitted_, finished_;
  std::deque<Read> queue_;
  size_t in_flight_ = 0;
  std::exception_ptr failure_;
  bool stopping_ = false;
  std::atomic<uint64_t> bytes_read_ = 0;
  double waited_seconds_ = 0;
  std::vector<std::thread> threads_;
};

}  // namespace ouzel
