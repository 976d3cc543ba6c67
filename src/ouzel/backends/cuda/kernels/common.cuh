// What all kernels share. Each takes a Step, and a struct of four-byte fields that Python packs.
#pragma once

#include <device.cuh>

#include "_step.cuh"  // the build's copy of native/gpu/step.cuh

using namespace ouzel::gpu;

#define INLINE __device__ __forceinline__

constexpr int kWarp = 32, kNone = -1;
constexpr unsigned kAllLanes = ~0u;
constexpr float kLargestHalf = 65504;

struct Value {
  int arena, offset, width;
};

INLINE float* at(const Step& step, Value value, int row) {
  return step.arenas[value.arena] + (long long)row * step.strides[value.arena] + value.offset;
}

// The tensor of a pick, numbered row * top + rank. A row's picks lie `width` apart.
INLINE float* at_pick(const Step& step, Value value, int pick, int top) {
  return at(step, value, pick / top) + pick % top * value.width;
}

// A thread's place in its warp, as tensor cores see it: device.cuh has the layout.
INLINE int lane() { return threadIdx.x % kWarp; }
INLINE int lane_row() { return lane() / 4; }
INLINE int lane_part() { return lane() % 4; }

// Reductions over groups of kLanes neighbouring lanes. Every lane of a group gets the same bits.
template <int kLanes>
INLINE float sum_lanes(float x) {
#pragma unroll
  for (int i = 1; i < kLanes; i *= 2) x += __shfl_xor_sync(kAllLanes, x, i);
  return x;
}

template <int kLanes, class T>
INLINE T max_lanes(T x) {
#pragma unroll
  for (int i = 1; i < kLanes; i *= 2) x = max(x, __shfl_xor_sync(kAllLanes, x, i));
  return x;
}

// A score as an integer that sorts as it does. No number has 0.
using Rank = unsigned;

INLINE Rank rank_of(float score) {
  const unsigned bits = __float_as_uint(score + 0.f);  // -0 ties with 0
  return bits >> 31 ? ~bits : bits | 1u << 31;
}

// It keeps a NaN.
INLINE float clamp(float x, float limit) { return fabsf(x) > limit ? copysignf(limit, x) : x; }
INLINE float sigmoid(float x) { return 1 / (1 + expf(-x)); }
INLINE float softplus(float x) { return fmaxf(x, 0) + log1pf(expf(-fabsf(x))); }

INLINE float beyond_half(float x) { return x - from_half(to_half(x)); }

// Eight floats, each as a float16 and a second float16 for its rounding error. Tensor cores
// multiply both, which keeps 22 of float32's 24 bits.
struct Halves {
  uint4 high, low;
};

INLINE Halves split(const float (&x)[8], float low_scale = 1) {
  const auto low = [&](int i) {
    return to_halves(beyond_half(x[i]) * low_scale, beyond_half(x[i + 1]) * low_scale);
  };
  const auto high = [&](int i) { return to_halves(x[i], x[i + 1]); };
  return {{high(0), high(2), high(4), high(6)}, {low(0), low(2), low(4), low(6)}};
}

// Adds the products of rows of 32 float16s, of which each lane has eight.
INLINE void multiply_halves(float (&sums)[4], uint4 upper, uint4 lower, uint4 right) {
  multiply_halves(sums, uint2{upper.x, upper.y}, {lower.x, lower.y}, {right.x, right.y});
  multiply_halves(sums, uint2{upper.z, upper.w}, {lower.z, lower.w}, {right.z, right.w});
}

// Loads an array in pieces of 16 bytes, to which both sides are aligned.
template <class T, int kCount>
INLINE void load(T (&out)[kCount], const T* values) {
#pragma unroll
  for (int i = 0; i < kCount / 4; ++i) {
    reinterpret_cast<uint4*>(out)[i] = reinterpret_cast<const uint4*>(values)[i];
  }
}
