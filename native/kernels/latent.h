// Multi-head latent attention: all heads share the cached entries, each of which is key and value.
//
// Each SIMD lane computes one head. So a single row fills the vectors, and each row may attend to
// its own set of entries.
#pragma once

#include "kernels/kv_cache.h"

namespace ouzel {

template <class Isa>
class Latent {
 public:
  template <class Stored>
  static void narrow(const float* from, size_t size, void* entry) {
    for (size_t d = 0; d < round_up(size, kEntryUnit); d += Isa::kLanes) {
      const size_t first = at_most(d, size);
      store_kv<Isa>(static_cast<Stored*>(entry) + d, load_some<Isa>(from + first, size - first));
    }
  }

  template <class Stored>
  static void widen(const void* entry, size_t size, float* to) {
    for (size_t d = 0; d < round_up(size, kEntryUnit); d += Isa::kLanes) {
      store(to + d, load_kv<Isa>(static_cast<const Stored*>(entry) + d));
    }
  }

  static void attend(const float* queries, const Entries& entries, float scale, Partial& partial) {
    alignas(64) Scores weights;
    alignas(64) float shrinks[kGroupHeads];
    score(queries, entries, weights);
    for (size_t head = 0; head < kGroupHeads; head += Isa::kLanes) {
      const F32 before = load<F32>(partial.largest + head);
      F32 now = before;
      for (size_t i = 0; i < entries.count; ++i) {
        now = Isa::max(load<F32>(weights[i] + head) * scale, now);
      }
      const F32 shrink = softmax_exp<Isa>(before - now);
      F32 total = load<F32>(partial.totals + head) * shrink;
      for (size_t i = 0; i < entries.count; ++i) {
        const F32 odds = softmax_exp<Isa>(load<F32>(weights[i] + head) * scale - now);
        store(weights[i] + head, odds);
        total += odds;
      }
      store(shrinks + head, shrink);
      store(partial.largest + head, now);
      store(partial.totals + head, total);
    }
    for (size_t column = 0; column < partial.width; column += 2 * Isa::kLanes) {
      for (size_t head = 0; head < partial.heads; head += 4) {
        add_values(entries, weights, shrinks, head, column, partial);
      }
    }
  }

  static void indexer_scores(const float* queries, const float* weights, const Entries& entries,
                             float* index_scores) {
    alignas(64) Scores scores;
    score(queries, entries, scores);
    for (size_t i = 0; i < entries.count; ++i) {
      WideSum<Isa> sum{};
      static_assert(sum.kWidth == kGroupHeads);
      sum.add([&](size_t head) OUZEL_INLINE_LAMBDA {
        return Isa::max(F32{}, load<F32>(scores[i] + head)) * load<F32>(weights + head);
      });
      index_scores[i] += sum.total();
    }
  }

 private:
  using F32 = typename Isa::F32;
  using Scores = float[kBlockEntries][kGroupHeads];

  static void score(const float* queries, const Entries& entries, Scores& scores) {
    constexpr size_t kVectors = kGroupHeads / Isa::kLanes, kRows = 8 / kVectors;
    for (size_t first = 0; first < entries.count; first += kRows) {
      const float* keys[kRows];
      for (size_t i = 0; i < kRows; ++i)
        keys[i] = entries.at(at_most(first + i, entries.count - 1));
      F32 sums[kRows][kVectors] = {};
      for (size_t d = 0; d < entries.size; ++d) {
        for_each_of<kRows, kVectors>([&](size_t i, size_t v) OUZEL_INLINE_LAMBDA {
          const F32 query = load<F32>(queries + d * kGroupHeads + v * Isa::kLanes);
          sums[i][v] = Isa::fma(Isa::splat(keys[i][d]), query, sums[i][v]);
        });
      }
      for_each_of<kRows, kVectors>([&](size_t i, size_t v) OUZEL_INLINE_LAMBDA {
        store(scores[first + i] + v * Isa::kLanes, sums[i][v]);
      });
    }
  }

  // Adds the weighted values for four heads and two vectors of columns.
  static OUZEL_INLINE void add_values(const Entries& entries, const Scores& weights,
                                      const float* shrinks, size_t head, size_t column,
                                      Partial& partial) {
    F32 sums[4][2];
    const auto sum_at = [&](size_t h, size_t v) OUZEL_INLINE_LAMBDA {
      return partial.sums + (head + h) * partial.width + column + v * Isa::kLanes;
    };
    for_each_of<4, 2>([&](size_t h, size_t v) OUZEL_INLINE_LAMBDA {
      sums[h][v] = load<F32>(sum_at(h, v)) * shrinks[head + h];
    });
    for (size_t i = 0; i < entries.count; ++i) {
      for_each_of<4, 2>([&](size_t h, size_t v) OUZEL_INLINE_LAMBDA {
        const F32 value = load<F32>(entries.at(i) + column + v * Isa::kLanes);
        sums[h][v] = Isa::fma(Isa::splat(weights[i][head + h]), value, sums[h][v]);
      });
    }
    for_each_of<4, 2>([&](size_t h, size_t v)
                          OUZEL_INLINE_LAMBDA { store(sum_at(h, v), sums[h][v]); });
  }
};

}  // namespace ouzel
