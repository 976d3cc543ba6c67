// A lane carries one batch of tasks at a time to the GPU, through staging memory of its own.
//
// The GPU writes to nothing else. So one that fails or hangs cannot harm a step, and the CPU can do
// any task in its place. A card has a mirror of the staging memory, to which inputs are uploaded.
#pragma once

#include <atomic>
#include <functional>

#include "offload/slabs.h"
#include "runtime/step.h"

namespace ouzel::offload {

struct Settings {
  size_t lane_bytes;
  bool has_mirrors;         // or else the GPU reads the host's memory in place
  bool is_alone;            // for checks: the GPU gets work of any size, and the CPU claims none
  double patience_seconds;  // after which a batch counts as hung
};

// Totals over all steps.
struct Counts {
  uint64_t gpu_tasks = 0, claimed_tasks = 0, declined_tasks = 0;
  uint64_t uploaded_bytes = 0;
  double waited_seconds = 0;
};

class Lane {
 public:
  // What take() may add to a size.
  static constexpr size_t kPadding = 64;

  Lane(Gpu& gpu, size_t index, const Settings& settings, Slabs& slabs, Counts& counts);

  // Staging memory is handed out in order. Assigning an earlier copy of this takes it back.
  Scratch memory;
  void clear() { memory = Scratch(region_.data()); }
  size_t room() const { return settings_.lane_bytes - std::min(memory.used_bytes(), capacity()); }
  size_t capacity() const { return settings_.lane_bytes; }

  // The GPU's addresses of staging memory: itself, and its mirror if it has one.
  uint64_t shared(const void* data) const { return staging_->address + offset_of(data); }
  uint64_t mirrored(const void* data) const;
  // Has the next launch upload some staging memory. Returns its mirrored address.
  uint64_t upload(const void* data, size_t bytes);
  // Has the next launch copy to staging memory, on all threads.
  void copy(void* to, const void* from, size_t bytes);
  // Lets the next launch read weights: in place if their slab can be wrapped, or else from a copy.
  uint64_t share(const uint8_t* data, size_t bytes, Slab slab);

  // The staging memory that launch() takes for each task.
  template <class Task>
  static constexpr size_t kTaskBytes = sizeof(Task) + sizeof(Mark);

  template <class Task>
  void launch(const Step& step, Kernel kernel, const std::vector<Task>& tasks) {
    Task* table = memory.take<Task>(tasks.size());
    std::ranges::copy(tasks, table);
    set_marks(tasks.size());
    run_copies(step);
    submit(kernel, upload(table, tasks.size() * sizeof(Task)));
  }

  // Waits for the launch. on_cpu(task), which any thread may call, does each task that the GPU
  // declines. If the wait takes longer than a task of so many `multiplications` would, the CPU
  // also claims tasks from the end, until it meets the GPU.
  void finish(const Step& step, double multiplications, const std::function<void(size_t)>& on_cpu);

  // Launches a task that is claimed already, since a driver may compile only at the first launch.
  void warm_up(Kernel kernel);

  // Ends the launch that is under way, if any, and drops what was prepared for the next.
  void abandon() noexcept;
  bool is_hung() const { return is_running_; }  // after abandon()

 private:
  struct SharedMark {
    std::atomic<uint32_t> is_claimed, progress;
  };
  static_assert(sizeof(SharedMark) == sizeof(Mark));

  struct Copy {
    uint8_t* to;
    const uint8_t* from;
    size_t bytes;
  };

  size_t offset_of(const void* data) const {
    return static_cast<const uint8_t*>(data) - region_.data();
  }
  void set_marks(size_t tasks);
  void run_copies(const Step& step);
  void submit(Kernel kernel, uint64_t table);
  bool wait(double seconds);
  void claim_tasks(const Step& step, const std::function<void(size_t)>& on_cpu);

  Gpu& gpu_;
  size_t index_;
  const Settings& settings_;
  Slabs& slabs_;
  Counts& counts_;
  Region region_;
  std::unique_ptr<Buffer> staging_, mirror_;
  std::vector<Copy> copies_;
  Batch batch_;
  std::span<SharedMark> marks_;
  bool is_running_ = false;
  Watch::Clock::time_point submitted_;
};

}  // namespace ouzel::offload
