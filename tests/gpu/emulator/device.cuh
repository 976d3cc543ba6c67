// Stands in for the kernels' device.cuh, so that g++ compiles them for the CPU.
//
// A thread is a fibre. A warp's lanes run in turn from one exchange to the next, and a block's
// warps from one barrier to the next. Products follow the layouts of the PTX manual.
#pragma once

#include <ucontext.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "kernel.h"

#define __device__
#define __forceinline__ inline
#define __shared__ static

#define KERNEL(name, threads, blocks, Arguments)                                     \
  static void name##_body(const Step& step, const Arguments& op);                    \
  extern "C" __attribute__((visibility("default"))) const Kernel name = {            \
      {sizeof(Step), sizeof(Arguments)}, threads, [](const Job& job) {               \
        fibres::run(job, [&] {                                                       \
          name##_body(*reinterpret_cast<const Step*>(job.arguments[0].data()),       \
                      *reinterpret_cast<const Arguments*>(job.arguments[1].data())); \
        });                                                                          \
      }};                                                                            \
  static void name##_body(const Step& step, const Arguments& op)

// clang-format off
struct alignas(8) uint2 { unsigned x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
struct alignas(8) float2 { float x, y; };
struct alignas(16) float4 { float x, y, z, w; };
// clang-format on

static Dim threadIdx, blockIdx, blockDim, gridDim;
static uint4 shared_memory[kMostSharedBytes / sizeof(uint4) + 1];

namespace fibres {

enum State { kAtExchange, kAtBarrier, kDone };

struct Fibre {
  void* registers[5];
  State state = kDone;
  unsigned turn = 0;
  std::vector<char> stack;
  std::vector<std::pair<uint4*, uint4>> copies;
};

static Fibre all[1024], scheduler;
static std::function<void()> body;
static bool has_awaited;
static unsigned exchanged[2][32][6];  // by the parity of the turn, and by lane

[[gnu::noinline]] static void jump(Fibre& to) { __builtin_longjmp(to.registers, 1); }

[[gnu::noinline]] static void transfer(Fibre& from, Fibre& to) {
  if (!__builtin_setjmp(from.registers)) jump(to);
}

static void pause(State state) {
  all[threadIdx.x].state = state;
  transfer(all[threadIdx.x], scheduler);
}

[[gnu::noinline]] static void start(Fibre& fibre) {
  static ucontext_t context;
  fibre.stack.resize(32 << 10);
  getcontext(&context);
  context.uc_stack = {fibre.stack.data(), 0, fibre.stack.size()};
  makecontext(
      &context,
      [] {
        for (pause(kDone);; pause(kDone)) body();
      },
      0);
  if (!__builtin_setjmp(scheduler.registers)) setcontext(&context);
}

// Returns whether it stopped at a barrier.
static bool run_warp(unsigned first) {
  do {
    for (threadIdx.x = first; threadIdx.x < first + 32; ++threadIdx.x) {
      transfer(scheduler, all[threadIdx.x]);
      require(all[threadIdx.x].state == all[first].state, "the lanes of a warp went apart");
    }
  } while (all[first].state == kAtExchange);
  return all[first].state == kAtBarrier;
}

static void run_block(const Job& job) {
  char* shared = reinterpret_cast<char*>(shared_memory);
  std::memset(shared, 0xff, job.shared_bytes + sizeof(uint4));
  std::vector<unsigned> warps;
  for (unsigned first = 0; first < blockDim.x; first += 32) warps.push_back(first);
  while (!warps.empty()) {
    std::ranges::reverse(warps);  // so that no order hides a missing barrier
    std::erase_if(warps, [](unsigned first) { return !run_warp(first); });
  }
  require(std::ranges::count(std::span(shared + job.shared_bytes, 16), char(0xff)) == 16,
          "a kernel wrote past its shared memory");
}

static void run(const Job& job, const std::function<void()>& thread) {
  body = thread, gridDim = job.grid, blockDim = {job.threads, 1, 1};
  for (threadIdx.x = 0; threadIdx.x < job.threads; ++threadIdx.x) {
    if (all[threadIdx.x].stack.empty()) start(all[threadIdx.x]);
  }
  for (unsigned i = gridDim.x * gridDim.y * gridDim.z; i-- > 0;) {
    blockIdx = {i % gridDim.x, i / gridDim.x % gridDim.y, i / gridDim.x / gridDim.y};
    run_block(job);
  }
  require(std::exchange(has_awaited, false), "no block waited for the kernel before");
}

// Gives what every lane of the warp has offered.
static auto exchange(std::initializer_list<unsigned> words) {
  auto lanes = exchanged[all[threadIdx.x].turn++ % 2];
  std::ranges::copy(words, lanes[threadIdx.x % 32]);
  pause(kAtExchange);
  return lanes;
}

}  // namespace fibres

using std::max, std::min;

inline void __syncthreads() { fibres::pause(fibres::kAtBarrier); }
inline void __syncwarp() { fibres::exchange({}); }

template <class T>
inline T __shfl_xor_sync(unsigned, T value, int mask) {
  const auto lanes = fibres::exchange({std::bit_cast<unsigned>(value)});
  return std::bit_cast<T>(lanes[threadIdx.x % 32 ^ mask][0]);
}

template <class T>
inline T __shfl_sync(unsigned, T value, int lane) {
  return std::bit_cast<T>(fibres::exchange({std::bit_cast<unsigned>(value)})[lane][0]);
}

template <class T>
inline T atomicAdd(T* sum, std::type_identity_t<T> more) {
  return std::exchange(*sum, *sum + more);
}

inline unsigned max_warp(unsigned x) {
  const auto lanes = fibres::exchange({x});
  for (int lane = 0; lane < 32; ++lane) x = max(x, lanes[lane][0]);
  return x;
}

inline void prefetch(const void*) {}
inline void await_inputs() { fibres::has_awaited = true; }

// A copy lands only when its thread waits for it.
inline void start_copy(uint4* to, const uint4* from) {
  fibres::all[threadIdx.x].copies.emplace_back(to, *from);
  *to = {~0u, ~0u, ~0u, ~0u};
}

inline void await_copies() {
  for (const auto& [to, piece] : fibres::all[threadIdx.x].copies) *to = piece;
  fibres::all[threadIdx.x].copies.clear();
}

inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t(a) * b >> 32; }
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
inline float __int_as_float(int bits) { return std::bit_cast<float>(bits); }
inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline int __popc(unsigned bits) { return std::popcount(bits); }
inline uint4 __ldg(const uint4* address) { return *address; }

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return (uint64_t(high) << 32 | low) >> shift % 32;
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned choices) {
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) {
    result |= ((uint64_t(high) << 32 | low) >> 8 * (choices >> 4 * i & 7) & 255) << 8 * i;
  }
  return result;
}

