// Causal attention over the paged KV cache.
//
// A query takes the pages of its window in order, with an online softmax: a running maximum and
// sum. So no score outlives its page, and the result depends only on absolute positions. `Stored`
// is float, or uint16_t for float16.
#pragma once

#include "kernels/kv_cache.h"

namespace ouzel {

template <class Isa, class Stored>
class Attention {
 public:
  static void append(HeadPages head, size_t position, const float* key, const float* value) {
    const size_t size = head.head_size, padded = pad(size), index = position % kPagePositions;
    Stored* keys = page(head, position / kPagePositions);
    Stored* values = keys + padded * kPagePositions;
    for (size_t d = 0; d < padded; d += Isa::kLanes) {
      const size_t from = at_most(d, size);
      Stored column[Isa::kLanes];
      store_kv<Isa>(column, load_some<Isa>(key + from, size - from));
      for (size_t i = 0; i < Isa::kLanes; ++i) keys[(d + i) * kPagePositions + index] = column[i];
      store_kv<Isa>(values + (d / kWidth * kPagePositions + index) * kWidth + d % kWidth,
                    load_some<Isa>(value + from, size - from));
    }
  }

  static void attend(HeadPages head, const Query* queries, size_t count, float scale) {
    const size_t padded = pad(head.head_size);
    Running running[kMaxQueries] = {};
    alignas(64) float outs[kMaxQueries * kMaxHeadSize];
    std::memset(outs, 0, count * padded * sizeof(float));
    for (size_t i = 0; i < count; ++i) {
      const size_t end = queries[i].position + 1;
      running[i] = {F32{}, kNoScore, end - at_most(end, head.window), outs + i * padded};
    }

    const size_t last_page = queries[count - 1].position / kPagePositions;
    size_t first = 0, end = 0;  // of the queries that see a page
    for (size_t index = running[0].start / kPagePositions; index <= last_page; ++index) {
      const Page here = {page(head, index), page(head, at_most(index + 1, last_page)),
                         index * kPagePositions, head.head_size};
      while (queries[first].position < here.position) ++first;
      while (end < count && running[end].start < here.position + kPagePositions) ++end;
      size_t i = first;
      for (; i + 3 <= end; i += 3) take<3>(here, queries + i, running + i, scale);
      if (end - i == 2) take<2>(here, queries + i, running + i, scale);
      if (end - i == 1) take<1>(here, queries + i, running + i, scale);
    }

    for (size_t i = 0; i < count; ++i) {
      const float sunk = exp<Isa>(Isa::splat(queries[i].sink - running[i].largest))[0];
      const float inverse = 1 / (Isa::add_lanes(running[i].total) + sunk);
      for (size_t d = 0; d < head.head_size; ++d) queries[i].out[d] = running[i].out[d] * inverse;
    }
  }

 private:
  using F32 = typename Isa::F32;
  static constexpr size_t kWidth = kPagePositions, kVectors = kWidth / Isa::kLanes;

  struct Running {
    F32 total;      // of e^(score - largest)
    float largest;  // score so far
    size_t start;   // the first position in the window
    float* out;     // [padded head size], not yet divided by the total
  };

  struct Page {
    const Stored* keys;
    const Stored* next;  // the same place in the next page, to prefetch
    size_t position;
    size_t head_size;
  };

  static size_t pad(size_t size) { return (size + kWidth - 1) / kWidth * kWidth; }

  static Stored* page(HeadPages head, size_t index) {
    return reinterpret_cast<Stored*>(head.pages[index] + head.offset);
  }

  // sums[q] += factors[q] [depth] times matrix [depth][kWidth]
  template <size_t kCount>
  static OUZEL_INLINE void product(const float* const* factors, const Stored* matrix, size_t depth,
                                   const Stored* ahead, F32 (&sums)[kCount][kVectors]) {
    for (size_t i = 0; i < depth; ++i) {
      __builtin_prefetch(ahead + i * kWidth);
      OUZEL_UNROLL
      for (size_t v = 0; v < kVectors; ++v) {
        const F32 row = load_kv<Isa>(matrix + i * kWidth + v * Isa::kLanes);
        OUZEL_UNROLL
        for (size_t q = 0; q < kCount; ++q) {
          sums[q][v] = Isa::fma(Isa::splat(factors[q][i]), row, sums[q][v]);
        }
      }
    }
  }

  // Turns a page's scores into weights, and returns the factor by which earlier pages shrink.
  static OUZEL_INLINE F32 soften(float* scores, size_t position, size_t visible, Running& running) {
    for (size_t i = 0; position + i < running.start; ++i) scores[i] = -__builtin_inff();
    for (size_t i = visible; i < kWidth; ++i) scores[i] = -__builtin_inff();
    F32 largest = Isa::splat(running.largest);
    OUZEL_UNROLL
    for (size_t i = 0; i < kWidth; i += Isa::kLanes) {
      largest = Isa::max(load<F32>(scores + i), largest);
    }
    const float before = running.largest, now = running.largest = Isa::max_lane(largest);
    const F32 shrink = before == now ? Isa::splat(1) : exp<Isa>(Isa::splat(before - now));
    F32 total = running.total * shrink;
    OUZEL_UNROLL
    for (size_t i = 0; i < kWidth; i += Isa::kLanes) {
      const F32 weights = exp<Isa>(load<F32>(scores + i) - now);
      store(scores + i, weights);
      total += weights;
    }
    running.total = total;
    return shrink;
  }

  // Adds one page to kCount queries.
  template <size_t kCount>
  static void take(const Page& here, const Query* queries, Running* running, float scale) {
    const auto visible = [&](size_t q) {
      return at_most(queries[q].position + 1 - here.position, kPagePositions);
    };
    const auto each = [](auto body) OUZEL_INLINE_LAMBDA {
      OUZEL_UNROLL
      for (size_t i = 0; i < kCount * kVectors; ++i) body(i / kVectors, i % kVectors);
    };
    const float* factors[kCount];
    alignas(64) float scores[kCount][kWidth];
    F32 sums[kCount][kVectors] = {}, shrink[kCount];

    for (size_t q = 0; q < kCount; ++q) factors[q] = queries[q].values;
    product(factors, here.keys, here.head_size, here.next, sums);
    each([&](size_t q, size_t v) { store(scores[q] + v * Isa::kLanes, sums[q][v] * scale); });
    OUZEL_UNROLL
    for (size_t q = 0; q < kCount; ++q) {
      shrink[q] = soften(scores[q], here.position, visible(q), running[q]);
      factors[q] = scores[q];
    }

    for (size_t d = 0; d < here.head_size; d += kWidth) {
      const size_t at = (pad(here.head_size) + d) * kPagePositions;
      const auto out = [&](size_t q, size_t v) { return running[q].out + d + v * Isa::kLanes; };
      each([&](size_t q, size_t v) { sums[q][v] = load<F32>(out(q, v)) * shrink[q]; });
      product(factors, here.keys + at, visible(kCount - 1), here.next + at, sums);
      each([&](size_t q, size_t v) { store(out(q, v), sums[q][v]); });
    }
  }
};

}  // namespace ouzel
