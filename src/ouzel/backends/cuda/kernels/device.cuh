// Inline PTX for float16 and tensor cores. Turing lacks the larger products, and does two of half
// the size.
//
// In a product, lane 4 * g + t holds part t of the rows g (upper) and g + 8 (lower) of the left
// side, the same part of row g of the right side, and the results [upper, 2t], [upper, 2t + 1],
// [lower, 2t] and [lower, 2t + 1].
#pragma once

// Declares a kernel. `blocks` of `threads` must fit on a multiprocessor, which limits its
// registers.
#define KERNEL(name, threads, blocks, Arguments)                \
  extern "C" __global__ void __launch_bounds__(threads, blocks) \
      name(const __grid_constant__ Step step, const __grid_constant__ Arguments op)

extern __shared__ uint4 shared_memory[];

__device__ inline float from_half(unsigned bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((unsigned short)bits));
  return value;
}

__device__ inline unsigned to_half(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

// Adds the products of rows of 16 signed bytes.
__device__ inline void multiply_bytes(int (&sums)[4], unsigned upper, unsigned lower,
                                      unsigned right) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5}, {%6}, "
      "{%0,%1,%2,%3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(upper), "r"(lower), "r"(right));
#else
  asm volatile(
      "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1}, {%4}, {%6}, {%0,%1};\n"
      "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%2,%3}, {%5}, {%6}, {%2,%3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(upper), "r"(lower), "r"(right));
#endif
}

// Adds the products of rows of 16 float16s.
__device__ inline void multiply_halves(float (&sums)[4], uint2 upper, uint2 lower, uint2 right) {
  asm volatile(
#if __CUDA_ARCH__ >= 800
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%0,%1,%2,%3};"
#else
      "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%8}, "
      "{%0,%1,%2,%3};\n"
      "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%6,%7}, {%9}, "
      "{%0,%1,%2,%3};"
#endif
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(right.x), "r"(right.y));
}
