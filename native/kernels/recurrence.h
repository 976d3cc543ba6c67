// The recurrent kernels, whose rows depend on earlier ones through a state of fixed size.
#pragma once

#include "kernels/vectors.h"

namespace ouzel {

template <class Isa>
void causal_conv1d(const Tap* taps, size_t count, bool has_silu, size_t size, float* out) {
  for (size_t i = 0; i < size; i += Isa::kLanes) {
    typename Isa::F32 sum{};
    for (size_t t = 0; t < count; ++t) {
      sum = Isa::fma(load_some<Isa>(taps[t].x + i, size - i),
                     load_some<Isa>(taps[t].weights + i, size - i) + taps[t].offset, sum);
    }
    store_some<Isa>(out + i, size - i, has_silu ? activate<Isa, Activation::kSilu>(sum) : sum);
  }
}

template <class Isa>
void softmax_pool(RunningMean mean, const float* values, const float* scores, const float* biases,
                  size_t size, float* out) {
  for (size_t i = 0; i < size; i += Isa::kLanes) {
    const auto at = [&](const float* from)
                        OUZEL_INLINE_LAMBDA { return load_some<Isa>(from + i, size - i); };
    const auto score = at(scores) + at(biases), largest = Isa::max(score, at(mean.largest));
    const auto odds = exp<Isa>(score - largest), shrink = exp<Isa>(at(mean.largest) - largest);
    const auto total = Isa::fma(at(mean.totals), shrink, odds);
    const auto sum = Isa::fma(at(mean.sums), shrink, odds * at(values));
    store_some<Isa>(mean.largest + i, size - i, largest);
    store_some<Isa>(mean.totals + i, size - i, total);
    store_some<Isa>(mean.sums + i, size - i, sum);
    store_some<Isa>(out + i, size - i, sum / total);
  }
}

// Linear attention on a strip of a head's state. Columns do not depend on each other, so a strip
// stays in the L1 cache for all rows. One sweep over it updates it, multiplies it by this row's
// query, and multiplies it by the next row's key.
//
// A single row is bound by memory instead. It prefetches the next strip meanwhile, and uses
// non-temporal stores, which save reading the lines that they overwrite.
template <class Isa, Recurrence kRecurrence, bool kIsLone>
class StateStrip {
 public:
  static void run(const LinearAttentionRows& rows, size_t column, const float* from, float* to) {
    Strip predicted = {};
    for (size_t d = 0; kIsDeltaRule && d < rows.key_size; ++d) {
      const F32 k = Isa::splat(probe(rows, 0)[d]);
      each([&](size_t v) { predicted[v] = Isa::fma(k, load<F32>(from + at(d, v)), predicted[v]); });
    }

    for (size_t row = 0; row < rows.count; ++row, from = to) {
      const float *query = rows.queries + row * rows.key_stride,
                  *key = rows.keys + row * rows.key_stride,
                  *next_key = probe(rows, at_most(row + 1, rows.count - 1));
      const float decay = kByChannel ? 1 : rows.decays[row];
      // Calls body(v, index, how many values remain) for each vector of the row's values.
      const auto each_value = [&](auto body) OUZEL_INLINE_LAMBDA {
        each([&](size_t v) {
          const size_t first = at_most(column + v * Isa::kLanes, rows.value_size);
          body(v, row * rows.value_stride + first, rows.value_size - first);
        });
      };

      Strip change, out = {};
      each_value([&](size_t v, size_t i, size_t left) {
        change[v] =
            (load_some<Isa>(rows.values + i, left) - predicted[v] * decay) * rows.betas[row];
        predicted[v] = F32{};
      });
      for (size_t d = 0, size = rows.key_size; d < size; ++d) {
        const F32 k = Isa::splat(key[d]), q = Isa::splat(query[d]), next = Isa::splat(next_key[d]);
        const float kept = kByChannel ? rows.decays[row * size + d] : decay;
        if constexpr (kIsLone) __builtin_prefetch(from + at(size + d, 0));
        each([&](size_t v) {
          const F32 state = Isa::fma(k, change[v], load<F32>(from + at(d, v)) * kept);
          out[v] = Isa::fma(q, state, out[v]);
          if constexpr (kIsLone) return Isa::stream(to + at(d, v), state);
          store(to + at(d, v), state);
          if constexpr (kIsDeltaRule) predicted[v] = Isa::fma(next, state, predicted[v]);
        });
      }
      each_value(
          [&](size_t v, size_t i, size_t left) { store_some<Isa>(rows.out + i, left, out[v]); });
    }
  }

 private:
  using F32 = typename Isa::F32;
  static constexpr size_t kVectors = kStripColumns / Isa::kLanes;
  using Strip = F32[kVectors];
  static constexpr bool kIsDeltaRule = kRecurrence != Recurrence::kSelectiveScan,
                        kByChannel = kRecurrence == Recurrence::kKimiDelta;

  // The key to multiply with the state as it is before this row's decay.
  static OUZEL_INLINE const float* probe(const LinearAttentionRows& rows, size_t row) {
    return kByChannel ? rows.decayed_keys + row * rows.key_size : rows.keys + row * rows.key_stride;
  }

  static OUZEL_INLINE size_t at(size_t d, size_t v) { return d * kStripColumns + v * Isa::kLanes; }

  static OUZEL_INLINE void each(auto body) {
    OUZEL_UNROLL
    for (size_t v = 0; v < kVectors; ++v) body(v);
  }
};

template <class Isa, Recurrence kRecurrence>
void advance_state(const LinearAttentionRows& rows, const float* before, float* after) {
  const bool is_lone = rows.count == 1 && before != after;
  const auto run =
      is_lone ? StateStrip<Isa, kRecurrence, true>::run : StateStrip<Isa, kRecurrence, false>::run;
  for (size_t column = 0; column < rows.value_size; column += kStripColumns) {
    const size_t at = column * rows.key_size;
    run(rows, column, before + at, after + at);
  }
  if (is_lone) Isa::end_streams();
}

template <class Isa>
void linear_attention(const LinearAttentionRows& rows, const float* before, float* after) {
  using enum Recurrence;
  const auto advance = rows.recurrence == kGatedDelta      ? advance_state<Isa, kGatedDelta>
                       : rows.recurrence == kSelectiveScan ? advance_state<Isa, kSelectiveScan>
                                                           : advance_state<Isa, kKimiDelta>;
  advance(rows, before, after);
}

}  // namespace ouzel
