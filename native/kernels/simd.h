// Vector arithmetic that every instruction set shares.
//
// An instruction set is a struct, `Isa`, with the vector types F32, I32 and U32 of kLanes lanes,
// and the few operations that the compiler's vector operators lack. portable/isa.h defines them.
//
// Every function in the kernel headers is a template over Isa or is inlined. Otherwise the linker
// could hand one instruction set's copy to a CPU that lacks it.
#pragma once

#include <cstring>

#include "kernels/kernels.h"

#ifdef OUZEL_PLAIN_CODE  // slower, but a sanitizer takes half as long to compile it
#define OUZEL_INLINE inline
#define OUZEL_INLINE_LAMBDA
#define OUZEL_UNROLL
#else
#define OUZEL_INLINE inline __attribute__((always_inline))
#define OUZEL_INLINE_LAMBDA __attribute__((always_inline))
// Arrays of vectors stay in registers only if the loops over them are unrolled.
#define OUZEL_UNROLL _Pragma("GCC unroll 32")
#endif
// Copies of a long body cost more time to compile than they save.
#define OUZEL_ROLLED _Pragma("GCC unroll 1")
#define OUZEL_NOINLINE __attribute__((noinline))

namespace ouzel {

template <class T>
OUZEL_INLINE T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
OUZEL_INLINE void store(void* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

OUZEL_INLINE constexpr size_t at_most(size_t value, size_t limit) {
  return value < limit ? value : limit;
}

// Loads kLanes floats, of which only `available` need exist; `fill` stands for the others.
template <class Isa>
OUZEL_INLINE typename Isa::F32 load_some(const float* from, size_t available, float fill = 0) {
  if (available >= Isa::kLanes) [[likely]] {
    return load<typename Isa::F32>(from);
  }
  float values[Isa::kLanes];
  for (size_t i = 0; i < Isa::kLanes; ++i) values[i] = i < available ? from[i] : fill;
  return load<typename Isa::F32>(values);
}

template <class Isa>
OUZEL_INLINE void store_some(float* to, size_t available, typename Isa::F32 values) {
  if (available >= Isa::kLanes) [[likely]] {
    return store(to, values);
  }
  std::memcpy(to, &values, available * sizeof(float));
}

template <class Isa>
OUZEL_INLINE typename Isa::F32 to_floats(typename Isa::I32 values) {
  return __builtin_convertvector(values, typename Isa::F32);
}

// Calls body(row, vector) for each place in a tile, unrolled.
template <size_t kRows, size_t kVectors>
OUZEL_INLINE void for_each_of(auto body) {
  OUZEL_UNROLL
  for (size_t i = 0; i < kRows * kVectors; ++i) body(i / kVectors, i % kVectors);
}

// A sum of many floats, in an order that does not depend on the vectors' width. Term i goes to
// partial sum i % 16. At the end, the upper half of those is added to the lower, until one is left.
template <class Isa>
struct WideSum {
  static constexpr size_t kWidth = 16, kVectors = kWidth / Isa::kLanes;
  typename Isa::F32 partials[kVectors];

  // Adds 16 terms. terms_at(i) gives the vector of those from the ith on.
  OUZEL_INLINE void add(auto terms_at) {
    OUZEL_UNROLL
    for (size_t v = 0; v < kVectors; ++v) partials[v] += terms_at(v * Isa::kLanes);
  }

  OUZEL_INLINE float total() const {
    const auto& p = partials;
    if constexpr (kVectors == 1) return Isa::add_lanes(p[0]);
    if constexpr (kVectors == 2) return Isa::add_lanes(p[0] + p[1]);
    if constexpr (kVectors == 4) return Isa::add_lanes((p[0] + p[2]) + (p[1] + p[3]));
  }
};

// Adding this to a small float rounds it to an integer, which the low bits then hold.
constexpr float kRounder = 0x1.8p23f;

// e^x to about 1e-7. It is exactly 1 at 0, and exactly 0 below kFloor, so it makes no subnormals.
template <class Isa, int kFloor = -87>
OUZEL_INLINE typename Isa::F32 exp(typename Isa::F32 x) {
  using F32 = typename Isa::F32;
  using U32 = typename Isa::U32;
  x = Isa::min(Isa::splat(88), x);
  const F32 rounded = Isa::fma(x, Isa::splat(1.44269504f), Isa::splat(kRounder));
  const F32 twos = rounded - kRounder;
  F32 rest = Isa::fma(twos, Isa::splat(-0x1.62e4p-1f), x);  // ln 2, in two parts
  rest = Isa::fma(twos, Isa::splat(-0x1.7f7d1cp-20f), rest);

  constexpr float kTaylor[] = {1 / 120.f, 1 / 24.f, 1 / 6.f, 1 / 2.f, 1, 1};
  F32 series = Isa::splat(1 / 720.f);
  OUZEL_UNROLL
  for (float term : kTaylor) series = Isa::fma(series, rest, Isa::splat(term));
  const F32 power = F32((U32(rounded) + 127) << 23);
  return x < float(kFloor) ? F32{} : series * power;
}

// For attention's weights, whose total is at least 1. Those that count for nothing beside it are
// zero, so that their products are never subnormal, which a GPU would round otherwise.
template <class Isa>
OUZEL_INLINE typename Isa::F32 softmax_exp(typename Isa::F32 x) {
  return exp<Isa, -32>(x);
}

}  // namespace ouzel
