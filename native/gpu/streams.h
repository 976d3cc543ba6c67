// The three queues of work on a GPU, and the marks by which they wait for each other.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>

#include "gpu/driver.h"

namespace ouzel::gpu {

// Counts a stream's marks from 1, so that 0 is always passed.
using Mark = uint64_t;
using Graph = std::shared_ptr<void>;

class Stream {
 public:
  explicit Stream(const Driver& driver);
  ~Stream();
  Stream(const Stream&) = delete;

  // It is passed when all that is queued now has been done.
  Mark mark();
  bool has_passed(Mark mark);
  // What is queued from now on waits. The caller does not.
  void follow(Stream& other, Mark mark);
  void wait(Mark mark);
  void finish();
  bool is_idle() const { return driver_.is_ready(driver_.cuStreamQuery(handle_)); }

  void upload(Address to, const void* from, size_t bytes);
  void download(void* to, const uint8_t* from, size_t bytes);
  void copy(Address to, const uint8_t* from, size_t bytes);
  void clear(Address start, size_t bytes);

  // Records what `work` launches, without running it.
  Graph capture(const std::function<void()>& work);
  void replay(const Graph& graph) { driver_.check(driver_.cuGraphLaunch(graph.get(), handle_)); }

  Handle handle() const { return handle_; }

  std::atomic<uint64_t> uploaded_bytes = 0, downloaded_bytes = 0;

 private:
  // An event that has been used again stands for a later mark, which is as safe to wait for.
  Handle event(Mark mark) const { return events_[mark % events_.size()]; }

  const Driver& driver_;
  Handle handle_;
  std::array<Handle, 256> events_ = {};
  Mark last_ = 0, passed_ = 0;
};

struct Streams {
  explicit Streams(const Driver& driver) : compute(driver), up(driver), down(driver) {}

  void finish() { up.finish(), compute.finish(), down.finish(); }

  Stream compute, up, down;  // the last two move weights to the GPU, and back
};

}  // namespace ouzel::gpu
