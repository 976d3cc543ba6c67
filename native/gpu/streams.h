// The three CUDA streams, and the marks (events) by which they wait for each other.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>

#include "gpu/driver.h"

namespace ouzel::gpu {

// A point in a stream's work. Marks count from 1, so 0 has always been passed.
using Mark = uint64_t;
using Graph = std::shared_ptr<void>;

class Stream {
 public:
  explicit Stream(const Driver& driver);
  ~Stream();
  Stream(const Stream&) = delete;

  // Returns a mark that is passed once all the work queued so far is done.
  Mark mark();
  bool has_passed(Mark mark);
  // Makes this stream's later work wait for another's mark. The calling thread does not wait.
  void follow(Stream& other, Mark mark);
  void wait(Mark mark);
  void finish();
  bool is_idle() const { return driver_.is_ready(driver_.cuStreamQuery(handle_)); }

  void upload(Address to, const void* from, size_t bytes);
  void download(void* to, const uint8_t* from, size_t bytes);
  void copy(Address to, const uint8_t* from, size_t bytes);
  void clear(Address start, size_t bytes);

  // Captures what `work` launches as a CUDA graph, without running it.
  Graph capture(const std::function<void()>& work);
  void replay(const Graph& graph) { driver_.check(driver_.cuGraphLaunch(graph.get(), handle_)); }

  Handle handle() const { return handle_; }

  std::atomic<uint64_t> uploaded_bytes = 0, downloaded_bytes = 0;

 private:
  // Events are reused. One then stands for a later mark, which is as safe to wait for.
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
