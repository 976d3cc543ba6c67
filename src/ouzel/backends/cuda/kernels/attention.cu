// Fused attention on tensor cores: grouped, latent or sparse. The cache has KV_BYTES a value, and
// each of a block's WARPS has 64 columns of the head. RELATIVE says whether scores have a bias.
// With PATCHES, for a vision tower, every row sees all rows, whose float32 keys and values are read
// where they lie among the activations.
//
// A row sees a list of entries in each source, which is walked in chunks of 32. The lists are split
// (split-KV): chunk c belongs to partition c % kPartitions. A partition takes its chunks in order,
// and the partitions are merged in order. In prefill one block walks all of them; for a few rows
// each has a block of its own, and a second kernel merges them. The bits are the same either way,
// and a chunk that a row does not see changes none.
#include "pages.cuh"
#include "softmax.cuh"

constexpr int kPartitions = 32, kQueries = 16, kChunk = 32;
constexpr int kSlices = 2, kWarpColumns = 32 * kSlices, kThreads = WARPS * kWarp;
// With registers to spare, keys and values are loaded long before their use.
constexpr bool kLoadsEarly = KV_BYTES == 2 && WARPS <= 8;

struct Attend {
  Value queries, out;
  Value selection;  // of the last source: ascending ids, of which a row may not see the last
  int block_size;   // the entries that an id stands for. A row sees its unfinished block too.
  int source_count;
  Cache sources[2];
  int key_heads, group;  // query heads for each key head
  int pitch;             // places for a row's queries in the tiles: whole tiles, if it selects
  int size, value_size;
  int value_offset;  // bytes from a key to its value
  float scale;
  int sinks;

  // With a bias by distance, a row gives each head a sink, and weights that mix some profiles.
  Value row_sinks, profile_weights;
  int profiles, extent;

  INLINE Softmax with_sink(const Step& step, int row, int head) const {
    if (RELATIVE) return {at(step, row_sinks, row)[head], 1};
    return sinks == kNone ? Softmax{} : Softmax{step.constants[sinks + head], 1};
  }
};

struct Range {
  int first, end;
};

// 16 queries of one sequence and one key head: the heads of a row, and then those of the next.
class Tile {
 public:
  // The last tiles see the most, so they start first.
  INLINE Tile(const Step& step, const Attend& op, int key_head)
      : step_(step),
        op_(op),
        sequence_(step.sequences[blockIdx.z]),
        key_head_(key_head),
        first_((gridDim.x - 1 - blockIdx.x) * kQueries) {}

  INLINE bool is_empty() const { return first_ >= sequence_.rows * op_.pitch; }
  INLINE bool has(int query) const {
    return first_ + query < sequence_.rows * op_.pitch && (first_ + query) % op_.pitch < op_.group;
  }
  INLINE int row(int query) const { return sequence_.first_row + in_sequence(query); }
  INLINE int position(int query) const { return sequence_.position + in_sequence(query); }
  INLINE int head(int query) const {
    return key_head_ * op_.group + min((first_ + query) % op_.pitch, op_.group - 1);
  }

  // The places in a source's list that a query sees.
  INLINE Range seen(int source, int query) const {
    if (source >= op_.source_count) return {0, 0};
    if (PATCHES) return {0, sequence_.rows};
    const Cache& cache = op_.sources[source];
    const int length = position(query) + 1, count = length / cache.stride, size = op_.block_size;
    if (selects(source)) return {0, min(op_.selection.width, count / size) * size + count % size};
    if (!cache.window) return {0, count};
    return {max(0, length - cache.window), length + step_.rows[row(query)].ahead};
  }

