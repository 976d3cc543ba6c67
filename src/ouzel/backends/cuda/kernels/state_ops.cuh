// The row ops that keep state. Those with recurrent state read the rows before their own, which
// other blocks write, so each has a launch to itself. Their `offset` is that of the state, in
// floats.
#pragma once

#include "columns.cuh"
#include "pages.cuh"
#include "softmax.cuh"

// Writes a row's entry to the KV cache: keys and values, or only a latent in place of the keys.
struct StoreKv {
  Value keys, values;
  int size, value_bytes;
  Cache cache;

  RUN {
    const Row facts = row.facts();
    if ((facts.position + 1) % cache.stride) return;
    Byte* entry = cache.entry(row.step, row.step.sequences[facts.span], facts.position);
    const int key_heads = keys.width / size, heads = values.width ? 2 * key_heads : key_heads;
    const int written = (size + 7) / 8 * 8;
    row.for_each(heads * written, [&](int index) {
      const int head = index / written, column = index - head * written;
      const float* in = head < key_heads ? row[keys] : row[values] - keys.width;
      const Some some = column < size ? Some::at(in, head * size + column) : Some{};
      Byte* place = entry + (head * padded_head(size) + column) * value_bytes;
      if (Own::kStep == 4 && value_bytes == 2) {
        const auto pair = [&](int i) {
          return to_halves(clamp(some[i], kLargestHalf), clamp(some[i + 1], kLargestHalf));
        };
        *reinterpret_cast<uint2*>(place) = {pair(0), pair(2)};
        return;
      }
#pragma unroll
      for (int i = 0; i < Own::kStep; ++i) {
        const float value = clamp(some[i], kLargestHalf);
        if (value_bytes == 4) {
          reinterpret_cast<float*>(place)[i] = value;
        } else {
          reinterpret_cast<unsigned short*>(place)[i] = to_half(value);
        }
      }
    });
  }
};

// The state is the last count - 1 rows.
struct CausalConv1d {
  Value x, added, out;  // `added` to the taps, [head, age], if it has a width
  int count, taps, biases;
  int has_silu;
  int offset;

  RUN {
    const Row facts = row.facts();
    const Sequence sequence = row.step.sequences[facts.span];
    row.fill(out, [&](int column) {
      Some sums = row.constants(biases, column, 0);
#pragma unroll 4
      for (int tap = 0; tap < count; ++tap) {
        const int age = count - 1 - tap, index = facts.position - age - sequence.position;
        Some weights = row.constants(taps, tap * x.width + column, 0);
        if (added.width) {
          const float more = row[added][column / (x.width * count / added.width) * count + age];
          weights = Some::of([&](int i) { return weights[i] + more; });
        }
        Some in = {};
        if (index >= 0) {
          in = Some::at(at(row.step, x, row.index() - age), column);
        } else if (sequence.position > 0) {
          in = Some::at(sequence.before + offset, (count - 1 + index) * x.width + column);
        }
        sums = Some::of([&](int i) { return fmaf(in[i], weights[i], sums[i]); });
        if (facts.saved && tap > 0) in.store(facts.saved + offset, (tap - 1) * x.width + column);
      }
      return Some::of([&](int i) { return has_silu ? sums[i] * sigmoid(sums[i]) : sums[i]; });
    });
  }
};

// The state is the last row.
struct TokenShift {
  Value x, out;
  int offset;

  RUN {
    const Row facts = row.facts();
    const Sequence sequence = row.step.sequences[facts.span];
    row.fill(out, [&](int column) {
      if (facts.saved) Some::at(row[x], column).store(facts.saved + offset, column);
      if (facts.position > sequence.position) {
        return Some::at(at(row.step, x, row.index() - 1), column);
      }
      return facts.position ? Some::at(sequence.before + offset, column) : Some{};
    });
  }
};

// Each row goes through its group, and any that overlaps it, from their start or from the state.
// That is two running means for a column: its group's, and what the next group takes over.
struct CompressKv {
  Value values, scores, out;
  int stride, biases;
  int offset;

  struct Mean {
    Softmax softmax;
    float sum = 0;
  };

  RUN {
    const Row facts = row.facts();
    const Sequence sequence = row.step.sequences[facts.span];
    const int overlap = values.width - out.width;
    const int needed = facts.position / stride * stride - (overlap ? stride : 0);
    const int start = max(needed, sequence.position);
    for (int column = threadIdx.x; column < out.width; column += Own::kThreads) {
      Mean own, next;
      if (start > max(needed, 0)) {
        const Mean* state = reinterpret_cast<const Mean*>(sequence.before + offset) + 2 * column;
        own = state[0], next = state[1];
      }
      for (int position = start; position <= facts.position; ++position) {
        const int index = row.index() - facts.position + position, place = position % stride;
        const auto add = [&](Mean& mean, int from) {
          const float bias = row.step.constants[biases + place * values.width + from];
          const float2 factors = mean.softmax.merge({at(row.step, scores, index)[from] + bias, 1});
          mean.sum = Softmax::merged(mean.sum, at(row.step, values, index)[from], factors);
        };
        if (place == 0) own = next, next = {};
        add(own, overlap + column);
        if (overlap) add(next, column);
      }
      row[out][column] = own.sum / own.softmax.total;
      if (!facts.saved) continue;
      Mean* state = reinterpret_cast<Mean*>(facts.saved + offset) + 2 * column;
      state[0] = own, state[1] = next;
    }
  }
};
