// The layout of an attention op's KV cache. In a page, each key head has its keys as
// [position][column], and after all those each has its values as [column][position].
#pragma once

#include "common.cuh"

constexpr int kPagePositions = 32;

struct Paging {
  int key_heads, head_size;
  int window;  // 0 for none
  int offset;  // in bytes
  int value_bytes;

  INLINE int padded_size() const { return (head_size + 31) / 32 * 32; }
  INLINE int head_bytes() const { return padded_size() * kPagePositions * value_bytes; }

  // The op's part of a page. One that only this step needs lies in `spill`, placed by its rows.
  INLINE Byte* page(const Step& step, const Sequence& sequence, int index) const {
    if (Byte* kept = step.pages[(window ? sequence.pages[1] : sequence.pages[0]) + index])
      return kept + offset;
    const int row = sequence.first_row + index * kPagePositions - sequence.position;
    return step.spill + (long long)(row / kPagePositions) * 2 * key_heads * head_bytes();
  }

  INLINE Byte* keys(Byte* page, int head) const { return page + head * head_bytes(); }
  INLINE Byte* values(Byte* page, int head) const { return keys(page, key_heads + head); }
};
