// The plainest of the light ops. A block runs each over one row.
#pragma once

#include "columns.cuh"
#include "exact.cuh"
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

// The inverse: copies the heads of x to `start` of each of the result's.
struct Splice {
  Value x, out;
  int start, size, head_size;

  RUN {
    row.for_each(x.width, [&](int column) {
      Some::at(row[x], column).store(row[out] + start, column / size * head_size + column % size);
    });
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

// RMS norm. A team of warps takes a head.
struct Norm {
  Value x, out;
  int size, heads, weight;
  int weight_stride;  // from head to head: 0 if they share the weight
  float epsilon;
  int is_centred;

  RUN {
    const int warps = Own::kThreads / kWarp, warp = threadIdx.x / kWarp;
    const int team = heads == 1 ? warps : max(1, warps / heads);
    const int first_head = heads == 1 ? 0 : warp / team, leader = first_head * team;
    const int first = ((warp - leader) * kWarp + lane()) * Own::kStep;
    const int stride = team * kWarp * Own::kStep;
    // Teams of several warps need one round, to whose barriers even those without a head must come.
#pragma unroll 2
    for (int done = 0; done < heads; done += warps) {
      const int head = done + first_head, end = head < heads ? size : 0;
      const float* in = row[x] + head * size;
      const auto weights_at = [&](int column) {
        return row.constants(column < end ? weight : kNone, head * weight_stride + column, 1);
      };
      const Some own = first < end ? Some::at(in, first) : Some{}, own_weights = weights_at(first);
      const auto mean = [&](float centre, bool squares) {
        float sum = 0;
#pragma unroll 4
        for (int column = first; column < end; column += stride) {
          const Some some = column == first ? own : Some::at(in, column);
#pragma unroll
          for (float value : some.values) sum += (value - centre) * (squares ? value - centre : 1);
        }
        return sum_team<Own>(sum, squares, leader, team) / size;
      };
      const float centre = is_centred ? mean(0, false) : 0;
      const float factor = 1 / sqrtf(mean(centre, true) + epsilon);
#pragma unroll 4
      for (int column = first; column < end; column += stride) {
        Some some = own, weights = own_weights;
        if (column > first) some = Some::at(in, column), weights = weights_at(column);
        Some::of([&](int i) {
          return (some[i] - centre) * factor * weights[i];
        }).store(row[out] + head * size, column);
      }
    }
  }

  // Each op of a kernel has an `Own` of its own, and so shared memory that needs no earlier
  // barrier.
  template <class Own>
  static INLINE float sum_team(float x, int which, int leader, int team) {
    __shared__ float both[2][2 * kWarp];
    float* sums = both[which];
    x = sum_lanes<kWarp>(x);
    if (team == 1) return x;
    if (lane() == 0) sums[threadIdx.x / kWarp] = x;
    __syncthreads();
    return sum_lanes<kWarp>(lane() < team ? sums[leader + lane()] : 0);
  }
};

// A warp takes a head.
struct ClipNorm {
  Value x, out;
  int size, factors;
  float limit, growth, grows_after;

  RUN {
    const float gain = 1 + growth * logf(fmaxf((row.facts().position + 1) / grows_after, 1));
    for (int start = threadIdx.x / kWarp * size; start < x.width;
         start += Own::kThreads / kWarp * size) {
      const auto value = [&](int i) { return row[x][i] * row.constant(factors, i, 1); };
      float squares = 0;
      for (int i = start + lane(); i < start + size; i += kWarp)
        squares = fmaf(value(i), value(i), squares);
      const float ratio = limit / (sqrtf(sum_lanes<kWarp>(squares)) + 1e-6f);
      for (int i = start + lane(); i < start + size; i += kWarp) {
        row[out][i] = value(i) * (fminf(ratio, 1) * gain);
      }
    }
  }
};

struct Rotation {
  Value out;
  int frequencies;
  float amplitude;
  int stride;
  int axes;  // among the constants, for multimodal RoPE

  RUN {
    const int count = out.width / 2, position = row.facts().position / stride * stride;
    for (int i = threadIdx.x; i < count; i += Own::kThreads) {
      const int along =
          axes == kNone ? position : coordinate(row, position, row.constant(axes, i, 0));
      const float angle = along * row.step.constants[frequencies + i];
      row[out][i] = amplitude * cosf(angle), row[out][count + i] = amplitude * sinf(angle);
    }
  }

  // A position's time (0), row (1) or column (2). An image counts as its longer side for the text
  // after it.
  template <class Own>
  static INLINE int coordinate(Own row, int position, int axis) {
    const Sequence& sequence = row.step.sequences[row.facts().span];
    int saved = 0;
    for (int i = 0; i < sequence.image_count && sequence.images[i].position <= position; ++i) {
      const auto [start, rows, columns] = sequence.images[i];
      if (const int index = position - start; index < rows * columns) {
        return start - saved + (axis == 0 ? 0 : axis == 1 ? index / columns : index % columns);
      }
      saved += rows * columns - max(rows, columns);
    }
    return position - saved;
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

// Packs a row into strips, as the input of a product.
struct Pack {
  Value x, strips;
  int heads, size, for_floats;

  RUN {
    const int thread = row.thread(), threads = Own::kAllThreads;
    pack(heads, size, thread, threads, for_floats, row[strips], [&](int head, int first) {
      const float* in = row[x] + head * size;
      if (Own::kStep == 4) return first < size ? Columns<4>::at(in, first) : Columns<4>{};
      return Columns<4>::of([&](int i) { return first + i < size ? in[first + i] : 0; });
    });
  }
};

// Copies the experts' input to the host, in a step where the CPU may compute some of them.
struct Export {
  Value x, unused;

  RUN {
    if (!row.step.exported) return;
    row.for_each(x.width, [&](int column) {
      Some::at(row[x], column).store(row.step.exported + row.index() * x.width, column);
    });
  }
};

// The weighted sum of the experts' results, in the order of their rank.
struct MoeSum {
  Value results, weights, out;

  RUN {
    row.fill(out, [&, in = row[results], factors = row[weights]](int column) {
      Some sums = {};
#pragma unroll
      for (int rank = 0; rank < weights.width; ++rank) {
        const Some result = Some::at(in, rank * results.width + column);
        sums = Some::of([&](int i) { return fmaf(result[i], factors[rank], sums[i]); });
      }
      return sums;
    });
  }
};
