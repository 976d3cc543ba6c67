// The light ops that rows.cu fuses. A block runs each over one row, and the next op may read what
// it wrote.
#pragma once

#include "columns.cuh"
#include "pages.cuh"
#include "strips.cuh"

// Copies `size` columns from `start` of each head. It also copies a row to the output arena.
struct Slice {
  Value x, out;
  int start, size, head_size;

  RUN {
    const float* in = at(row.step, x, x.arena == kRowArena ? row.in_step() : row.index()) + start;
    row.fill(out,
             [&](int column) { return Some::at(in, column / size * head_size + column % size); });
  }
};

struct Add {
  Value a, b, out;

  RUN {
    row.fill(out, [&](int column) {
      const Some first = Some::at(row[a], column), second = Some::at(row[b], column);
      return Some::of([&](int i) { return first[i] + second[i]; });
    });
  }
};

struct MultiplyAdd {
  Value x, out;
  float factor;  // unless there are factors
  int factors, offsets;

  RUN {
    row.fill(out, [&](int column) {
      const Some in = Some::at(row[x], column), times = row.constants(factors, column, factor),
                 plus = row.constants(offsets, column, 0);
      return Some::of([&](int i) { return in[i] * times[i] + plus[i]; });
    });
  }
};

struct SoftCap {
  Value x, out;
  float cap;

  RUN {
    row.fill(out, [&](int column) {
      return Some::of(
          [&, in = Some::at(row[x], column)](int i) { return cap * tanhf(in[i] / cap); });
    });
  }
};

struct Gating {
  enum { kSilu, kGelu, kSigmoid, kRelu };
  int activation;
  float gate_limit, limit, offset, sharpness;

  // The tanh form of GELU is a sigmoid too.
  INLINE float operator()(float x, float gate) const {
    const float g = gate > gate_limit ? gate_limit : gate;
    const float slope = activation == kGelu   ? 1.5957691216f * (1 + 0.044715f * g * g)
                        : activation == kSilu ? sharpness
                                              : 1;
    const float share = activation == kRelu ? g > 0 : sigmoid(slope * g);
    const float factor = activation == kSigmoid ? share : g * share;
    return factor * ((fabsf(x) > limit ? copysignf(limit, x) : x) + offset);
  }
};

struct Gate {
  Value x, gate, out;
  Gating gating;

  RUN {
    const int size = x.width / gate.width;
    row.fill(out, [&, gates = row[gate]](int column) {
      const Some in = Some::at(row[x], column);
      const Some own = size == 1 ? Some::at(gates, column)
                                 : Some::of([one = gates[column / size]](int) { return one; });
      return Some::of([&](int i) { return gating(in[i], own[i]); });
    });
  }
};

// RMS norm. The whole block shares a row that is one head, and otherwise each warp takes a head.
struct Norm {
  Value x, out;
  int size, weight;
  float epsilon;
  int is_centred;

  RUN {
    const bool is_lone = size == x.width;
    const int first = (is_lone ? threadIdx.x : lane()) * Own::kStep;
    const int stride = (is_lone ? blockDim.x : kWarp) * Own::kStep;
    for (int start = is_lone ? 0 : threadIdx.x / kWarp * size; start < x.width;
         start += blockDim.x / kWarp * size) {
      const float* in = row[x] + start;
      const auto mean = [&](float centre, bool squares) {
        float sum = 0;
#pragma unroll 2
        for (int column = first; column < size; column += stride) {
          const Some some = Some::at(in, column);
#pragma unroll
          for (float value : some.values) sum += (value - centre) * (squares ? value - centre : 1);
        }
        return (is_lone ? sum_block(sum) : sum_lanes<kWarp>(sum)) / size;
      };
      Some weights = row.constants(first < size ? weight : kNone, first, 1);  // loaded early
      const float centre = is_centred ? mean(0, false) : 0;
      const float factor = 1 / sqrtf(mean(centre, true) + epsilon);
#pragma unroll 1
      for (int column = first; column < size; column += stride) {
        if (column > first) weights = row.constants(weight, column, 1);
        const Some some = Some::at(in, column);
        Some::of([&](int i) {
          return (some[i] - centre) * factor * weights[i];
        }).store(row[out] + start, column);
      }
    }
  }

  static INLINE float sum_block(float x) {
    __shared__ float sums[kWarp];
    x = sum_lanes<kWarp>(x);
    __syncthreads();
    if (lane() == 0) sums[threadIdx.x / kWarp] = x;
    __syncthreads();
    return sum_lanes<kWarp>(lane() < blockDim.x / kWarp ? sums[lane()] : 0);
  }
};

struct Rotation {
  Value out;
  int frequencies;
  float amplitude;
  int stride;

