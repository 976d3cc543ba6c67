// Offloading: a GPU helps the CPU with a large step's products and attention, and gives its bits.
//
// An op cuts its work into jobs, which take turns on the lanes. Part of every op is computed on the
// CPU too, and a difference throws Failure. The caller then runs the step again without the GPU.
#pragma once

#include <coroutine>
#include <deque>
#include <random>
#include <utility>

#include "offload/lane.h"
#include "runtime/ops.h"

namespace ouzel::offload {

// The GPU has given other bits than the CPU.
struct Difference : Failure {
  using Failure::Failure;
};

// A coroutine that keeps one lane busy. After each launch it does `co_await kOtherLane`.
class Job {
 public:
  struct promise_type {
    Job get_return_object() { return Job(Handle::from_promise(*this)); }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { failure = std::current_exception(); }

    std::exception_ptr failure;
  };

  Job(Job&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
  ~Job() {
    if (handle_) handle_.destroy();
  }

  // Runs it until it next awaits, and says whether it has more to do.
  bool resume();

 private:
  using Handle = std::coroutine_handle<promise_type>;
  explicit Job(Handle handle) : handle_(handle) {}

  Handle handle_;
};

constexpr std::suspend_always kOtherLane;

// The levels or the grid of each type that has them, as signed bytes, by the type's name.
using Codebooks = std::map<std::string, std::string, std::less<>>;

class Offload {
 public:
  Offload(std::shared_ptr<Gpu> gpu, Settings settings, Codebooks codebooks);
  ~Offload();

  // Compiles a kernel that steps will need, so that the driver's memory can be measured now.
  void add_kernel(Kernel kernel, std::string_view code);

  // Runs a job on each lane, in turns, until all have ended.
  void run(const std::function<Job(Lane&)>& make_job);

  // Whether an op of so many multiplications repays a launch.
  bool repays_launch(double multiplications) const;
  // Whether weights or keys repay their copy, if so many rows or queries share them.
  bool repays_copy(size_t sharers) const;

  // Picks the part of some work that the CPU checks.
  size_t random_below(size_t end) { return random_() % end; }
  // Throws Difference. The sign of a zero is ignored, as it reaches no later result.
  static void compare(const float* gpu, const float* cpu, size_t count, const char* work);

  // Must come before any weights in this memory are decommitted.
  void release(Slab memory);

  size_t lane_bytes() const { return settings_.lane_bytes; }
  const Codebooks& codebooks() const { return codebooks_; }
  const Counts& counts() const { return counts_; }

 private:
  // What a batch may use. If one never ends, none of it is freed.
  struct Held {
    std::shared_ptr<Gpu> gpu;
    Slabs slabs{*gpu};
    std::deque<Lane> lanes = {};
  };

  bool is_hung() const;

  Settings settings_;
  Codebooks codebooks_;
  Counts counts_;
  std::minstd_rand random_{std::random_device()()};
  std::unique_ptr<Held> held_;
};

}  // namespace ouzel::offload
