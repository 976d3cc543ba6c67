// Fused attention on tensor cores, over a KV cache of KV_BYTES a value.
//
// The cache is split (split-KV): page p belongs to partition p % kPartitions. A partition takes its
// pages in order, and the partitions are merged in order. In prefill one block walks all of them;
// for a few rows each has a block of its own, and a second kernel merges them. The bits are the
// same either way, and a page that a row does not see changes none.
#include "pages.cuh"

constexpr int kPartitions = 32, kQueries = 16;
constexpr int kSlices = 2, kWarpColumns = 32 * kSlices;  // each warp has its columns of the head
constexpr int kMostThreads = 512 / kWarpColumns * kWarp;
constexpr float kLowest = -1e30f;

struct Attend {
  Value queries, out;
  Paging paging;
  int group;  // query heads for each key head
  float scale;
  int sinks;
};

// An online softmax: the largest score so far, and the sum of the weights relative to it.
struct Softmax {
  float most = kLowest, total = 0;

  // Returns the factors for what has been summed so far, and for the other's sum.
  INLINE float2 merge(Softmax other) {
    const float top = fmaxf(most, other.most);
    const float2 factors = {expf(most - top), expf(other.most - top)};
    *this = {top, merged(total, other.total, factors)};
    return factors;
  }

  static INLINE float merged(float ours, float theirs, float2 factors) {
    return fmaf(theirs, factors.y, ours * factors.x);
  }
};

INLINE Softmax with_sink(const Step& step, const Attend& op, int head) {
  return op.sinks == kNone ? Softmax{} : Softmax{step.constants[op.sinks + head], 1};
}

// Loads eight values from the KV cache.
INLINE Halves load_kv(const Byte* values, int index) {
  if (KV_BYTES == 2) return {*reinterpret_cast<const uint4*>(values + 2 * index), {}};
  alignas(16) float floats[8];
  load(floats, reinterpret_cast<const float*>(values) + index);
  return split(floats);
}

INLINE void multiply(float (&sums)[4], const Halves (&left)[2], const Halves& kv) {
  if (KV_BYTES == 4) multiply_halves(sums, left[0].high, left[1].high, kv.low);
  multiply_halves(sums, left[0].low, left[1].low, kv.high);
  multiply_halves(sums, left[0].high, left[1].high, kv.high);
}

// A lane's share of the running results of two queries: an upper and a lower row of the tile.
struct Accumulator {
  Softmax softmax[2];
  float sums[kWarpColumns / 8][4] = {};
};

// 16 queries of one sequence and one key head: the heads of a row, and then those of the next.
class Tile {
 public:
  INLINE Tile(const Step& step, const Attend& op, int key_head)
      : step_(step), op_(op), sequence_(step.sequences[blockIdx.z]), key_head_(key_head) {}

  INLINE bool is_empty() const { return blockIdx.x * kQueries >= count(); }
  INLINE bool has(int side) const { return blockIdx.x * kQueries + own(side) < count(); }
  INLINE int row(int side) const { return sequence_.first_row + query(own(side)) / op_.group; }
  INLINE int head(int side) const { return key_head_ * op_.group + query(own(side)) % op_.group; }
  // The column of `Accumulator::sums[index][which]`.
  INLINE int column(int index, int which) const {
    return first_column() + 8 * index + 2 * lane_part() + which % 2;
  }

  INLINE void load_queries() {
    const int size = op_.paging.head_size;
#pragma unroll
    for (int i = 0; i < 2 * kSlices; ++i) {
      const float* query = at(step_, op_.queries, row(i % 2)) + head(i % 2) * size;
      const int first = first_column() + i / 2 * 32 + 8 * lane_part();
      float values[8];
#pragma unroll
      for (int j = 0; j < 8; ++j) values[j] = first + j < size ? query[first + j] : 0;
      queries_[i / 2][i % 2] = split(values);
    }
  }

  // Adds a partition's pages to the results. Returns whether the tile sees any of them.
  INLINE bool walk(int partition, Accumulator& running) const {
    const int window = op_.paging.window, last = position(kQueries - 1) / kPagePositions;
    const int first = window ? max(0, position(0) + 1 - window) / kPagePositions : 0;
    const int start = first + ((partition - first) & (kPartitions - 1));
    for (int page = start; page <= last; page += kPartitions) add_page(page, running);
    return start <= last;
  }

 private:
  static INLINE int own(int side) { return lane_row() + 8 * side; }
  static INLINE int first_column() { return threadIdx.x / kWarp * kWarpColumns; }
  INLINE int count() const { return sequence_.rows * op_.group; }
  INLINE int query(int index) const { return min(int(blockIdx.x) * kQueries + index, count() - 1); }
  INLINE int position(int index) const { return sequence_.position + query(index) / op_.group; }

  INLINE void add_page(int index, Accumulator& running) const {
    Byte* page = op_.paging.page(step_, sequence_, index);
    const Byte *keys = op_.paging.keys(page, key_head_),
               *values = op_.paging.values(page, key_head_);
    const int size = op_.paging.padded_size();

    // The keys are dealt so that a lane gets the scores of eight neighbouring positions.
    Halves own_keys[4][kSlices] = {}, own_values[kWarpColumns / 8] = {};
#pragma unroll
    for (int i = 0; i < 4 * kSlices; ++i) {
      const int position = lane_row() / 2 * 8 + i % 4 * 2 + lane_row() % 2;
      const int slice = first_column() + i / 4 * 32;
      if (slice >= size) continue;
      own_keys[i % 4][i / 4] = load_kv(keys, position * size + slice + 8 * lane_part());
      const int column = first_column() + 8 * i + lane_row();
      own_values[i] = load_kv(values, column * kPagePositions + 8 * lane_part());
    }
    float scores[4][4] = {};
#pragma unroll
    for (int i = 0; i < 4 * kSlices; ++i) {
      multiply(scores[i % 4], queries_[i / 4], own_keys[i % 4][i / 4]);
    }
    add_over_warps(scores);

    const Halves weights[2] = {weigh(scores, index, 0, running), weigh(scores, index, 1, running)};
#pragma unroll
    for (int i = 0; i < kWarpColumns / 8; ++i) multiply(running.sums[i], weights, own_values[i]);
  }