  RUN {
    const int count = out.width / 2, position = row.facts().position / stride * stride;
    for (int i = threadIdx.x; i < count; i += blockDim.x) {
      const float angle = position * row.step.constants[frequencies + i];
      row[out][i] = amplitude * cosf(angle), row[out][count + i] = amplitude * sinf(angle);
    }
  }
};

struct Rope {
  Value x, rotation, out;
  int head_size, pairs_neighbours, start;

  RUN {
    const int pairs = rotation.width / 2;
    row.fill(out, [&, in = row[x], cosines = row[rotation]](int column) {
      const Some own = Some::at(in, column);
      const int index = column % head_size - start;
      if (index < 0 || index >= 2 * pairs) return own;
      if (pairs_neighbours) {
        return Some::of([&](int i) {
          const int pair = (index + i) / 2;
          const float other = (index + i) % 2 ? in[column + i - 1] : -in[column + i + 1];
          return own[i] * cosines[pair] + other * cosines[pairs + pair];
        });
      }
      const bool is_second = index >= pairs;
      const int pair = index - is_second * pairs;
      const Some other = Some::at(in, is_second ? column - pairs : column + pairs),
                 cosine = Some::at(cosines, pair), sine = Some::at(cosines, pairs + pair);
      return Some::of(
          [&](int i) { return own[i] * cosine[i] + (is_second ? other[i] : -other[i]) * sine[i]; });
    });
  }
};

// Writes a row's keys and values to the KV cache. They must stay finite there, since a weight of 0
// has to mask them, so a NaN among them is passed on through the row's first query.
struct StoreKv {
  Value queries, keys, values;
  Paging paging;

  RUN {
    const Row facts = row.facts();
    const int size = paging.padded_size(), position = facts.position % kPagePositions;
    Byte* page =
        paging.page(row.step, row.step.sequences[facts.span], facts.position / kPagePositions);
    for (int first = threadIdx.x * Own::kStep; first < paging.key_heads * size;
         first += blockDim.x * Own::kStep) {
      const int head = first / size, column = first % size;
      Some key = {}, value = {};
      if (const int index = head * paging.head_size + column; column < paging.head_size) {
        key = Some::at(row[keys], index), value = Some::at(row[values], index);
      }
#pragma unroll
      for (int i = 0; i < Own::kStep; ++i) {
        if (const float both = key[i] + value[i]; both != both) row[queries][0] = both;
        write(paging.keys(page, head), position * size + column + i, key[i]);
        write(paging.values(page, head), (column + i) * kPagePositions + position, value[i]);
      }
    }
  }

  INLINE void write(Byte* kv, int index, float value) const {
    if (paging.value_bytes == 4) {
      reinterpret_cast<float*>(kv)[index] = clamp(value, kLargestHalf);
    } else {
      reinterpret_cast<unsigned short*>(kv)[index] = to_half(clamp(value, kLargestHalf));
    }
  }
};

// This reads the rows before its own, which other blocks write, so it has a launch to itself.
struct CausalConv1d {
  Value x, out;
  int count, taps, biases;
  int offset;  // of the state, in floats: the last count - 1 rows

  RUN {
    const Row facts = row.facts();
    const Sequence sequence = row.step.sequences[facts.span];
    row.fill(out, [&](int column) {
      Some sums = row.constants(biases, column, 0);
      for (int tap = 0; tap < count; ++tap) {
        const int age = count - 1 - tap, index = facts.position - age - sequence.position;
        const Some weights = row.constants(taps, tap * x.width + column, 0);
        Some in = {};
        if (index >= 0) {
          in = Some::at(at(row.step, x, row.index() - age), column);
        } else if (sequence.position > 0) {
          in = Some::at(sequence.before + offset, (count - 1 + index) * x.width + column);
        }
        sums = Some::of([&](int i) { return fmaf(in[i], weights[i], sums[i]); });
        if (facts.saved && tap > 0) in.store(facts.saved + offset, (tap - 1) * x.width + column);
      }
      return Some::of([&](int i) { return sums[i] * sigmoid(sums[i]); });
    });
  }
};

// Packs a row into strips, as the input of a product.
struct Pack {
  Value x, strips;
  int for_floats;

  RUN {
    pack(x.width, for_floats, row[strips], [&, in = row[x]](int first) {
      if (Own::kStep == 4) return first < x.width ? Columns<4>::at(in, first) : Columns<4>{};
      return Columns<4>::of([&](int i) { return first + i < x.width ? in[first + i] : 0; });
    });
  }
};

// The weighted sum of the experts' results, in the order of their rank.
struct MoeSum {
  Value results, weights, out;

  RUN {
    row.fill(out, [&, in = row[results], factors = row[weights]](int column) {
      Some sums = {};
#pragma unroll 4
      for (int rank = 0; rank < weights.width; ++rank) {
        const Some result = Some::at(in, rank * results.width + column);
        sums = Some::of([&](int i) { return fmaf(result[i], factors[rank], sums[i]); });
      }
      return sums;
    });
  }
};
