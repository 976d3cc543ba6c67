// Stands in for the kernels' device.cuh, so that g++ compiles them for the CPU.
#pragma once

#include "fibres.h"

#define __device__
#define __forceinline__ inline
#define __shared__ static

#define KERNEL(name, threads, blocks, Arguments)                                        \
  static void name##_body(const Step& step, const Arguments& op);                       \
  static void name##_thread(const Job& job) {                                           \
    name##_body(*reinterpret_cast<const Step*>(job.arguments[0].data()),                \
                *reinterpret_cast<const Arguments*>(job.arguments[1].data()));          \
  }                                                                                     \
  extern "C" __attribute__((visibility("default")))                                     \
  const Kernel name = {{sizeof(Step), sizeof(Arguments)}, threads, [](const Job& job) { \
                         fibres::run(job, name##_thread, shared_memory);                \
                       }};                                                              \
  static void name##_body(const Step& step, const Arguments& op)

// clang-format off
struct alignas(8) uint2 { unsigned x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
struct alignas(8) float2 { float x, y; };
struct alignas(16) float4 { float x, y, z, w; };
// clang-format on

static uint4 shared_memory[kMostSharedBytes / sizeof(uint4) + 1];

namespace fibres {

// Gives what every lane of the warp has offered.
[[gnu::always_inline]] inline const unsigned* exchange(unsigned word) {
  warp.offered[0][threadIdx.x % 32] = word;
  pause(kExchange);
  return warp.exchanged;
}

// Adds the lane's four results of the warp's product.
template <class T>
[[gnu::always_inline]] inline void multiply(T (&sums)[4], Stop product, auto... words) {
  unsigned* word = warp.offered[0] + place_of(threadIdx.x % 32);
  ((*word = words, word += 32), ...);
  pause(product);
  const double *upper = warp.products[0][0] + threadIdx.x % 32 * 2, *lower = upper + 64;
  sums[0] += upper[0], sums[1] += upper[1], sums[2] += lower[0], sums[3] += lower[1];
}

}  // namespace fibres

using std::max, std::min;

inline void __syncthreads() { fibres::pause(fibres::kBarrier); }
inline void __syncwarp() { fibres::exchange(0); }

template <class T>
inline T __shfl_xor_sync(unsigned, T value, int mask) {
  const auto lanes = fibres::exchange(std::bit_cast<unsigned>(value));
  return std::bit_cast<T>(lanes[threadIdx.x % 32 ^ mask]);
}

template <class T>
inline T __shfl_sync(unsigned, T value, int lane) {
  return std::bit_cast<T>(fibres::exchange(std::bit_cast<unsigned>(value))[lane]);
}

template <class T>
inline T atomicAdd(T* sum, std::type_identity_t<T> more) {
  return std::exchange(*sum, *sum + more);
}

inline unsigned max_warp(unsigned x) {
  const auto lanes = fibres::exchange(x);
  for (int lane = 0; lane < 32; ++lane) x = max(x, lanes[lane]);
  return x;
}

inline void prefetch(const void*) {}
inline void await_inputs() { fibres::has_awaited = true; }
inline void admit_product() {}

inline void start_copy(uint4* to, const uint4* from) {
  const uint4 piece = *from;  // both accesses have their alignment checked
  *to = piece;
  fibres::start_copy(to, &piece);
}

using fibres::await_copies;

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

inline void multiply_bytes(int (&sums)[4], int start, unsigned upper, unsigned lower,
                           unsigned right) {
  sums[0] = sums[1] = sums[2] = sums[3] = start;
  fibres::multiply(sums, fibres::kBytes, upper, lower, right);
}

inline void multiply_bytes(int (&sums)[4], int start, uint2 upper, uint2 lower, uint2 right) {
  sums[0] = sums[1] = sums[2] = sums[3] = start;
  fibres::multiply(sums, fibres::kWideBytes, upper.x, upper.y, lower.x, lower.y, right.x, right.y);
}

inline void multiply_halves(float (&sums)[4], uint2 upper, uint2 lower, uint2 right) {
  fibres::multiply(sums, fibres::kHalves, upper.x, upper.y, lower.x, lower.y, right.x, right.y);
}
