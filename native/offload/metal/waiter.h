// Waiting for a command buffer, with a timeout.
//
// Metal's own wait has none, so a thread makes it and wakes the caller. An MTLSharedEvent would
// count only whole milliseconds, and is signalled before the command buffer lets go of its memory.
#pragma once

#include <condition_variable>
#include <mutex>

#include "offload/metal/objc.h"
#include "platform/thread.h"

namespace ouzel::offload::mtl {

class Waiter {
 public:
  explicit Waiter(const ObjC& objc);  // throws std::system_error
  ~Waiter();                          // waits for the command buffer

  // Takes a committed command buffer. The last one must have been handed back.
  void watch(Owned<CommandBuffer> commands);
  // Sleeps for so long at most. Hands the command buffer back if it has ended, or else null.
  Owned<CommandBuffer> wait(double seconds);

 private:
  void run();

  const ObjC& objc_;
  std::mutex mutex_;
  std::condition_variable began_, ended_;
  Owned<CommandBuffer> commands_;
  bool is_running_ = false, is_closing_ = false;
  Thread thread_;
};

}  // namespace ouzel::offload::mtl
