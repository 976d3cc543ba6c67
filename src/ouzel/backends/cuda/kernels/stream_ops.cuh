// The row ops of a residual that is several streams, which lie side by side.
#pragma once

#include "columns.cuh"

struct HyperConnection {
  Value x, weights, out;
  int size, inputs, results;  // of a stream, and how many streams there are

  RUN {
    row.fill(out, [&, in = row[x], factors = row[weights]](int column) {
      const int result = column / size;
      Some sums = {};
      for (int input = 0; input < inputs; ++input) {
        const Some some = Some::at(in, (input - result) * size + column);
        const float factor = factors[input * results + result];
        sums = Some::of([&](int i) { return fmaf(some[i], factor, sums[i]); });
      }
      return sums;
    });
  }
};

struct MixStreams {
  Value x, gates, out;
  int count;

  RUN {
    row.fill(out, [&, in = row[x], scores = row[gates]](int column) {
      Some sums = {};
#pragma unroll 4
      for (; column < x.width; column += out.width) {
        const Some some = Some::at(in, column), gate = Some::at(scores, column);
        sums = Some::of([&](int i) { return fmaf(some[i], sigmoid(gate[i]), sums[i]); });
      }
      return Some::of([&](int i) { return sums[i] / count; });
    });
  }
};

struct AddToStreams {
  Value x, added, weights, out;

  RUN {
    row.fill(out, [&, in = row[x], more = row[added], factors = row[weights]](int column) {
      const int stream = column / added.width;
      const Some own = Some::at(in, column), some = Some::at(more, column - stream * added.width);
      return Some::of([&](int i) { return fmaf(some[i], factors[stream], own[i]); });
    });
  }
};

// A warp takes a stream.
struct MatchStreams {
  Value x, keys, out;
  float least;

  RUN {
    const int size = x.width / out.width;
    for (int stream = threadIdx.x / kWarp; stream < out.width; stream += Own::kThreads / kWarp) {
      const float *in = row[x] + stream * size, *key = row[keys] + stream * size;
      float sum = 0;
#pragma unroll 4
      for (int column = lane() * Own::kStep; column < size; column += kWarp * Own::kStep) {
        const Some first = Some::at(in, column), second = Some::at(key, column);
#pragma unroll
        for (int i = 0; i < Own::kStep; ++i) sum = fmaf(first[i], second[i], sum);
      }
      const float score = sum_lanes<kWarp>(sum) / sqrtf(size);
      const float root = copysignf(sqrtf(fabsf(score) < least ? least : fabsf(score)), score);
      if (lane() == 0) row[out][stream] = score == 0 ? 0 : root;
    }
  }
};

// Attention over kCount blocks of the residual, with one fixed query.
template <int kCount>
struct AttendResiduals {
  Value blocks[kCount], out;
  int query;
  float epsilon;
  int norms_values;

  RUN {
    __shared__ float squares[kCount][kWarp], dots[kCount][kWarp];
#pragma unroll
    for (int block = 0; block < kCount; ++block) {
      float square = 0, dot = 0;
      row.for_each(out.width, [&](int column) {
        const Some some = Some::at(row[blocks[block]], column),
                   own = row.constants(query, column, 0);
#pragma unroll
        for (int i = 0; i < Own::kStep; ++i) {
          square = fmaf(some[i], some[i], square), dot = fmaf(some[i], own[i], dot);
        }
      });
      squares[block][threadIdx.x / kWarp] = sum_lanes<kWarp>(square);
      dots[block][threadIdx.x / kWarp] = sum_lanes<kWarp>(dot);
    }
    __syncthreads();

    const auto sum = [](const float* shares) {
      return sum_lanes<kWarp>(lane() < Own::kThreads / kWarp ? shares[lane()] : 0);
    };
    float weights[kCount], inverses[kCount], most = -1e30f, total = 0;
#pragma unroll
    for (int block = 0; block < kCount; ++block) {
      inverses[block] = 1 / sqrtf(sum(squares[block]) / out.width + epsilon);
      most = fmaxf(most, weights[block] = sum(dots[block]) * inverses[block]);
    }
#pragma unroll
    for (int block = 0; block < kCount; ++block) {
      total += weights[block] = expf(weights[block] - most);
      if (norms_values) weights[block] *= inverses[block];
    }
    row.fill(out, [&](int column) {
      Some sums = {};
#pragma unroll
      for (int block = 0; block < kCount; ++block) {
        const Some some = Some::at(row[blocks[block]], column);
        sums = Some::of([&](int i) { return fmaf(some[i], weights[block], sums[i]); });
      }
      return Some::of([&](int i) { return sums[i] / total; });
    });
  }
};

// One warp does it all. The square is padded to 8 by 8, and a lane has two neighbours in a row.
struct Sinkhorn {
  Value x, out;
  int size, iterations;
  float epsilon;

  RUN {
    if (threadIdx.x >= kWarp) return;
    const int first = lane_row() * size + 2 * lane_part();
    const auto has = [&](int i) { return lane_row() < size && 2 * lane_part() + i < size; };
    float a = has(0) ? row[x][first] : -1e30f, b = has(1) ? row[x][first + 1] : -1e30f;
    const float most = max_lanes<4>(fmaxf(a, b));
    a = expf(a - most), b = expf(b - most);
    const float total = sum_lanes<4>(a + b);
    a = has(0) ? a / total + epsilon : 0, b = has(1) ? b / total + epsilon : 0;

    const auto over = [&](float value, float sum) {
      return value == 0 ? 0 : value / (sum + epsilon);
    };
    const auto column_sum = [](float value) {
#pragma unroll
      for (int i = 4; i < kWarp; i *= 2) value += __shfl_xor_sync(kAllLanes, value, i);
      return value;
    };
    for (int i = 0; i < iterations; ++i) {
      if (i > 0) {
        const float sum = sum_lanes<4>(a + b);
        a = over(a, sum), b = over(b, sum);
      }
      a = over(a, column_sum(a)), b = over(b, column_sum(b));
    }
    if (has(0)) row[out][first] = a;
    if (has(1)) row[out][first + 1] = b;
  }
};
