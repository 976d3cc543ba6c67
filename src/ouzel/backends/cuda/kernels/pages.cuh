// The layout of the KV cache. An entry is a position's keys and then its values, or one latent.
#pragma once

#include "common.cuh"

constexpr int kPagePositions = 32;

// One op's part of every page.
struct Cache {
  int stride;  // there is an entry for the last of each so many positions
  int window;  // 0 for none
  int offset, entry_bytes;
  Value spill;  // holds a row's entry if its page is one that only this step needs

  INLINE Byte* entry(const Step& step, const Sequence& sequence, int position) const {
    Byte* page =
        step.pages[(window ? sequence.pages[1] : sequence.pages[0]) + position / kPagePositions];
    if (page) return page + offset + position % kPagePositions / stride * entry_bytes;
    const int row = sequence.first_row + position - sequence.position;
    return reinterpret_cast<Byte*>(at(step, spill, row));
  }

  INLINE Byte* numbered(const Step& step, const Sequence& sequence, int index) const {
    return entry(step, sequence, (index + 1) * stride - 1);
  }
};

// Heads lie so many values apart in an entry. Each has zeros up to a multiple of eight.
INLINE int padded_head(int size) { return (size + 31) / 32 * 32; }

// Eight cached values of kBytes each, from a column that is a multiple of eight.
template <int kBytes>
INLINE Halves load_cached(const Byte* head, int column, int size) {
  if (column >= size) return {};
  if (kBytes == 2) return {*reinterpret_cast<const uint4*>(head + 2 * column), {}};
  alignas(16) float floats[8];
  load(floats, reinterpret_cast<const float*>(head) + column);
  return split(floats);
}

// Adds the products of an upper and a lower row with cached values.
template <int kBytes>
INLINE void multiply_cached(float (&sums)[4], const Halves (&left)[2], const Halves& cached) {
  if (kBytes == 4) multiply_halves(sums, left[0].high, left[1].high, cached.low);
  multiply_halves(sums, left[0].low, left[1].low, cached.high);
  multiply_halves(sums, left[0].high, left[1].high, cached.high);
}

// Eight columns of a query, with zeros past its end.
INLINE Halves load_query(const float* query, int column, int size) {
  float values[8];
#pragma unroll
  for (int i = 0; i < 8; ++i) values[i] = column + i < size ? query[column + i] : 0;
  return split(values);
}
