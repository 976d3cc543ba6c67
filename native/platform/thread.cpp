#include "platform/thread.h"

#include <utility>

#include "platform/system.h"

namespace ouzel {
namespace {

// Kernels keep about 100 KB on the stack, and musl's default is 128 KiB. This is less than a huge
// page, so only the part that is used takes memory.
constexpr size_t kStackBytes = 1536 << 10;

}  // namespace

Thread::Thread(std::function<void()> body, Job job)
    : body_([body = std::move(body), job] {
        system::prefer_speed();
        if (job == kReads) system::prefer_prompt_waking();
        body();
      }),
      handle_(system::start_thread(body_, kStackBytes)) {}

Thread::~Thread() { system::join_thread(handle_); }

void enlist_calling_thread() {
  thread_local bool is_enlisted = false;
  if (!std::exchange(is_enlisted, true)) system::prefer_speed();
}

void offer_core() { system::offer_core(); }

}  // namespace ouzel
