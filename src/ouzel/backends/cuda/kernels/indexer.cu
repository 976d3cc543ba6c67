// The lightning indexer, over keys of KV_BYTES a value. A block finds the best keys of one row.
//
// Its scratch cannot grow with the context, so it scores a batch of keys at a time, and then keeps
// the best of those and of the earlier best. They stay in ascending order. A few rows would leave
// the GPU idle, so many blocks score their keys beforehand, as far as attention's scratch has room.
#include "pages.cuh"

constexpr int kThreads = 512, kWarps = kThreads / kWarp, kBatch = 8192;

struct Indexer {
  Value queries, weights, out;  // without a width, all weights are 1
  Value halves, ranks;          // scratch: the split queries, and a Rank for each candidate
  Cache keys;
  int heads, size;
  int block_size;  // over 1, it ranks blocks of keys by their best one, all but the newest
  Value
      candidates;  // if it has a width, the ids of the only blocks that are seen, beside the newest
  int candidate_size;
  int scored;  // how many of a row's items are scored beforehand: 0, or whole batches
};

// What a row chooses among: keys, or blocks of them.
class Items {
 public:
  INLINE Items(const Step& step, const Indexer& op, int seen)
      : op_(op),
        blocks_(reinterpret_cast<const int*>(at(step, op.candidates, blockIdx.x))),
        newest_(max(seen - 1, 0) / max(op.block_size, op.candidate_size)),
        listed_(min(op.candidates.width, newest_)) {
    count = op.block_size > 1 ? newest_ : seen;
    if (op.candidates.width) count -= (newest_ - listed_) * op.candidate_size;
  }

  INLINE int id(int index) const {
    if (!op_.candidates.width) return index;
    const int size = op_.candidate_size, block = index / size;
    return (block < listed_ ? blocks_[block] : newest_) * size + index % size;
  }

  int count;

 private:
  const Indexer& op_;
  const int* blocks_;
  const int newest_, listed_;
};

struct Scan {
  int before, total;  // the sums over the earlier threads, and over all
};

INLINE Scan scan_warp(int x) {
  Scan scan = {0, x};
#pragma unroll
  for (int i = 1; i < kWarp; i *= 2) {
    const int other = __shfl_xor_sync(kAllLanes, scan.total, i);
    scan.before += lane() & i ? other : 0, scan.total += other;
  }
  return scan;
}

INLINE Scan scan_block(int x) {
  __shared__ int totals[kWarps];
  const Scan own = scan_warp(x);
  __syncthreads();
  totals[threadIdx.x / kWarp] = own.total;
  __syncthreads();
  const Scan warps = scan_warp(lane() < kWarps ? totals[lane()] : 0);
  return {own.before + __shfl_sync(kAllLanes, warps.before, threadIdx.x / kWarp), warps.total};
}

// The last rank that is kept, and how many of the candidates that have it are.
struct Cutoff {
  Rank rank;
  int ties;
};

// A radix selection, a byte at a time from the highest.
INLINE Cutoff find_cutoff(const Rank* ranks, int count, int kept) {
  __shared__ int tallies[256];
  __shared__ Cutoff found;
  Cutoff cutoff = {0, kept};
  for (int shift = 24; shift >= 0; shift -= 8) {
    if (threadIdx.x < 256) tallies[threadIdx.x] = 0;
    __syncthreads();
#pragma unroll 4
    for (int i = threadIdx.x; i < count; i += kThreads) {
      const Rank rest = (ranks[i] ^ cutoff.rank) >> shift;
      if (rest < 256) atomicAdd(tallies + rest, 1);
    }
    __syncthreads();
    const int digit = 255 - int(threadIdx.x), tally = digit >= 0 ? tallies[digit] : 0;
    const int above = scan_block(tally).before;
    if (above < cutoff.ties && cutoff.ties <= above + tally) {
      found = {cutoff.rank | unsigned(digit) << shift, cutoff.ties - above};
    }
    __syncthreads();
    cutoff = found;
  }
  return cutoff;
}

// Moves the best candidates to the front. The first `known` have ids, and the others are numbered
// from `first_id`. Ties go to the lower id.
INLINE void keep_best(Rank* ranks, int* ids, int count, int kept, int known, int first_id) {
  const Cutoff cutoff = find_cutoff(ranks, count, min(kept, count));
  int better = 0, tied = 0;
  for (int i = threadIdx.x; i - int(threadIdx.x) < count; i += kThreads) {
    const Rank rank = i < count ? ranks[i] : 0;
    const int id = i < known ? ids[i] : first_id + i - known;
    const bool is_better = rank > cutoff.rank, is_tied = i < count && rank == cutoff.rank;
    const Scan scan = scan_block(is_better | is_tied << 16);
    const int ties = tied + (scan.before >> 16);
    if (is_better || (is_tied && ties < cutoff.ties)) {
      const int place = better + (scan.before & 0xffff) + min(ties, cutoff.ties);
      ranks[place] = rank, ids[place] = id;
    }
    better += scan.total & 0xffff, tied += scan.total >> 16;
  }
  __syncthreads();
}

