#include <process.h>
#include <windows.h>

#include <cerrno>
#include <system_error>
#include <thread>

#include "platform/system.h"

namespace ouzel::system {
namespace {

unsigned __stdcall run_body(void* body) noexcept {
  (*static_cast<std::function<void()>*>(body))();
  return 0;
}

}  // namespace

void* start_thread(std::function<void()>& body, size_t stack_bytes) {
  const uintptr_t thread = _beginthreadex(nullptr, unsigned(stack_bytes), run_body, &body,
                                          STACK_SIZE_PARAM_IS_A_RESERVATION, nullptr);
  if (!thread) throw std::system_error(errno, std::generic_category(), "cannot start a thread");
  return reinterpret_cast<HANDLE>(thread);
}

void join_thread(void* thread) {
  WaitForSingleObject(thread, INFINITE);
  CloseHandle(thread);
}

// Otherwise a program whose window is hidden is slowed down, and moved to efficiency cores.
void prefer_speed() {
  // THREAD_POWER_THROTTLING_STATE, which MinGW's headers may lack: of the kinds of throttling, we
  // control that of execution speed, and turn none on.
  struct {
    ULONG version = 1, controlled = 1, turned_on = 0;
  } throttling;
  SetThreadInformation(GetCurrentThread(), ThreadPowerThrottling, &throttling, sizeof throttling);
}

void prefer_prompt_waking() { SetThreadPriority(GetCurrentThread(), THREAD_PRIORITY_ABOVE_NORMAL); }

void offer_core() { std::this_thread::yield(); }

}  // namespace ouzel::system
