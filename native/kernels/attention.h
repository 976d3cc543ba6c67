// Causal attention over the paged KV cache.
//
// A query takes the pages of its window in order, with an online softmax: a running reference
// and sum. So no score outlives its page, and the result depends only on absolute positions.
// `Stored` is float, or uint16_t for float16.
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
      const size_t end = queries[i].position + 1 - queries[i].ahead;
      running[i] = {{}, kNoScore, end - at_most(end, head.window), outs + i * padded};
    }

    const size_t last_page = queries[count - 1].position / kPagePositions;
    size_t first = 0, end = 0;  // of the queries that see a page
    for (size_t index = running[0].start / kPagePositions; index <= last_page; ++index) {
      const Page here = {page(head, index), page(head, at_most(index + 1, last_page)),
                         index * kPagePositions, head.head_size, head.profiles};
      while (queries[first].position < here.position) ++first;
      while (end < count && running[end].start < here.position + kPagePositions) ++end;
      take_all<kMostQueries>(here, queries + first, running + first, end - first, scale);
    }

    for (size_t i = 0; i < count; ++i) {
      const float sunk = exp<Isa>(Isa::splat(queries[i].sink - running[i].reference))[0];
      const float inverse = 1 / (running[i].total.total() + sunk);
      for (size_t d = 0; d < head.head_size; ++d) queries[i].out[d] = running[i].out[d] * inverse;
    }
  }

 private:
  using F32 = typename Isa::F32;
  static constexpr size_t kWidth = kPagePositions, kVectors = kWidth / Isa::kLanes;
  static constexpr size_t kMostQueries = kVectors == 2 ? 8 : 3;  // whose sums fit in registers
  // By how much a score may exceed the reference, which then seldom has to move.
  static constexpr float kHeadroom = 8;

  struct Running {
    WideSum<Isa> total;  // of e^(score - reference)
    float reference;     // a score that is the largest so far, or near it
    size_t start;        // the first position in the window
    float* out;          // [padded head size], not yet divided by the total
  };

  struct Page {
    const Stored* keys;
    const Stored* next;  // the same place in the next page, to prefetch
    size_t position;
    size_t head_size;
    const DistanceProfiles& profiles;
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

  // Adds a query's bias for the distance to each of a page's positions.
  static OUZEL_NOINLINE void add_biases(const Page& here, const Query& query, float* scores) {
    const auto [profiles, count, extent] = here.profiles;
    const size_t farthest = query.position - here.position;
    if (farthest + 1 >= extent + kWidth) return;
    const float* profile = profiles + (extent + kWidth - 1 - farthest);
    F32 sums[kVectors] = {};
    for (size_t i = 0; i < count; ++i, profile += extent + 2 * kWidth) {
      const F32 weight = Isa::splat(query.profile_weights[i]);
      OUZEL_UNROLL
      for (size_t v = 0; v < kVectors; ++v) {
        sums[v] = Isa::fma(weight, load<F32>(profile + v * Isa::kLanes), sums[v]);
      }
    }
    OUZEL_UNROLL
    for (size_t v = 0; v < kVectors; ++v) {
      store(scores + v * Isa::kLanes, load<F32>(scores + v * Isa::kLanes) + sums[v]);
    }
  }

  // How far a page's scores exceed the reference, at most, in each lane.
  static OUZEL_INLINE F32 excess(const float* scores, const Running& running) {
    F32 largest = load<F32>(scores);
    OUZEL_UNROLL
    for (size_t v = 1; v < kVectors; ++v) {
      largest = Isa::max(load<F32>(scores + v * Isa::kLanes), largest);
    }
    return largest - running.reference;
  }

  // Makes a page's largest score the reference if it is too far above, and shrinks the sums to fit.
  static OUZEL_NOINLINE void rescale(const float* scores, size_t head_size, Running& running) {
    if (Isa::max_lane(excess(scores, running)) <= kHeadroom) return;
    const float largest = Isa::max_lane(excess(scores, {}));
    const F32 shrink = softmax_exp<Isa>(Isa::splat(running.reference - largest));
    running.reference = largest;
    for (F32& partial : running.total.partials) partial *= shrink;
    for (size_t d = 0; d < head_size; d += Isa::kLanes) {
      store(running.out + d, load<F32>(running.out + d) * shrink);
    }
  }

  // Turns a page's scores into weights.
  static OUZEL_INLINE void soften(float* scores, Running& running) {
    OUZEL_UNROLL
    for (float* some = scores; some < scores + kWidth; some += running.total.kWidth) {
      running.total.add([&](size_t i) OUZEL_INLINE_LAMBDA {
        const F32 weights = softmax_exp<Isa>(load<F32>(some + i) - running.reference);
        store(some + i, weights);
        return weights;
      });
    }
  }

  // Adds one page to kCount queries.
  template <size_t kCount>
  static OUZEL_NOINLINE void take(const Page& here, const Query* queries, Running* running,
                                  float scale) {
    const auto visible = [&](size_t q) {
      return at_most(queries[q].position + 1 - here.position, kPagePositions);
    };
    const float* factors[kCount];
    alignas(64) float scores[kCount][kWidth];
    F32 sums[kCount][kVectors] = {};

    for (size_t q = 0; q < kCount; ++q) factors[q] = queries[q].values;
    product(factors, here.keys, here.head_size, here.next, sums);
    for_each_of<kCount, kVectors>([&](size_t q, size_t v) OUZEL_INLINE_LAMBDA {
      store(scores[q] + v * Isa::kLanes, sums[q][v] * scale);
    });
    for (size_t q = 0; here.profiles.count > 0 && q < kCount; ++q) {
      add_biases(here, queries[q], scores[q]);
    }

    const bool is_cut = visible(0) < kWidth || here.position < running[kCount - 1].start;
    for (size_t q = 0; is_cut && q < kCount; ++q) {
      for (size_t i = 0; here.position + i < running[q].start; ++i) scores[q][i] = -kInfinity;
      for (size_t i = visible(q); i < kWidth; ++i) scores[q][i] = -kInfinity;
    }
    F32 most = F32{};  // a NaN is passed over, so that one query's cannot hide another's excess
    OUZEL_UNROLL
    for (size_t q = 0; q < kCount; ++q) most = Isa::max(excess(scores[q], running[q]), most);
    if (Isa::max_lane(most) > kHeadroom) [[unlikely]] {
      for (size_t q = 0; q < kCount; ++q) rescale(scores[q], here.head_size, running[q]);
    }
    OUZEL_ROLLED
    for (size_t q = 0; q < kCount; ++q) soften(scores[q], running[q]);

    for (size_t q = 0; q < kCount; ++q) factors[q] = scores[q];
    for (size_t d = 0; d < here.head_size; d += kWidth) {
      const size_t at = (pad(here.head_size) + d) * kPagePositions;
      const auto out = [&](size_t q, size_t v) { return running[q].out + d + v * Isa::kLanes; };
      for_each_of<kCount, kVectors>([&](size_t q, size_t v)
                                        OUZEL_INLINE_LAMBDA { sums[q][v] = load<F32>(out(q, v)); });
      product(factors, here.keys + at, visible(kCount - 1), here.next + at, sums);
      for_each_of<kCount, kVectors>([&](size_t q, size_t v)
                                        OUZEL_INLINE_LAMBDA { store(out(q, v), sums[q][v]); });
    }
  }

  // Adds one page to `count` queries, in tiles of kCount and then in smaller ones.
  template <size_t kCount>
  static OUZEL_INLINE void take_all(const Page& here, const Query* queries, Running* running,
                                    size_t count, float scale) {
    for (; count >= kCount; count -= kCount, queries += kCount, running += kCount) {
      take<kCount>(here, queries, running, scale);
    }
    if constexpr (kCount > 1) take_all<(kCount + 1) / 2>(here, queries, running, count, scale);
  }
};

}  // namespace ouzel
