// The Metal Shading Language, as far as the kernels need it, for Clang's "C++ for OpenCL".
//
// That dialect has Metal's address spaces, vectors, shifts and float literals, and no library. So a
// name that is not here fails to compile. Add only what Apple's specification has.
#pragma once
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

#define device __global
#define constant __constant
#define threadgroup __local
#define thread __private
// Only a kernel may have threadgroup variables. The keyword is inherited from this declaration.
#define kernel ]] __kernel SHIM_PROTOTYPE; [[

// Any other attribute is an error. compiling.py passes the arguments that these ask for.
#define buffer(index)
#define thread_index_in_threadgroup
#define thread_position_in_grid
#define thread_position_in_threadgroup
#define threadgroup_position_in_grid

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;

// threadgroups.h defines both.
extern "C" void shim_barrier(int line, bool orders_threadgroup_memory);
extern "C" [[noreturn]] void shim_bad_index(long index, long size);

#define SHIM_INLINE __attribute__((always_inline)) inline

namespace shim {

template <class T, int N>
using Vector = T __attribute__((ext_vector_type(N)));

// It is aligned only as its elements are, and has no arithmetic here.
template <class T, int N>
struct Packed {
  T lanes[N];
};

template <class T>
constexpr int kLanes = 1;
template <class T, int N>
constexpr int kLanes<Vector<T, N>> = N;
template <class T, int N>
constexpr int kLanes<Packed<T, N>> = N;

// A scalar is the same in every lane.
template <class To, class T>
SHIM_INLINE To lane(T scalar, int) {
  return To(scalar);
}
template <class To, class T, int N>
SHIM_INLINE To lane(Vector<T, N> vector, int i) {
  return To(vector[i]);
}
template <class To, class T, int N>
SHIM_INLINE To lane(Packed<T, N> packed, int i) {
  return To(packed.lanes[i]);
}

// A lane of several scalars and vectors, laid end to end.
template <class To, int kIndex, class First, class... Rest>
SHIM_INLINE To pick(First first, Rest... rest) {
  if constexpr (kIndex < kLanes<First> || sizeof...(rest) == 0) {
    return lane<To>(first, kIndex);
  } else {
    return pick<To, kIndex - kLanes<First>>(rest...);
  }
}

// A vector's constructor: one scalar for all lanes, or exactly as many lanes as there are.
template <class Result, class T, class... Parts>
SHIM_INLINE Result make(Parts... parts) {
  constexpr int kGiven = (kLanes<Parts> + ...), kWanted = kLanes<Result>;
  static_assert(kGiven == 1 || kGiven == kWanted, "a vector is given the wrong number of lanes");
  if constexpr (kWanted == 2) {
    return {pick<T, 0>(parts...), pick<T, 1>(parts...)};
  } else if constexpr (kWanted == 3) {
    return {pick<T, 0>(parts...), pick<T, 1>(parts...), pick<T, 2>(parts...)};
  } else {
    return {pick<T, 0>(parts...), pick<T, 1>(parts...), pick<T, 2>(parts...), pick<T, 3>(parts...)};
  }
}

}  // namespace shim

#define SHIM_VECTORS(T)                     \
  typedef shim::Vector<T, 2> T##2;          \
  typedef shim::Vector<T, 3> T##3;          \
  typedef shim::Vector<T, 4> T##4;          \
  typedef shim::Packed<T, 2> packed_##T##2; \
  typedef shim::Packed<T, 3> packed_##T##3; \
  typedef shim::Packed<T, 4> packed_##T##4;
// compiling.py adds their constructors, as macros that call make().
SHIM_VECTORS(char)
SHIM_VECTORS(uchar)
SHIM_VECTORS(short)
SHIM_VECTORS(ushort)
SHIM_VECTORS(int)
SHIM_VECTORS(uint)
SHIM_VECTORS(half)
SHIM_VECTORS(float)

template <class To, class From>
SHIM_INLINE To as_type(From value) {
  return __builtin_astype(value, To);  // which refuses another size, as Metal does
}

namespace metal {

template <class T, ulong N>
struct array {
#define SHIM_SUBSCRIPT(space)                      \
  SHIM_INLINE space T& operator[](ulong i) space { \
    if (i >= N) shim_bad_index(i, N);              \
    return elements[i];                            \
  }
  SHIM_SUBSCRIPT(thread)
  SHIM_SUBSCRIPT(const thread)
  SHIM_SUBSCRIPT(threadgroup)
  SHIM_SUBSCRIPT(const threadgroup)
  SHIM_SUBSCRIPT(device)
  SHIM_SUBSCRIPT(const device)
  SHIM_SUBSCRIPT(const constant)

  T elements[N];
};

#define SHIM_ORDERED(T)                                 \
  SHIM_INLINE T min(T a, T b) { return b < a ? b : a; } \
  SHIM_INLINE T max(T a, T b) { return a < b ? b : a; } \
  SHIM_INLINE T clamp(T x, T low, T high) { return min(max(x, low), high); }
#define SHIM_ORDERED_VECTORS(T) \
  SHIM_ORDERED(T) SHIM_ORDERED(T##2) SHIM_ORDERED(T##3) SHIM_ORDERED(T##4)
SHIM_ORDERED_VECTORS(int)
SHIM_ORDERED_VECTORS(uint)
SHIM_ORDERED_VECTORS(float)

SHIM_INLINE int abs(int x) { return x < 0 ? -x : x; }
SHIM_INLINE float abs(float x) { return __builtin_fabsf(x); }

SHIM_INLINE float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
SHIM_INLINE float2 fma(float2 a, float2 b, float2 c) {
  return {fma(a.x, b.x, c.x), fma(a.y, b.y, c.y)};
}
SHIM_INLINE float4 fma(float4 a, float4 b, float4 c) {
  return {fma(a.x, b.x, c.x), fma(a.y, b.y, c.y), fma(a.z, b.z, c.z), fma(a.w, b.w, c.w)};
}

SHIM_INLINE uint popcount(uint x) { return __builtin_popcount(x); }
SHIM_INLINE uint2 popcount(uint2 x) { return {popcount(x.x), popcount(x.y)}; }
SHIM_INLINE uint4 popcount(uint4 x) {
  return {popcount(x.x), popcount(x.y), popcount(x.z), popcount(x.w)};
}

enum class mem_flags { mem_none, mem_device, mem_threadgroup };
SHIM_INLINE mem_flags operator|(mem_flags a, mem_flags b) { return mem_flags(int(a) | int(b)); }
#define threadgroup_barrier(flags) \
  shim_barrier(__LINE__, int(flags) & int(metal::mem_flags::mem_threadgroup))

enum memory_order { memory_order_relaxed };  // the only one

template <class T>
struct atomic {
  T unordered;
};

// Threads take turns, so a plain access is atomic. It is hidden from the search for races.
#define SHIM_ATOMIC __attribute__((noinline, no_sanitize("coverage"))) inline
SHIM_ATOMIC uint atomic_load_explicit(const threadgroup atomic<uint>* object, memory_order) {
  return object->unordered;
}
SHIM_ATOMIC void atomic_store_explicit(threadgroup atomic<uint>* object, uint value, memory_order) {
  object->unordered = value;
}
SHIM_ATOMIC uint atomic_fetch_or_explicit(threadgroup atomic<uint>* object, uint bits,
                                          memory_order) {
  const uint before = object->unordered;
  object->unordered = before | bits;
  return before;
}

}  // namespace metal
