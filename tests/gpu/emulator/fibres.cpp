// What the modules share: the fibres' stacks and scheduler, and a warp's products.
#include "fibres.h"

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <span>
#include <utility>

Dim threadIdx, blockIdx, blockDim, gridDim;

namespace fibres {

Warp warp;
Fibre scheduler;
bool has_awaited;

namespace {

constexpr unsigned kMostThreads = 1024;
constexpr size_t kStackBytes = (32 << 10) + 320;  // so that their tops share no set of the cache

struct Copy {
  void* to;
  std::array<char, 16> piece;
};

Fibre all[kMostThreads];
alignas(64) char stacks[kMostThreads][kStackBytes];
std::vector<Copy> copies[kMostThreads];
unsigned started;
const Job* current_job;
void (*body)(const Job&);

void enter() {
  for (transfer(&all[started], &scheduler);; pause(kDone)) body(*current_job);
}

// Leaves the next fibre at the start of its loop.
[[gnu::noinline]] void start() {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {stacks[started], 0, kStackBytes};
  makecontext(&context, enter, 0);
  if (!__builtin_setjmp(scheduler.registers)) setcontext(&context);
}

// Without a branch or a float16, so that it is vectorized.
float from_half(unsigned bits) {
  const unsigned size = bits & 0x7fff, sign = (bits & 0x8000) << 16;
  const unsigned normal = (size << 13) + (112 << 23) * (1 + (size >= 0x7c00));
  const unsigned subnormal = std::bit_cast<unsigned>(int(size) * 0x1p-24f), low = -(size < 0x400);
  return std::bit_cast<float>(sign | (subnormal & low) | (normal & ~low));
}

// A lane has offered kWords words each of an upper row, a lower row and the right side, in the
// layouts of the PTX manual. A word holds kValues values.
template <int kWords, int kValues>
void multiply() {
  using Row = double __attribute__((vector_size(64)));
  alignas(64) double values[3][kWords * kValues * 4][8];
  double* next = values[0][0];
  for (int word = 0; word < 3 * kWords; ++word) {
    for (int shift = 0; shift < 32; shift += 32 / kValues, next += 32) {
      for (int place = 0; place < 32; ++place) {
        const unsigned bits = warp.offered[word][place] >> shift;
        next[place] = kValues == 2 ? from_half(bits) : int(bits << 24) >> 24;
      }
    }
  }
  for (int half : {0, 1}) {
    Row sums[8] = {};
    for (int i = 0; i < kWords * kValues * 4; ++i) {
      const Row right = *reinterpret_cast<Row*>(values[2][i]);
#pragma GCC unroll 8
      for (int row = 0; row < 8; ++row) sums[row] += values[half][i][row] * right;
    }
#pragma GCC unroll 8
    for (int row = 0; row < 8; ++row) *reinterpret_cast<Row*>(warp.products[half][row]) = sums[row];
  }
}

// Returns whether it stopped at a barrier.
bool run_warp(unsigned first) {
  for (warp.last = &all[first + 31];;) {
    threadIdx.x = first, warp.running = &all[first];
    transfer(&scheduler, warp.running);
    const Stop stop = all[first].stop;
    const auto stops = std::span(all + first, 32);
    require(std::ranges::count(stops, stop, &Fibre::stop) == 32, "the lanes of a warp went apart");
    switch (stop) {
      case kExchange:
        std::ranges::copy(warp.offered[0], warp.exchanged);
        break;
      case kHalves:
        multiply<2, 2>();
        break;
      case kBytes:
        multiply<1, 4>();
        break;
      case kWideBytes:
        multiply<2, 4>();
        break;
      default:
        return stop == kBarrier;
    }
  }
}

void run_block(char* shared, size_t bytes) {
  std::memset(shared, 0xff, bytes + 16);
  std::vector<unsigned> warps;
  for (unsigned first = 0; first < blockDim.x; first += 32) warps.push_back(first);
  while (!warps.empty()) {
    std::ranges::reverse(warps);  // so that no order hides a missing barrier
    std::erase_if(warps, [](unsigned first) { return !run_warp(first); });
  }
  require(std::ranges::count(std::span(shared + bytes, 16), char(0xff)) == 16,
          "a kernel wrote past its shared memory");
}

}  // namespace

void run(const Job& job, void (*thread)(const Job&), void* shared_memory) {
  current_job = &job, body = thread, gridDim = job.grid, blockDim = {job.threads, 1, 1};
  for (; started < job.threads; ++started) start();
  for (unsigned i = gridDim.x * gridDim.y * gridDim.z; i-- > 0;) {
    blockIdx = {i % gridDim.x, i / gridDim.x % gridDim.y, i / gridDim.x / gridDim.y};
    run_block(static_cast<char*>(shared_memory), job.shared_bytes);
  }
  for (auto& unawaited : std::span(copies, job.threads)) unawaited.clear();
  require(std::exchange(has_awaited, false), "no block waited for the kernel before");
}

void start_copy(void* to, const void* from) {
  std::memcpy(&copies[threadIdx.x].emplace_back(to).piece, from, 16);
  std::memset(to, 0xff, 16);
}

void await_copies() {
  for (const auto& [to, piece] : copies[threadIdx.x]) std::memcpy(to, &piece, 16);
  copies[threadIdx.x].clear();
}

}  // namespace fibres
