// Inline PTX, with a way round whatever an older GPU lacks. Turing has only the smaller products.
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

__device__ inline unsigned to_halves(float first, float second) {
#if __CUDA_ARCH__ >= 800
  unsigned bits;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(second), "f"(first));
  return bits;
#else
  return to_half(first) | to_half(second) << 16;
#endif
}

// From compute capability 9.0, a kernel starts while the one before it still runs. Until it has
// called this, it may write nothing, and read nothing that that kernel writes. Some
// block of every launch must call it, or the next kernel would overtake the one before.
__device__ inline void await_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;\ngriddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// Lets the next kernel start before the one before this has ended. Only a kernel that packs a
// product's input calls it. What follows that is the product, or a copy from the host, and until
// their own `await_inputs` those read nothing of the GPU's but weights and earlier tasks.
__device__ inline void admit_product() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

__device__ inline void prefetch(const void* address) {
  asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
}

__device__ inline unsigned max_warp(unsigned x) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(~0u, x);
#else
  for (int i = 1; i < 32; i *= 2) x = max(x, __shfl_xor_sync(~0u, x, i));
  return x;
#endif
}

// Starts a copy to shared memory. Turing finishes it at once.
__device__ inline void start_copy(uint4* to, const uint4* from) {
#if __CUDA_ARCH__ >= 800
  const unsigned place = __cvta_generic_to_shared(to);
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(place), "l"(from) : "memory");
#else
  *to = *from;
#endif
}

// Waits for this thread's copies.
__device__ inline void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// The products of rows of 16 signed bytes, plus `start`.
__device__ inline void multiply_bytes(int (&sums)[4], int start, unsigned upper, unsigned lower,
                                      unsigned right) {
  asm volatile(
#if __CUDA_ARCH__ >= 800
      "mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5}, {%6}, "
      "{%7,%7,%7,%7};"
#else
      "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1}, {%4}, {%6}, {%7,%7};\n"
      "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%2,%3}, {%5}, {%6}, {%7,%7};"
#endif
      : "=&r"(sums[0]), "=&r"(sums[1]), "=&r"(sums[2]), "=&r"(sums[3])
      : "r"(upper), "r"(lower), "r"(right), "r"(start));
}

// The same for rows of 32, in two runs of 16.
__device__ inline void multiply_bytes(int (&sums)[4], int start, uint2 upper, uint2 lower,
                                      uint2 right) {
  asm volatile(
#if __CUDA_ARCH__ >= 800
      "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%10,%10,%10,%10};"
#else
      "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1}, {%4}, {%8}, {%10,%10};\n"
      "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%2,%3}, {%5}, {%8}, {%10,%10};\n"
      "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1}, {%6}, {%9}, {%0,%1};\n"
      "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%2,%3}, {%7}, {%9}, {%2,%3};"
#endif
      : "=&r"(sums[0]), "=&r"(sums[1]), "=&r"(sums[2]), "=&r"(sums[3])
      : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(right.x), "r"(right.y),
        "r"(start));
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
