// Runs a threadgroup, and finds its races. A thread is a fibre, which runs from barrier to barrier.
#pragma once

#include <ucontext.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "fault.h"
#include "job.h"

// compiling.py adds the function to a kernel, and names the section.
extern "C" void shim_entry(uint32_t thread, uint32_t group, uint32_t threads,
                           const void* arguments);
extern "C" [[gnu::weak]] char __start_threadgroup_memory[], __stop_threadgroup_memory[];

namespace threadgroups {

constexpr size_t kMostBytes = 64 << 10, kStackBytes = 128 << 10;
constexpr int kEnded = 0;

inline size_t memory_bytes() { return __stop_threadgroup_memory - __start_threadgroup_memory; }

struct Fibre {
  void* registers[5];
  int line = kEnded;  // of the barrier at which it waits
  char* stack = nullptr;
};

inline Fibre fibres[1024], scheduler;
inline uint32_t thread, group, threads;
inline const void* arguments;
inline bool orders_memory;  // the last barrier

// A turn is one thread's run up to a barrier. Each byte has the turn that last wrote it, and the
// first that read it. Turns from `first_turn` on have no barrier between them.
inline uint32_t turn = 0, first_turn = 1, writes[kMostBytes], reads[kMostBytes];

template <size_t kBytes, bool kIsWrite>
inline void note_access(const char* address) {
  const size_t offset = address - __start_threadgroup_memory;
  if (offset >= memory_bytes()) return;
  const uint32_t now = turn, first = first_turn;
  uint32_t clashes = 0;
  for (size_t i = offset; i < offset + kBytes; ++i) {
    clashes |= writes[i] - first < now - first;
    if (kIsWrite) clashes |= reads[i] - first < now - first, writes[i] = now;
    if (!kIsWrite) reads[i] = reads[i] < first ? now : reads[i];
  }
  if (clashes) {
    fault("thread %u races for threadgroup memory, after line %d", thread, fibres[thread].line);
  }
}

[[gnu::noinline]] inline void jump(Fibre& to) { __builtin_longjmp(to.registers, 1); }

[[gnu::noinline]] inline void transfer(Fibre& from, Fibre& to) {
  if (!__builtin_setjmp(from.registers)) jump(to);
}

inline void stop_at(int line) {
  fibres[thread].line = line;
  transfer(fibres[thread], scheduler);
}

[[gnu::noinline]] inline void start(Fibre& fibre) {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {fibre.stack = new char[kStackBytes], 0, kStackBytes};
  const auto body = [] {
    for (stop_at(kEnded);; stop_at(kEnded)) shim_entry(thread, group, threads, arguments);
  };
  makecontext(&context, body, 0);
  if (!__builtin_setjmp(scheduler.registers)) setcontext(&context);
}

inline void run_group() {
  std::fill(__start_threadgroup_memory, __stop_threadgroup_memory, 0xff);  // NaNs
  orders_memory = true;
  do {
    if (orders_memory) first_turn = turn + 1;
    for (thread = threads; thread-- > 0;) {
      ++turn;
      transfer(scheduler, fibres[thread]);
      if (const int line = fibres[threads - 1].line; fibres[thread].line != line) {
        fault("thread %u misses the barrier in line %d", thread,
              std::max(line, fibres[thread].line));
      }
    }
  } while (fibres[0].line != kEnded);
}

inline void run(const Job& job) {
  // On the heap and of its exact size, so that the sanitizer sees a kernel read past it.
  const std::vector copy(job.arguments, job.arguments + job.argument_bytes);
  arguments = copy.data(), threads = job.threads;
  for (thread = 0; thread < threads; ++thread) {
    if (!fibres[thread].stack) start(fibres[thread]);
  }
  for (group = job.groups; group-- > 0;) run_group();
}

}  // namespace threadgroups

extern "C" {

void shim_barrier(int line, bool orders_threadgroup_memory) {
  threadgroups::orders_memory = orders_threadgroup_memory;
  threadgroups::stop_at(line);
}

void shim_bad_index(long index, long size) {
  fault("index %ld is outside %ld elements", index, size);
}

// Clang calls these before each access.
#define TRACE(n)                                                                      \
  void __sanitizer_cov_load##n(char* at) { threadgroups::note_access<n, false>(at); } \
  void __sanitizer_cov_store##n(char* at) { threadgroups::note_access<n, true>(at); }
TRACE(1)
TRACE(2)
TRACE(4)
TRACE(8)
TRACE(16)

}  // extern "C"
