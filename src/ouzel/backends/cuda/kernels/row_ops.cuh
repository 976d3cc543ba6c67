// The light ops. A block runs each over one row, and the next may read what it wrote.
#pragma once

#include "pages.cuh"
#include "strips.cuh"

// The block's row. Where an op takes each column by itself, several blocks may share the row.
struct OwnRow {
  const Step& step;
  int arena;

  INLINE int index() const { return blockIdx.x; }
  INLINE int in_step() const { return arena == kRowArena ? index() : step.output_rows[index()]; }
  INLINE const Row& facts() const { return step.rows[in_step()]; }
  INLINE float* operator[](Value value) const { return at(step, value, index()); }

  INLINE float constant(int first, int i, float otherwise) const {
    return first == kNone ? otherwise : step.constants[first + i];
  }

  template <class Function>
  INLINE void fill(Value out, Function value) const {
    const int first = blockIdx.y * blockDim.x + threadIdx.x;
    fill((*this)[out], first, gridDim.y * blockDim.x, out.width, value);
  }

  // Four at a time, so that their loads overlap even where `out` is an input.
  template <class Function>
  static INLINE void fill(float* out, int first, int stride, int end, Function value) {
    for (; first < end; first += 4 * stride) {
      float values[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (first + i * stride < end) values[i] = value(first + i * stride);
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (first + i * stride < end) out[first + i * stride] = values[i];
      }
    }
  }
};

#define RUN INLINE void run(OwnRow row) const

// A part of each head, of the same row in whichever arena.
struct Take {
  Value x, out;
  int start, size, head_size;

  RUN {
    const float* in = at(row.step, x, x.arena == kRowArena ? row.in_step() : row.index()) + start;
    row.fill(out, [&](int i) { return in[i / size * head_size + i % size]; });
  }
};

struct Add {
  Value a, b, out;

  RUN {
    row.fill(out, [first = row[a], second = row[b]](int i) { return first[i] + second[i]; });
  }
};

struct MultiplyAdd {
  Value x, out;
  float factor;  // unless there are factors
  int factors, offsets;

  RUN {
    row.fill(out, [&, in = row[x]](int i) {
      return in[i] * row.constant(factors, i, factor) + row.constant(offsets, i, 0);
    });
  }
};

struct SoftCap {
  Value x, out;
  float cap;

  RUN {
    row.fill(out, [&, in = row[x]](int i) { return cap * tanhf(in[i] / cap); });
  }
};

struct Gating {
  enum { kSilu, kGelu, kSigmoid, kRelu };
  int activation;
  float gate_limit, limit, offset, sharpness;

  // The tanh form of GELU is a sigmoid too.
  INLINE float operator()(float x, float gate) const {
    const float g = gate > gate_limit ? gate_limit : gate;
    const float slope = activation == kGelu ? 1.5957691216f * (1 + 0.044715f * g * g) : sharpness;
    const float factor = activation == kRelu      ? fmaxf(g, 0)
                         : activation == kSigmoid ? sigmoid(g)
                                                  : g * sigmoid(slope * g);
    return factor * ((fabsf(x) > limit ? copysignf(limit, x) : x) + offset);
  }
};

struct Gate {
  Value x, gate, out;
  Gating gating;

  RUN {
    const int size = x.width / gate.width;
    row.fill(out, [&, in = row[x], gates = row[gate]](int i) {
      return gating(in[i], gates[size == 1 ? i : i / size]);
    });
  }
};

// The block takes a lone head together, and otherwise each warp takes its own.
struct Norm {
  Value x, out;
  int size, weight;
  float epsilon;
  int is_centred;

