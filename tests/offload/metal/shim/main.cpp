// The process that runs one kernel, under the sanitizers. job.h has what it says and hears.
#include <sys/socket.h>

#include "memory.h"
#include "threadgroups.h"

extern "C" const char* __asan_default_options() {
  return "detect_leaks=0:detect_stack_use_after_return=0:symbolize=0";
}

// As Apple's GPUs may, for both operands and results.
static void flush_subnormals() {
#ifdef __x86_64__
  __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#else
  __builtin_aarch64_set_fpcr(__builtin_aarch64_get_fpcr() | 1 << 24);
#endif
}

static bool receive(void* data, size_t bytes) {
  return bytes == 0 || recv(STDIN_FILENO, data, bytes, MSG_WAITALL) == ssize_t(bytes);
}

int main() {
  flush_subnormals();
  memory::handle_page_faults();
  const uint64_t shared_bytes = threadgroups::memory_bytes();
  send(STDIN_FILENO, &shared_bytes, sizeof shared_bytes, 0);
  for (Job job; receive(&job, sizeof job);) {
    memory::mappings.resize(job.mapping_count);
    if (!receive(memory::mappings.data(), job.mapping_count * sizeof(Mapping))) break;
    threadgroups::run(job);
    memory::end_launch();
    send(STDIN_FILENO, "", 1, 0);
  }
}