  // The key at a place in a source's list.
  INLINE const Byte* key(int source, int place) const {
    if (PATCHES) {
      const float* keys = at(step_, op_.sources[0].spill, sequence_.first_row + place);
      return reinterpret_cast<const Byte*>(keys + key_head_ * op_.size);
    }
    if (selects(source)) {
      const int* ids = reinterpret_cast<const int*>(at(step_, op_.selection, row(0)));
      const int size = op_.block_size, index = place / size;
      const int finished = (position(0) + 1) / op_.sources[source].stride / size;
      const int block = index < min(op_.selection.width, finished) ? ids[index] : finished;
      place = block * size + place % size;
    }
    return op_.sources[source].numbered(step_, sequence_, place) +
           key_head_ * padded_head(op_.size) * KV_BYTES;
  }

 private:
  INLINE bool selects(int source) const {
    return op_.selection.width && source == op_.source_count - 1;
  }
  INLINE int in_sequence(int query) const {
    return min((first_ + query) / op_.pitch, sequence_.rows - 1);
  }

  const Step& step_;
  const Attend& op_;
  const Sequence sequence_;
  const int key_head_, first_;
};

// Goes through the chunks that a tile sees in some partitions.
class Cursor {
 public:
  INLINE Cursor(const Tile& tile, Range partitions)
      : partition(partitions.first),
        end_(partitions.end),
        first_source_{tile.seen(0, 0).first, tile.seen(0, kQueries - 1).end},
        second_source_{tile.seen(1, 0).first, tile.seen(1, kQueries - 1).end} {
    begin(), settle();
  }

  INLINE bool is_done() const { return partition == end_; }
  INLINE void advance() { chunk += kPartitions, settle(); }
  // A place in the chunk, or the nearest that has been written, as its weight of 0 masks no NaN.
  INLINE int place(int index) const {
    return min(max(chunk * kChunk + index, seen().first), seen().end - 1);
  }

  int partition, source = 0, chunk;

 private:
  INLINE Range seen() const { return source ? second_source_ : first_source_; }

  INLINE void begin() {
    const int first = seen().first / kChunk;
    chunk = first + ((partition - first) & (kPartitions - 1));
  }

  INLINE void settle() {
    while (!is_done() && chunk * kChunk >= seen().end) partition += source, source ^= 1, begin();
  }

  int end_;
  Range first_source_, second_source_;
};

// What a block's threads hand each other for a chunk.
struct Exchange {
  const Byte* keys[2][kChunk];  // of this chunk and the next
  float4 scores[WARPS][4][kWarp + 4];
  alignas(16) uint2 high[kQueries][8], low[kQueries][8];  // the weights
  float rescales[kQueries];
  float2 merges[kQueries];
  float2 results[kQueries];  // the Softmax of each
};

// The softmax of one query, which eight threads share. Each has four entries of a chunk.
class Weigher {
 public:
  static constexpr int kCount = 8 * kQueries;

  INLINE void start(const Step& step, const Attend& op, const Tile& tile, int index) {
    query_ = index / 8, part_ = index % 8;
    first_source_ = tile.seen(0, query_), second_source_ = tile.seen(1, query_);
    all_ = op.with_sink(step, tile.row(query_), tile.head(query_));
  }