  RUN {
    const bool is_lone = size == x.width;
    const int threads = is_lone ? blockDim.x : kWarp, first = threadIdx.x % threads;
    for (int head = threadIdx.x / threads; head * size < x.width; head += blockDim.x / threads) {
      const float* in = row[x] + head * size;
      const auto mean = [&](auto term) {
        float sum = 0;
#pragma unroll 4
        for (int i = first; i < size; i += threads) sum += term(in[i]);
        return (is_lone ? sum_block(sum) : sum_lanes<kWarp>(sum)) / size;
      };
      const float centre = is_centred ? mean([](float value) { return value; }) : 0;
      const float square = mean([&](float value) { return (value - centre) * (value - centre); });
      const float factor = 1 / sqrtf(square + epsilon);
      OwnRow::fill(row[out] + head * size, first, threads, size,
                   [&](int i) { return (in[i] - centre) * factor * row.constant(weight, i, 1); });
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
    const int pairs = rotation.width / 2, distance = pairs_neighbours ? 1 : pairs;
    row.fill(out, [&, in = row[x], angles = row[rotation]](int i) {
      const int index = i % head_size - start;
      if (index < 0 || index >= 2 * pairs) return in[i];
      const bool is_second = pairs_neighbours ? index % 2 : index >= pairs;
      const int pair = pairs_neighbours ? index / 2 : index - is_second * pairs;
      const float other = is_second ? in[i - distance] : -in[i + distance];
      return in[i] * angles[pair] + other * angles[pairs + pair];
    });
  }
};

// Keys and values go to their page. They stay finite, since a weight of 0 must hide them.
struct Keep {
  Value keys, values;
  Paging paging;

  RUN {
    const Row facts = row.facts();
    const int size = paging.padded_size(), position = facts.position % kPagePositions;
    Byte* page =
        paging.page(row.step, row.step.sequences[facts.span], facts.position / kPagePositions);
    for (int i = threadIdx.x; i < paging.key_heads * size; i += blockDim.x) {
      const int head = i / size, column = i % size, index = head * paging.head_size + column;
      const bool is_inside = column < paging.head_size;
      const float key = is_inside ? row[keys][index] : 0,
                  value = is_inside ? row[values][index] : 0;
      write(paging.keys(page, head), position * size + column, key);
      write(paging.values(page, head), column * kPagePositions + position, value);
    }
  }

  INLINE void write(Byte* state, int index, float value) const {
    if (paging.value_bytes == 4) {
      reinterpret_cast<float*>(state)[index] = clamp(value, kLargestHalf);
    } else {
      reinterpret_cast<unsigned short*>(state)[index] = to_half(clamp(value, kLargestHalf));
    }
  }
};

// It reads the rows before its own, so it has a launch to itself.
struct Convolve {
  Value x, out;
  int count, taps, biases;
  int offset;  // of the state, in numbers: the last count - 1 rows

  RUN {
    const Row facts = row.facts();
    const Sequence sequence = row.step.sequences[facts.span];
    row.fill(out, [&](int column) {
      float sum = row.constant(biases, column, 0);
      for (int tap = 0; tap < count; ++tap) {
        const int age = count - 1 - tap, index = facts.position - age - sequence.position;
        const float value = index >= 0 ? at(row.step, x, row.index() - age)[column]
                            : sequence.position
                                ? sequence.before[offset + (count - 1 + index) * x.width + column]
                                : 0;
        sum = fmaf(value, row.step.constants[taps + tap * x.width + column], sum);
        if (facts.saved && tap > 0) facts.saved[offset + (tap - 1) * x.width + column] = value;
      }
      return sum * sigmoid(sum);
    });
  }
};

struct Pack {
  Value x, strips;
  int for_floats;

  RUN {
    pack(x.width, for_floats, row[strips], [in = row[x]](int i) { return in[i]; });
  }
};

// The weighted sum of the experts' results, in the order of their rank.
struct Mix {
  Value results, weights, out;

  RUN {
    row.fill(out, [&, in = row[results], factors = row[weights]](int i) {
      float sum = 0;
#pragma unroll 8
      for (int rank = 0; rank < weights.width; ++rank) {
        sum = fmaf(in[rank * results.width + i], factors[rank], sum);
      }
      return sum;
    });
  }
};