// A warp scores one key of each of 32 items from `first`, with 16 heads at a time. Items past `end`
// repeat the last.
INLINE void score(const Step& step, const Indexer& op, const Sequence& sequence, const Items& items,
                  int first, int end, int in_block, Rank* ranks) {
  const auto* halves =
      reinterpret_cast<const Halves(*)[2]>(at(step, op.halves, blockIdx.x)) + lane();
  const Byte* keys[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int id = items.id(min(first + 8 * i + lane_row(), end - 1));
    keys[i] = op.keys.numbered(step, sequence, id * op.block_size + in_block);
  }
  float scores[4][2] = {};
  for (int head = lane_row(); head - lane_row() < op.heads; head += 16) {
    float dots[4][4] = {};
#pragma unroll 2
    for (int column = 8 * lane_part(); column < padded_head(op.size); column += 32) {
      const Halves queries[2] = {(*halves)[0], (*halves)[1]};
      halves += kWarp;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        multiply_cached<KV_BYTES>(dots[i], queries,
                                  load_cached<KV_BYTES>(keys[i], column, op.size));
      }
    }
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const int own = head + 8 * side;
      if (own >= op.heads) continue;
      const float weight = op.weights.width ? at(step, op.weights, blockIdx.x)[own] : 1;
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        float& sum = scores[i / 2][i % 2];
        sum = fmaf(weight, fmaxf(dots[i / 2][2 * side + i % 2], 0), sum);
      }
    }
  }
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    float sum = scores[i / 2][i % 2];
#pragma unroll
    for (int apart = 4; apart < kWarp; apart *= 2) sum += __shfl_xor_sync(kAllLanes, sum, apart);
    const int index = i / 2 * 8 + 2 * lane_part() + i % 2;
    if (lane_row() == 0 && first + index < end)
      ranks[index] = max(rank_of(sum), in_block ? ranks[index] : 0u);
  }
}

// Writes the queries in the order of their use: [16s of heads][32s of columns][lane][side]
INLINE void split_queries(const Step& step, const Indexer& op) {
  Halves* halves = reinterpret_cast<Halves*>(at(step, op.halves, blockIdx.x));
  const int slices = padded_head(op.size) / 32;
  for (int i = threadIdx.x; i < (op.heads + 15) / 16 * slices * 64; i += blockDim.x) {
    const int head = min(i / 64 / slices * 16 + i % 2 * 8 + i % 64 / 8, op.heads - 1);
    const float* query = at(step, op.queries, blockIdx.x) + head * op.size;
    halves[i] = load_query(query, i / 64 % slices * 32 + i % 8 / 2 * 8, op.size);
  }
  __syncthreads();
}

INLINE Rank* early_ranks(const Step& step, const Indexer& op) {
  return reinterpret_cast<Rank*>(step.partials) + blockIdx.x * op.scored;
}

// The grid is [rows, shares of the items]. A row's blocks all write the same split queries.
KERNEL(score_keys, kThreads, 1, Indexer) {
  const Row row = step.rows[blockIdx.x];
  const Sequence sequence = step.sequences[row.span];
  const Items items(step, op, (row.position + 1) / op.keys.stride);
  const int first = blockIdx.y * blockDim.x, end = min(items.count, op.scored);
  await_inputs();
  if (items.count <= op.out.width || first >= end) return;
  split_queries(step, op);
  for (int i = first + threadIdx.x / kWarp * kWarp; i < end; i += gridDim.y * blockDim.x) {
    for (int key = 0; key < op.block_size; ++key) {
      score(step, op, sequence, items, i, end, key, early_ranks(step, op) + i);
    }
  }
}

// The grid is [rows].
KERNEL(select_keys, kThreads, 1, Indexer) {
  const Row row = step.rows[blockIdx.x];
  const Sequence sequence = step.sequences[row.span];
  const Items items(step, op, (row.position + 1) / op.keys.stride);
  const int seen = items.count, kept = op.out.width;
  int* ids = reinterpret_cast<int*>(at(step, op.out, blockIdx.x));
  await_inputs();
  if (seen <= kept) {
    for (int i = threadIdx.x; i < kept; i += kThreads) ids[i] = i;
    return;
  }

  if (op.scored == 0) split_queries(step, op);
  Rank* ranks = reinterpret_cast<Rank*>(at(step, op.ranks, blockIdx.x));
  for (int first = 0; first < seen; first += kBatch) {
    const int count = min(kBatch, seen - first), known = min(first, kept);
    const int ready = first < op.scored ? count : 0;
#pragma unroll 4
    for (int i = threadIdx.x; i < ready; i += kThreads) {
      ranks[known + i] = early_ranks(step, op)[first + i];
    }
    for (int i = ready + threadIdx.x / kWarp * kWarp; i < count; i += kThreads) {
      for (int key = 0; key < op.block_size; ++key) {
        score(step, op, sequence, items, first + i, first + count, key, ranks + known + i);
      }
    }
    __syncthreads();
    keep_best(ranks, ids, known + count, kept, known, first);
  }
  for (int i = threadIdx.x; i < kept; i += kThreads) ids[i] = items.id(ids[i]);
}
