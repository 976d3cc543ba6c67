// Attention, with the arithmetic of native/kernels/attention.h and latent.h.
//
// The threads take a tile of 128 positions at a time: they find its scores, turn those into
// weights, and add the weighted values to the sums. The softmax may move its reference before each
// segment of 16 positions. Every dot product is one chain of fused operations, as on the CPU.

static const uint kTile = 128, kSegments = 8, kPage = 32;
static const uint kRowVectors = kTile / 4 + 1;  // with a spare one, to spread rows over the banks
static const float kNoScore = -1e30, kMasked = -3e38;

// 32 dimensions of keys, [dimension][position], and later the weights, [query][position].
groupshared float4 tile[32 * kRowVectors];
// 32 dimensions of queries, [query][dimension], and later a page's values, [position][64].
groupshared float4 operands[kPage * 16];
groupshared float largest_scores[kTaskQueries * kSegments];
groupshared float shrinks[kTaskQueries * kSegments];

// Positions from the task's end on read as zeros.
interface ICache {
  static const bool kIsLatent;
  // Four dimensions, each for four positions.
  static void read_keys(AttentionTask task, uint position, uint dimension, out float4 keys[4]);
  // Four dimensions of one position.
  static float4 read_values(AttentionTask task, uint position, uint dimension);
  static bool sees(AttentionTask task, uint query, uint position);
}

struct PagedCache : ICache {
  static const bool kIsLatent = false;

  // Four neighbours in the page of a position, of which only the first `count` are kept.
  static float4 read(AttentionTask task, uint position, uint index, int count) {
    if (count <= 0) return 0;
    const uint at = (position - task.first) / kPage * 2 * kPage * task.key_size + index;
    const uint4 kept = uint4(int4(0, 1, 2, 3) - count >> 31);
    if (task.has_halves == 0) return safe_floats(load_words(task.cache + 4 * at) & kept);
    const uint2 pairs = loadAligned<8>((uint2*)(task.cache + 2 * at));
    const uint4 bits = uint4(pairs.x, pairs.x >> 16, pairs.y, pairs.y >> 16) & kept;
    return float4(safe_half(bits.x), safe_half(bits.y), safe_half(bits.z), safe_half(bits.w));
  }

  static void read_keys(AttentionTask task, uint position, uint dimension, out float4 keys[4]) {
    [ForceUnroll] for (uint i = 0; i < 4; ++i) {
      const uint index = (dimension + i) * kPage + position % kPage;
      keys[i] = read(task, position, index, int(task.end - position));
    }
  }

  static float4 read_values(AttentionTask task, uint position, uint dimension) {
    const uint strip = task.key_size + dimension / 32 * 32 + position % kPage;
    return read(task, position, 32 * strip + dimension % 32, position < task.end ? 4 : 0);
  }

  static bool sees(AttentionTask task, uint query, uint position) {
    const uint own = task.position + (task.skipped + query) / task.group;
    return position < task.end && position <= own && own - position < task.window;
  }
};

struct LatentCache : ICache {
  static const bool kIsLatent = true;

  static void read_keys(AttentionTask task, uint position, uint dimension, out float4 keys[4]) {
    float4 entries[4];
    [ForceUnroll] for (uint i = 0; i < 4; ++i) {
      entries[i] = read_values(task, position + i, dimension);
    }
    [ForceUnroll] for (uint i = 0; i < 4; ++i) {
      keys[i] = float4(entries[0][i], entries[1][i], entries[2][i], entries[3][i]);
    }
  }

  static float4 read_values(AttentionTask task, uint position, uint dimension) {
    if (position >= task.end) return 0;
    const uint entry = ((uint*)task.indices)[position];
    return safe_floats(load_words(task.cache + 4 * (entry * task.key_size + dimension)));
  }

  static bool sees(AttentionTask task, uint query, uint position) { return position < task.end; }
};

