// Worker threads, on whose latency each token depends.
#pragma once

#include <functional>

namespace ouzel {

// A thread with stack enough for any kernel, which the system is asked to run on a fast core.
class Thread {
 public:
  // A reader gets priority: it runs briefly between long waits, and the drive idles until it does.
  enum Job { kComputes, kReads };

  explicit Thread(std::function<void()> body, Job job = kComputes);  // `body` must not throw
  ~Thread();                                                         // waits for it to end
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;

 private:
  std::function<void()> body_;
  void* handle_;
};

// Asks that a thread which is not ours, but shares our threads' work, runs on as fast a core. It
// lasts for the thread's life, and later calls cost next to nothing.
void enlist_calling_thread();

// Lets a waiting thread have the core, and keeps the calling thread's priority.
void offer_core();

// Tells the core that this is a busy wait.
inline void spin_hint() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");  // `yield` does not pause on most cores
#endif
}

}  // namespace ouzel