  static INLINE void add_over_warps(float (&scores)[4][4]) {
    if (blockDim.x == kWarp) return;
    auto shares = reinterpret_cast<float4(*)[4][kWarp]>(shared_memory);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      float(&s)[4] = scores[i];
      shares[threadIdx.x / kWarp][i][lane()] = {s[0], s[1], s[2], s[3]};
      s[0] = s[1] = s[2] = s[3] = 0;
    }
    __syncthreads();
    for (int warp = 0; warp < blockDim.x / kWarp; ++warp) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float4 share = shares[warp][i][lane()];
        float(&s)[4] = scores[i];
        s[0] += share.x, s[1] += share.y, s[2] += share.z, s[3] += share.w;
      }
    }
  }

  // Takes a page's scores into the softmax, and scales the sums so far to match.
  INLINE Halves weigh(const float (&scores)[4][4], int page, int side, Accumulator& running) const {
    const int first_age = position(own(side)) - page * kPagePositions - 8 * lane_part();
    const unsigned window = op_.paging.window ? op_.paging.window : 1u << 31;
    Softmax& softmax = running.softmax[side];
    float weights[8], most = softmax.most, total = 0;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const bool is_seen = unsigned(first_age - i) < window;
      weights[i] = is_seen ? scores[i / 2][2 * side + i % 2] * op_.scale : 2 * kLowest;
      most = fmaxf(most, weights[i]);
    }
    most = max_lanes<4>(most);
#pragma unroll
    for (float& weight : weights) total += weight = expf(weight - most);

    const float factor = softmax.merge({most, sum_lanes<4>(total)}).x;
#pragma unroll
    for (auto& sums : running.sums) sums[2 * side] *= factor, sums[2 * side + 1] *= factor;
    return split(weights);
  }

  const Step& step_;
  const Attend& op_;
  const Sequence sequence_;
  const int key_head_;
  Halves queries_[kSlices][2];
};

// The grid is [tiles, key heads, sequences].
KERNEL(attend_many, kMostThreads, 1, Attend) {
  Tile tile(step, op, blockIdx.y);
  if (tile.is_empty()) return;
  tile.load_queries();
  Accumulator all = {{with_sink(step, op, tile.head(0)), with_sink(step, op, tile.head(1))}};
  for (int partition = 0; partition < kPartitions; ++partition) {
    Accumulator one;
    if (!tile.walk(partition, one)) continue;
    const float2 factors[2] = {all.softmax[0].merge(one.softmax[0]),
                               all.softmax[1].merge(one.softmax[1])};
#pragma unroll
    for (int i = 0; i < kWarpColumns / 2; ++i) {
      float& sum = all.sums[i / 4][i % 4];
      sum = Softmax::merged(sum, one.sums[i / 4][i % 4], factors[i % 4 / 2]);
    }
  }
#pragma unroll
  for (int i = 0; i < kWarpColumns / 2; ++i) {
    const int side = i % 4 / 2, column = tile.column(i / 4, i % 4), size = op.paging.head_size;
    if (!tile.has(side) || column >= size) continue;
    float* out = at(step, op.out, tile.row(side)) + tile.head(side) * size;
    out[column] = all.sums[i / 4][i % 4] / all.softmax[side].total;
  }
}

// A partition's partial result: its Softmax, and then its sums.
INLINE float* partial(const Step& step, const Attend& op, int row, int head, int partition) {
  const int index = (row * op.paging.key_heads * op.group + head) * kPartitions + partition;
  return step.partials + index * (2 + op.paging.head_size);
}

// The grid is [tiles, key heads * partitions, sequences].
KERNEL(attend_few, kMostThreads, 1, Attend) {
  Tile tile(step, op, blockIdx.y / kPartitions);
  if (tile.is_empty()) return;
  tile.load_queries();
  Accumulator one;
  tile.walk(blockIdx.y % kPartitions, one);
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    if (!tile.has(side)) continue;
    float* out = partial(step, op, tile.row(side), tile.head(side), blockIdx.y % kPartitions);
    if (tile.column(0, 0) == 0) out[0] = one.softmax[side].most, out[1] = one.softmax[side].total;
#pragma unroll
    for (int i = 0; i < kWarpColumns / 4; ++i) {
      const int column = tile.column(i / 2, i % 2);
      if (column < op.paging.head_size) out[2 + column] = one.sums[i / 2][2 * side + i % 2];
    }
  }
}

// The grid is [heads, rows], with a thread for each column.
KERNEL(merge_partitions, 512, 1, Attend) {
  const int head = blockIdx.x, row = blockIdx.y, column = threadIdx.x;
  if (column >= op.paging.head_size) return;
  Softmax all = with_sink(step, op, head), softmaxes[kPartitions];
  float sum = 0, sums[kPartitions];
#pragma unroll
  for (int partition = 0; partition < kPartitions; ++partition) {
    const float* one = partial(step, op, row, head, partition);
    softmaxes[partition] = {one[0], one[1]}, sums[partition] = one[2 + column];
  }
#pragma unroll
  for (int partition = 0; partition < kPartitions; ++partition) {
    sum = Softmax::merged(sum, sums[partition], all.merge(softmaxes[partition]));
  }
  at(step, op.out, row)[head * op.paging.head_size + column] = sum / all.total;
}
