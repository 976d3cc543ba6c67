// The passes over a row of logits that a draw needs. They give the bits of `odds` and `mass` in
// native/kernels/vectors.h, so a token does not depend on where it is drawn.
#include "exact.cuh"

constexpr int kThreads = 128, kSumLanes = 16;

INLINE float minus_infinity() { return __uint_as_float(0xff800000); }

// Finds the largest logit of each of kLogitParts parts, with a block for each.
KERNEL(find_largest, 8 * kThreads, 1, Draw) {
  __shared__ float largest[kWarp];
  const int size = step.strides[kLogitArena], part = (size + kLogitParts - 1) / kLogitParts;
  const int first = blockIdx.x * part, end = min(first + part, size);
  await_inputs();
  float most = minus_infinity();
#pragma unroll 8
  for (int i = first + threadIdx.x; i < end; i += blockDim.x) most = fmaxf(most, op.values[i]);
  largest[threadIdx.x / kWarp] = max_lanes<kWarp>(most);
  __syncthreads();
  most = max_lanes<kWarp>(largest[lane() % (blockDim.x / kWarp)]);
  if (threadIdx.x == 0) step.drawing->largest[blockIdx.x] = most, step.drawing->gathered = 0;
}

// Sums the odds that reach the floor. Half a warp takes a block of them.
KERNEL(weigh_odds, kThreads, 1, Draw) {
  constexpr int kCount = kOddsBlock / kSumLanes;
  const int block = (blockIdx.x * kThreads + threadIdx.x) / kSumLanes;
  const int first = block * kOddsBlock + lane() % kSumLanes, size = step.strides[kLogitArena];
  await_inputs();
  const float largest = max_lanes<kWarp>(step.drawing->largest[lane()]);
  float odds[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    odds[i] = first + i * kSumLanes < size ? op.values[first + i * kSumLanes] : minus_infinity();
  }
  BlockMass mass = {};
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if (op.has_logits && first + i * kSumLanes < size) {
      op.values[first + i * kSumLanes] = odds[i] = exact_exp((odds[i] - largest) * op.scale);
    }
    if (!(odds[i] < op.floor)) mass.sum += odds[i], ++mass.count;  // so that a NaN is kept
    mass.most = fmaxf(mass.most, odds[i]);
  }
  if (op.gathers && mass.count) {
    float* out = op.gathered + atomicAdd(&step.drawing->gathered, mass.count);
#pragma unroll
    for (float own : odds) {
      if (own >= op.floor) *out++ = own;
    }
  }
#pragma unroll
  for (int i = kSumLanes / 2; i > 0; i /= 2) {
    mass.sum += __shfl_xor_sync(kAllLanes, mass.sum, i);
    mass.count += __shfl_xor_sync(kAllLanes, mass.count, i);
  }
  mass.most = max_lanes<kSumLanes>(mass.most);
  if (lane() % kSumLanes == 0 && first < size) op.masses[block] = mass;
}
