// A thread's neighbouring columns of a row. Four at a time cost about as many instructions as one.
#pragma once

#include "common.cuh"

template <int kCount>
struct alignas(4 * kCount) Columns {
  float values[kCount];

  static INLINE Columns at(const float* row, int column) {
    return *reinterpret_cast<const Columns*>(row + column);
  }

  // Makes them from value(0), value(1) and so on.
  template <class Function>
  static INLINE Columns of(Function value) {
    Columns columns;
#pragma unroll
    for (int i = 0; i < kCount; ++i) columns.values[i] = value(i);
    return columns;
  }

  INLINE void store(float* row, int column) const {
    *reinterpret_cast<Columns*>(row + column) = *this;
  }

  INLINE float operator[](int i) const { return values[i]; }
};

// The row that this block works on, for a kernel's op number kIndex. For an elementwise op, kBlocks
// may share a row. Every width, and every size of a part, is a multiple of kStep.
template <int kArena, int kColumns, int kBlockThreads, int kBlocks, int kIndex>
struct OwnRow {
  static constexpr int kStep = kColumns, kThreads = kBlockThreads, kAllThreads = kBlocks * kThreads;
  using Some = Columns<kStep>;

  const Step& step;

  INLINE int index() const { return blockIdx.x; }
  INLINE int thread() const { return (kBlocks > 1 ? blockIdx.z * kThreads : 0) + threadIdx.x; }
  INLINE int in_step() const { return kArena == kRowArena ? index() : step.output_rows[index()]; }
  INLINE const Row& facts() const { return step.rows[in_step()]; }
  INLINE float* operator[](Value value) const { return at(step, value, index()); }

  INLINE float constant(int first, int i, float otherwise) const {
    return first == kNone ? otherwise : step.constants[first + i];
  }

  INLINE Some constants(int first, int column, float otherwise) const {
    if (first == kNone) return Some::of([&](int) { return otherwise; });
    return Some::at(step.constants + first, column);
  }

  // Calls work(column) for the first of each kStep columns that are this thread's.
  template <class Function>
  INLINE void for_each(int width, Function work) const {
    const int first = thread() * kStep;
#pragma unroll 4
    for (int done = 0; done < width; done += kAllThreads * kStep) {
      if (done + kAllThreads * kStep <= width || done + first < width) work(done + first);
    }
  }

  template <class Function>
  INLINE void fill(Value out, Function some) const {
    for_each(out.width, [&](int column) { some(column).store((*this)[out], column); });
  }
};

#define RUN                                             \
  template <class Own, class Some = typename Own::Some> \
  INLINE void run(Own row) const