  // Adds up the warps' scores, and takes them into the partition's softmax.
  INLINE void weigh(const Step& step, const Attend& op, const Tile& tile, const Cursor& at,
                    Exchange& exchange) {
    float weights[4] = {};
#pragma unroll
    for (const auto& scores : exchange.scores) {
      const float4 share = scores[query_ / 8 * 2 + part_ % 2][query_ % 8 * 4 + part_ / 2];
      weights[0] += share.x, weights[1] += share.y, weights[2] += share.z, weights[3] += share.w;
    }
    float biases[4] = {};
    if (RELATIVE) add_biases(step, op, tile, at.chunk * kChunk + 4 * part_, biases);
    const Range seen = at.source ? second_source_ : first_source_;
    float most = one_.most, total = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int place = at.chunk * kChunk + 4 * part_ + i;
      const bool is_seen = seen.first <= place && place < seen.end;
      most =
          fmaxf(most, weights[i] = is_seen ? fmaf(weights[i], op.scale, biases[i]) : 2 * kLowest);
    }
    most = max_lanes<8>(most);
#pragma unroll
    for (float& weight : weights) total += weight = expf(weight - most);
    exchange.rescales[query_] = one_.merge({most, sum_lanes<8>(total)}).x;
    const auto [a, b, c, d] = weights;
    exchange.high[query_][part_] = {to_halves(a, b), to_halves(c, d)};
    exchange.low[query_][part_] = {to_halves(beyond_half(a), beyond_half(b)),
                                   to_halves(beyond_half(c), beyond_half(d))};
  }

  INLINE void end_partition(Exchange& exchange) {
    exchange.merges[query_] = all_.merge(one_);
    one_ = {};
  }

  INLINE void finish(bool merges, Exchange& exchange) const {
    const Softmax softmax = merges ? all_ : one_;
    exchange.results[query_] = {softmax.most, softmax.total};
  }

 private:
  INLINE void add_biases(const Step& step, const Attend& op, const Tile& tile, int first,
                         float (&biases)[4]) const {
    const int count = op.profile_weights.width / op.row_sinks.width;
    const int distance = tile.position(query_) - first;
    if (distance - 3 >= op.extent) return;
    const float* weights =
        at(step, op.profile_weights, tile.row(query_)) + tile.head(query_) * count;
    for (int profile = 0; profile < count; ++profile) {
      const float* values = step.constants + op.profiles + profile * op.extent;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float value = distance - i < op.extent ? values[max(distance - i, 0)] : 0;
        biases[i] = fmaf(weights[profile], value, biases[i]);
      }
    }
  }

  int query_, part_;
  Range first_source_, second_source_;
  Softmax one_, all_;
};

// A lane's results: [j][2 * side + i] is for its upper or lower query, in the column 8 * i + j of
// its sixteen.
using Sums = float[8][4];

INLINE int first_column() { return threadIdx.x / kWarp * kWarpColumns; }

// A column of eight positions' values, from eight columns of each.
INLINE uint4 transpose(const uint4 (&rows)[8], int column) {
  const auto pair = [&](int row) {
    const auto word = [&](uint4 x) {
      return column < 2 ? x.x : column < 4 ? x.y : column < 6 ? x.z : x.w;
    };
    return __byte_perm(word(rows[row]), word(rows[row + 1]), column % 2 ? 0x7632 : 0x5410);
  };
  return {pair(0), pair(2), pair(4), pair(6)};
}

// Walks some partitions. Unless it merges them, there is only one. The softmaxes end in `exchange`.
template <bool kMerges>
INLINE void walk(const Step& step, const Attend& op, const Tile& tile, Range partitions,
                 Exchange& exchange, Sums& results) {
  constexpr int kWeighers = (Weigher::kCount + kThreads - 1) / kThreads;
  Weigher weighers[kWeighers];
  const auto for_each_weigher = [&](auto work) {
#pragma unroll
    for (int i = 0; i < kWeighers; ++i) {
      const int index = i * kThreads + threadIdx.x;
      if (index < Weigher::kCount) work(weighers[i], index);
    }
  };
  if (RELATIVE) await_inputs();
  for_each_weigher([&](Weigher& weigher, int index) { weigher.start(step, op, tile, index); });

  // The keys are dealt so that a lane gets the scores of eight neighbouring entries.
  Halves queries[kSlices][2], keys[4][kSlices];
  const auto load_keys = [&](int buffer) {
#pragma unroll
    for (int i = 0; i < 4 * kSlices; ++i) {
      const Byte* key = exchange.keys[buffer][lane_row() / 2 * 8 + i % 4 * 2 + lane_row() % 2];
      const int column = first_column() + i / 4 * 32 + 8 * lane_part();
      Halves& own = keys[i % 4][i / 4] = load_cached<KV_BYTES>(key, column, op.size);
      // Such a head is whole fours of values, and what follows it may be NaN.
      if (PATCHES && column + 4 == op.size) own.high.z = own.high.w = own.low.z = own.low.w = 0;
    }
  };
  uint4 high[8], low[8];
  const auto load_values = [&](int buffer) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const Byte* value = exchange.keys[buffer][8 * lane_part() + i] + op.value_offset;
      const int column = first_column() + 8 * lane_row();
      const Halves some = load_cached<KV_BYTES>(value, column, op.value_size);
      high[i] = some.high, low[i] = some.low;
    }
  };
  const auto find_key = [&](const Cursor& at) {
    return threadIdx.x < kChunk && !at.is_done() ? tile.key(at.source, at.place(lane())) : nullptr;
  };

  Cursor at(tile, partitions);
  if (op.selection.width) await_inputs();
  if (const Byte* key = find_key(at)) exchange.keys[0][lane()] = key;
  await_inputs();
