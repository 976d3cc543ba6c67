#include "offload/metal/waiter.h"

#include <chrono>
#include <utility>

namespace ouzel::offload::mtl {

// Like a reader, the thread runs briefly between long waits, and the device idles until it does.
Waiter::Waiter(const ObjC& objc) : objc_(objc), thread_([this] { run(); }, Thread::kReads) {}

Waiter::~Waiter() {
  const std::lock_guard lock(mutex_);
  is_closing_ = true;
  began_.notify_one();
}

void Waiter::watch(Owned<CommandBuffer> commands) {
  const std::lock_guard lock(mutex_);
  commands_ = std::move(commands), is_running_ = true;
  began_.notify_one();
}

Owned<CommandBuffer> Waiter::wait(double seconds) {
  std::unique_lock lock(mutex_);
  ended_.wait_for(lock, std::chrono::duration<double>(seconds), [&] { return !is_running_; });
  return is_running_ ? nullptr : std::move(commands_);
}

void Waiter::run() {
  for (;;) {
    std::unique_lock lock(mutex_);
    began_.wait(lock, [&] { return is_running_ || is_closing_; });
    if (!is_running_) return;
    lock.unlock();
    {
      const Pool pool(objc_);
      objc_.send(commands_.get(), kWaitUntilCompleted);
    }
    lock.lock();
    is_running_ = false;
    lock.unlock();  // so that the caller does not wake only to wait for it
    ended_.notify_one();
  }
}

}  // namespace ouzel::offload::mtl