// softmax_exp in native/kernels/simd.h. Constants are bits, so that no compiler rounds them.
float softmax_exp(float x) {
  if (x < -32) return 0;
  const uint rounder = 0x4b400000;
  const uint rounded = asuint(fma(x, asfloat(0x3fb8aa3b), asfloat(rounder)));
  const float twos = float(int(rounded - rounder));
  const float rest = fma(twos, asfloat(0xb5bfbe8e), fma(twos, asfloat(0xbf317200), x));
  const uint taylor[6] = {0x3c088889, 0x3d2aaaab, 0x3e2aaaab, 0x3f000000, 0x3f800000, 0x3f800000};
  float series = asfloat(0x3ab60b61);
  [ForceUnroll] for (uint i = 0; i < 6; ++i) series = fma(series, rest, asfloat(taylor[i]));
  return series * asfloat(rounded + 127 << 23);
}

// Leaves the scores in `tile`. A thread has four queries and four positions.
void score_tile<Cache : ICache>(AttentionTask task, uint thread, uint start) {
  const uint column = thread % 32, row = thread / 32 * 4, position = start + 4 * column;
  const uint loaded_query = min(thread / 8, task.count - 1);
  float4 sums[4] = {};
  for (uint first = 0; first < task.key_size; first += 32) {
    float4 keys[4];
    Cache.read_keys(task, position, first + row, keys);
    const uint at = loaded_query * task.key_size + first + thread % 8 * 4;
    const float4 loaded = safe_floats(load_words(task.queries + 4 * at));
    GroupMemoryBarrierWithGroupSync();
    [ForceUnroll] for (uint i = 0; i < 4; ++i) tile[(row + i) * kRowVectors + column] = keys[i];
    operands[thread] = loaded;
    GroupMemoryBarrierWithGroupSync();
    for (uint four = 0; four < 8; ++four) {
      float4 queries[4];
      [ForceUnroll] for (uint q = 0; q < 4; ++q) queries[q] = operands[(row + q) * 8 + four];
      [ForceUnroll] for (uint d = 0; d < 4; ++d) {
        const float4 key = tile[(4 * four + d) * kRowVectors + column];
        [ForceUnroll] for (uint q = 0; q < 4; ++q) {
          sums[q] = fma(float4(queries[q][d]), key, sums[q]);
        }
      }
    }
  }
  GroupMemoryBarrierWithGroupSync();
  const float scale = safe_float(asuint(task.scale));
  [ForceUnroll] for (uint q = 0; q < 4; ++q) {
    float4 scores;
    [ForceUnroll] for (uint i = 0; i < 4; ++i) {
      require_within(asuint(sums[q][i]), -64, 64);  // so that differences of scores are normal
      scores[i] = Cache.sees(task, row + q, position + i) ? sums[q][i] * scale : kMasked;
    }
    tile[(row + q) * kRowVectors + column] = scores;
  }
  GroupMemoryBarrierWithGroupSync();
}

// Turns the scores into weights, and sets the shrinks. A thread has one segment of one query.
void soften_tile<Cache : ICache>(uint thread, inout float reference) {
  const uint own = thread % kSegments, at = thread / kSegments * kRowVectors + 4 * own;
  const float4 most = max(max(tile[at], tile[at + 1]), max(tile[at + 2], tile[at + 3]));
  largest_scores[thread] = max(max(most.x, most.y), max(most.z, most.w));
  GroupMemoryBarrierWithGroupSync();

  const uint span = Cache.kIsLatent ? 1 : 2;  // the segments that share a reference
  const float headroom = Cache.kIsLatent ? 0 : 8;
  float before = 0, after = 0;
  for (uint segment = 0; segment < kSegments; segment += span) {
    const uint first = thread - own + segment;
    const float largest = max(largest_scores[first], largest_scores[first + span - 1]);
    const float moved = largest - reference > headroom ? largest : reference;
    if (segment <= own) {
      before = segment == own ? reference : moved;
      after = moved;
    }
    reference = moved;
  }
  shrinks[thread] = softmax_exp(before - after);
  for (uint i = at; i < at + 4; ++i) {
    const float4 x = tile[i] - after;
    tile[i] = float4(softmax_exp(x.x), softmax_exp(x.y), softmax_exp(x.z), softmax_exp(x.w));
  }
  GroupMemoryBarrierWithGroupSync();
}