#pragma unroll
  for (int i = 0; i < 2 * kSlices; ++i) {
    const int query = lane_row() + i % 2 * 8,
              column = first_column() + i / 2 * 32 + 8 * lane_part();
    const float* own = ::at(step, op.queries, tile.row(query)) + tile.head(query) * op.size;
    queries[i / 2][i % 2] = load_query(own, column, op.size);
  }
  __syncthreads();
  if (kLoadsEarly && !at.is_done()) load_keys(0);

  Sums own = {};
  Sums& sums = kMerges ? own : results;
  for (int buffer = 0; !at.is_done(); buffer ^= 1) {
    Cursor next = at;
    next.advance();
    const Byte* next_key = find_key(next);
    kLoadsEarly ? load_values(buffer) : load_keys(buffer);

    float scores[4][4] = {};
#pragma unroll
    for (int i = 0; i < 4 * kSlices; ++i) {
      multiply_cached<KV_BYTES>(scores[i % 4], queries[i / 4], keys[i % 4][i / 4]);
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float *first = scores[i % 2 * 2] + i / 2 * 2,
                  *second = scores[i % 2 * 2 + 1] + i / 2 * 2;
      exchange.scores[threadIdx.x / kWarp][i][lane()] = {first[0], first[1], second[0], second[1]};
    }
    if (!kLoadsEarly) load_values(buffer);
    if (next_key) exchange.keys[buffer ^ 1][lane()] = next_key;
    __syncthreads();

    if (kLoadsEarly && !next.is_done()) load_keys(buffer ^ 1);
    const bool ends_partition = kMerges && next.partition != at.partition;
    for_each_weigher([&](Weigher& weigher, int) {
      weigher.weigh(step, op, tile, at, exchange);
      if (ends_partition) weigher.end_partition(exchange);
    });
    __syncthreads();

    at = next;
    if (first_column() >= op.value_size) continue;
    const auto weights_of = [&](int query) {
      return Halves{reinterpret_cast<const uint4*>(exchange.high[query])[lane_part()],
                    reinterpret_cast<const uint4*>(exchange.low[query])[lane_part()]};
    };
    const Halves weights[2] = {weights_of(lane_row()), weights_of(lane_row() + 8)};
    const float rescales[2] = {exchange.rescales[lane_row()], exchange.rescales[lane_row() + 8]};
#pragma unroll
    for (int j = 0; j < 8; ++j) {
#pragma unroll
      for (int i = 0; i < 4; ++i) sums[j][i] *= rescales[i / 2];
      multiply_cached<KV_BYTES>(sums[j], weights, {transpose(high, j), transpose(low, j)});
    }
    if (!ends_partition) continue;
    const float2 merges[2] = {exchange.merges[lane_row()], exchange.merges[lane_row() + 8]};
#pragma unroll
    for (int i = 0; i < 32; ++i) {
      float &result = results[i / 4][i % 4], &sum = sums[i / 4][i % 4];
      result = Softmax::merged(result, sum, merges[i % 4 / 2]), sum = 0;
    }
  }
  for_each_weigher([&](Weigher& weigher, int) { weigher.finish(kMerges, exchange); });
  __syncthreads();
}