inline float from_half(unsigned bits) { return std::bit_cast<_Float16>(uint16_t(bits)); }
inline unsigned to_half(float value) { return std::bit_cast<uint16_t>(_Float16(value)); }
inline unsigned to_halves(float low, float high) { return to_half(low) | to_half(high) << 16; }

// Calls add(result, a word of the left side, the matching word of the right side).
template <int kWords>
inline void for_each_term(std::initializer_list<unsigned> words, const auto& add) {
  const auto lanes = fibres::exchange(words);
  const unsigned row = threadIdx.x % 32 / 4, part = threadIdx.x % 4;
  for (int result = 0; result < 4; ++result) {
    for (int i = 0; i < 4 * kWords; ++i) {
      add(result, lanes[4 * row + i % 4][result / 2 * kWords + i / 4],
          lanes[4 * (2 * part + result % 2) + i % 4][2 * kWords + i / 4]);
    }
  }
}

template <int kWords>
inline void multiply_bytes(int (&sums)[4], int start, std::initializer_list<unsigned> words) {
  std::ranges::fill(sums, start);
  for_each_term<kWords>(words, [&](int result, unsigned a, unsigned b) {
    for (int shift : {0, 8, 16, 24}) sums[result] += int8_t(a >> shift) * int8_t(b >> shift);
  });
}

inline void multiply_bytes(int (&sums)[4], int start, unsigned upper, unsigned lower,
                           unsigned right) {
  multiply_bytes<1>(sums, start, {upper, lower, right});
}

inline void multiply_bytes(int (&sums)[4], int start, uint2 upper, uint2 lower, uint2 right) {
  multiply_bytes<2>(sums, start, {upper.x, upper.y, lower.x, lower.y, right.x, right.y});
}

inline void multiply_halves(float (&sums)[4], uint2 upper, uint2 lower, uint2 right) {
  double exact[4] = {};
  for_each_term<2>({upper.x, upper.y, lower.x, lower.y, right.x, right.y},
                   [&](int result, unsigned a, unsigned b) {
                     exact[result] += double(from_half(a) * from_half(b)) +
                                      from_half(a >> 16) * from_half(b >> 16);
                   });
  for (int i = 0; i < 4; ++i) sums[i] += exact[i];
}