// A thread has two of a query's 16 totals. In latent attention, each has the query's only one.
void add_weights<Cache : ICache>(uint thread, inout float2 totals) {
  const uint query = thread / kSegments, own = thread % kSegments;
  for (uint segment = 0; segment < kSegments; ++segment) {
    const uint at = query * kRowVectors + 4 * segment;
    const float shrink = shrinks[query * kSegments + segment];
    totals = float2(safe_shrink(totals.x, shrink), safe_shrink(totals.y, shrink));
    if (Cache.kIsLatent) {
      [ForceUnroll] for (uint i = 0; i < 16; ++i) totals.x += tile[at + i / 4][i % 4];
    } else {
      const float4 weights = tile[at + own / 2];
      totals += own % 2 == 0 ? weights.xy : weights.zw;
    }
  }
}

// Adds a segment's values, which start at `first` in `operands`, to the sums of two queries.
void add_segment(uint query, uint segment, uint first, inout float4 sums[2]) {
  [ForceUnroll] for (uint q = 0; q < 2; ++q) {
    const float shrink = shrinks[(query + q) * kSegments + segment];
    if (shrink == 1) continue;
    [ForceUnroll] for (uint i = 0; i < 4; ++i) sums[q][i] = safe_shrink(sums[q][i], shrink);
  }
  [ForceUnroll] for (uint four = 0; four < 4; ++four) {
    const uint at = query * kRowVectors + 4 * segment + four;
    const float4 weights[2] = {tile[at], tile[at + kRowVectors]};
    [ForceUnroll] for (uint i = 0; i < 4; ++i) {
      const float4 values = operands[first + (4 * four + i) * 16];
      [ForceUnroll] for (uint q = 0; q < 2; ++q) {
        sums[q] = fma(float4(weights[q][i]), values, sums[q]);
      }
    }
  }
}

// A thread has two queries, and four of each 64 dimensions.
void add_values<Cache : ICache>(AttentionTask task, uint thread, uint start) {
  const uint query = thread / 16 * 2, column = thread % 16;
  const uint pages = (min(kTile, task.end - start) + kPage - 1) / kPage;
  const bool is_fresh = task.is_fresh != 0 && start == task.first;
  float4* target = (float4*)(start + kTile < task.end ? task.sums : task.out);

  for (uint first = 0; first < task.value_size; first += 64) {
    const uint dimension = first + 4 * column, at = (query * task.value_size + dimension) / 4;
    const bool is_inside = dimension < task.value_size;
    float4 sums[2] = {};
    [ForceUnroll] for (uint q = 0; q < 2; ++q) {
      if (is_fresh || !is_inside || query + q >= task.count) continue;
      sums[q] = loadAligned<16>((float4*)task.sums + at + q * task.value_size / 4);
    }
    for (uint page = 0; page < pages; ++page) {
      float4 values[2] = {};
      [ForceUnroll] for (uint i = 0; i < 2; ++i) {
        const uint position = start + page * kPage + 16 * i + thread / 16;
        if (is_inside) values[i] = Cache.read_values(task, position, dimension);
      }
      GroupMemoryBarrierWithGroupSync();
      [ForceUnroll] for (uint i = 0; i < 2; ++i) operands[i * kGroupThreads + thread] = values[i];
      GroupMemoryBarrierWithGroupSync();
      for (uint i = 0; i < 2; ++i) add_segment(query, 2 * page + i, 256 * i + column, sums);
    }
    [ForceUnroll] for (uint q = 0; q < 2; ++q) {
      if (!is_inside || query + q >= task.count) continue;
      storeAligned<16>(target + at + q * task.value_size / 4, sums[q]);
    }
  }
}

void run_attention<Cache : ICache>(AttentionTask task, uint thread) {
  const uint query = thread / kSegments, own = thread % kSegments;
  Softmax* softmax = (Softmax*)task.softmaxes + min(query, task.count - 1);
  float reference = kNoScore;
  float2 totals = 0;
  if (task.is_fresh == 0) {
    reference = softmax->reference;
    totals = float2(softmax->totals[2 * own], softmax->totals[2 * own + 1]);
  }
  for (uint start = task.first; start < task.end; start += kTile) {
    score_tile<Cache>(task, thread, start);
    soften_tile<Cache>(thread, reference);
    add_weights<Cache>(thread, totals);
    add_values<Cache>(task, thread, start);
  }
  if (query >= task.count) return;
  softmax->totals[2 * own] = totals.x;
  softmax->totals[2 * own + 1] = totals.y;
  if (own == 0) softmax->reference = reference;
}