// Stores the results of a lane's upper or lower query, over `total`.
INLINE void store(const Attend& op, const Sums& sums, int side, float total, float* out) {
  const int first = first_column() + 16 * lane_part();
#pragma unroll
  for (int i = 0; i < 16; i += 4) {
    float four[4];
#pragma unroll
    for (int j = 0; j < 4; ++j) four[j] = sums[i % 8 + j][2 * side + i / 8] / total;
    if (op.value_size % 4 == 0 && first + i < op.value_size) {
      *reinterpret_cast<float4*>(out + first + i) = {four[0], four[1], four[2], four[3]};
      continue;
    }
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      if (first + i + j < op.value_size) out[first + i + j] = four[j];
    }
  }
}

// The grid is [tiles, key heads, sequences].
KERNEL(attend_many, kThreads, 1, Attend) {
  __shared__ Exchange exchange;
  const Tile tile(step, op, blockIdx.y);
  if (tile.is_empty()) return;
  Sums sums = {};
  walk<true>(step, op, tile, {0, kPartitions}, exchange, sums);
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    const int query = lane_row() + 8 * side;
    if (!tile.has(query)) continue;
    float* out = at(step, op.out, tile.row(query)) + tile.head(query) * op.value_size;
    store(op, sums, side, exchange.results[query].y, out);
  }
}

// A partition's partial result: its Softmax in the first of four floats, and then its sums.
INLINE float* partial(const Step& step, const Attend& op, int row, int head, int partition) {
  const int index = (row * op.key_heads * op.group + head) * kPartitions + partition;
  return step.partials + index * (4 + op.value_size);
}

// The grid is [tiles, key heads * partitions, sequences].
KERNEL(attend_few, kThreads, 1, Attend) {
  __shared__ Exchange exchange;
  const int partition = blockIdx.y % kPartitions;
  const Tile tile(step, op, blockIdx.y / kPartitions);
  if (tile.is_empty()) return;
  Sums sums = {};
  walk<false>(step, op, tile, {partition, partition + 1}, exchange, sums);
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    const int query = lane_row() + 8 * side;
    if (!tile.has(query)) continue;
    float* out = partial(step, op, tile.row(query), tile.head(query), partition);
    const float2 softmax = exchange.results[query];
    if (first_column() + lane_part() == 0) out[0] = softmax.x, out[1] = softmax.y;
    store(op, sums, side, 1, out + 4);
  }
}

// The grid is [heads, rows, columns / threads]. Each lane finds the factors of one partition.
KERNEL(merge_partitions, 4 * kWarp, 1, Attend) {
  const int head = blockIdx.x, row = blockIdx.y, column = blockIdx.z * blockDim.x + threadIdx.x;
  await_inputs();
  Softmax all = op.with_sink(step, row, head);
  const float* own = partial(step, op, row, head, lane());
  const Softmax one = {own[0], own[1]};
  float sums[kPartitions];
#pragma unroll
  for (int i = 0; i < kPartitions; ++i) {
    sums[i] = partial(step, op, row, head, i)[4 + min(column, op.value_size - 1)];
  }

  float before = all.most, most = one.most;  // the largest score of the earlier partitions
#pragma unroll
  for (int i = 1; i < kWarp; i *= 2) {
    const float other = __shfl_xor_sync(kAllLanes, most, i);
    if (lane() & i) before = fmaxf(before, other);
    most = fmaxf(most, other);
  }
  const float2 own_factors = Softmax{before, 0}.merge(one);
  float sum = 0;
#pragma unroll
  for (int i = 0; i < kPartitions; ++i) {
    const auto from = [&](float x) { return __shfl_sync(kAllLanes, x, i); };
    const float2 factors = {from(own_factors.x), from(own_factors.y)};
    all.total = Softmax::merged(all.total, from(one.total), factors);
    sum = Softmax::merged(sum, sums[i], factors);
  }
  if (column < op.value_size)
    at(step, op.out, row)[head * op.value_size + column] = sum / all.total;
}
