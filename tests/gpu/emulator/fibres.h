// A GPU's threads as fibres. A warp's lanes run in turn from one exchange to the next, and a
// block's warps from one barrier to the next.
#pragma once

#include "kernel.h"

#pragma GCC visibility push(default)

extern Dim threadIdx, blockIdx, blockDim, gridDim;

namespace fibres {

// Why a lane has stopped. Its warp does the exchanges and the products once for all lanes.
enum Stop { kExchange, kHalves, kBytes, kWideBytes, kBarrier, kDone };

struct Fibre {
  void* registers[5];
  Stop stop;
};

struct Warp {
  Fibre *running, *last;
  unsigned offered[6][32];               // by word, and by lane or by `place_of` it
  unsigned exchanged[32];                // what each lane offered at the last exchange
  alignas(64) double products[2][8][8];  // by the half of the left side, its row, and the right's
};

extern Warp warp;
extern Fibre scheduler;
extern bool has_awaited;

// Runs `thread(job)` for every thread of the grid.
void run(const Job& job, void (*thread)(const Job&), void* shared_memory);

// A copy of 16 bytes lands only when its thread waits for it.
void start_copy(void* to, const void* from);
void await_copies();

#pragma GCC visibility pop

#ifdef __x86_64__
// Several times quicker than the portable way, as no call is left without its return. The
// registers lie as __builtin_setjmp leaves them.
[[gnu::always_inline]] inline void transfer(Fibre* from, Fibre* to) {
  asm volatile(
      "lea 1f(%%rip), %%rax; mov %%rbp, (%0); mov %%rax, 8(%0); mov %%rsp, 16(%0);"
      "mov (%1), %%rbp; mov 16(%1), %%rsp; jmp *8(%1); 1:"
      : "+D"(from), "+S"(to)
      :
      : "memory", "cc", "rax", "rbx", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "r14",
        "r15", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9",
        "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15"
#ifdef __AVX512F__
        ,
        "xmm16", "xmm17", "xmm18", "xmm19", "xmm20", "xmm21", "xmm22", "xmm23", "xmm24", "xmm25",
        "xmm26", "xmm27", "xmm28", "xmm29", "xmm30", "xmm31", "k0", "k1", "k2", "k3", "k4", "k5",
        "k6", "k7"
#endif
  );
}
#else
[[gnu::noinline]] static void jump(Fibre* to) { __builtin_longjmp(to->registers, 1); }

[[gnu::noinline]] static void transfer(Fibre* from, Fibre* to) {
  if (!__builtin_setjmp(from->registers)) jump(to);
}
#endif

// Lets the next lane run, or after the last the scheduler.
[[gnu::always_inline]] inline void pause(Stop stop) {
  Fibre* self = warp.running++;
  self->stop = stop;
  ++threadIdx.x;
  transfer(self, self == warp.last ? &scheduler : self + 1);
}

// Where a lane offers the words of a product: the eight rows of each part lie together.
constexpr unsigned place_of(unsigned lane) { return lane % 4 * 8 + lane / 4; }

}  // namespace fibres
