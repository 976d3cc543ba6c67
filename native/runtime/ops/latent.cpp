// Latent attention, its KV cache, and the indexer that selects from it. Rows run one by one, since
// each sees its own set of entries, and threads divide a row's heads and entries.
#include "runtime/ops/latent.h"

#include <cmath>
#include <numeric>

#include "kernels/elementary.h"
#include "offload/ops.h"

namespace ouzel {
namespace {

constexpr size_t kShortestPartition = 256;
constexpr size_t kScoredAtOnce = 8192, kScoredInTurn = 256;

const KvType& kv_type_of(const CacheLatent& op, const Step& step) {
  return op.float32_kv ? step.kernels.float32_kv : step.kernels.float16_kv;
}

// The address of a position's entry. It is null if its page has left the sliding window, or will
// within the step.
uint8_t* find_entry(const CacheLatent& op, const Step& step, size_t row, size_t position) {
  const Step::Sequence& sequence = step.sequences[step.rows[row].span];
  uint8_t* page = (op.window ? sequence.window_pages : sequence.pages)[position / kPagePositions];
  const size_t bytes = round_up(op.out.width, kEntryUnit) * kv_type_of(op, step).value_bytes;
  return page ? page + op.page_offset + position % kPagePositions / op.stride * bytes : nullptr;
}

// Calls body(entries, index of the first) for blocks of the entries from `first` to `end`, which
// are numbered through all the sources.
void for_each_block(const std::vector<Visible>& visible, size_t size, size_t first, size_t end,
                    const auto& body) {
  alignas(64) float block[kBlockEntries * kMaxHeadSize];
  const size_t stride = round_up(size, kEntryUnit);
  for (; first < end; first += kBlockEntries) {
    const size_t count = std::min(kBlockEntries, end - first);
    for (size_t i = 0; i < count; ++i) {
      size_t index = first + i, source = 0;
      while (index >= visible[source].count()) index -= visible[source++].count();
      visible[source].read(index, block + i * stride);
    }
    body(Entries{block, count, size, stride}, first);
  }
}

// A row's queries as the kernels take them: [group][size][kGroupHeads].
struct Queries {
  Queries(Scratch& scratch, Value queries, size_t size)
      : value(queries),
        size(size),
        heads(queries.width / size),
        groups(ceil_div(heads, kGroupHeads)),
        data(scratch.take<float>(groups * size * kGroupHeads)) {}

  float* of(size_t group) const { return data + group * size * kGroupHeads; }
  size_t heads_of(size_t group) const { return std::min(kGroupHeads, heads - group * kGroupHeads); }

  void fill(const Step& step, size_t row) const {
    step.for_each(groups, [&](size_t group) {
      const float* from = step.at(value, row) + group * kGroupHeads * size;
      float* to = of(group);
      for (size_t d = 0, count = heads_of(group); d < size; ++d) {
        for (size_t h = 0; h < kGroupHeads; ++h) *to++ = h < count ? from[h * size + d] : 0;
      }
    });
  }

  Value value;
  size_t size, heads, groups;
  float* data;
};

struct Scored {
  float score;
  int32_t id;

  static bool is_better(Scored a, Scored b) {
    return a.score > b.score || (a.score == b.score && a.id < b.id);
  }
};

// The scratch buffers of IndexerTopK.
struct IndexerBuffers {
  IndexerBuffers(Scratch& scratch, const IndexerTopK& op)
      : queries(scratch, op.queries, op.keys.out.width),
        weights(scratch.take<float>(queries.groups * kGroupHeads)),
        best(scratch.take<Scored>(op.out.width + kScoredAtOnce)),
        block_size(op.block_size) {}

  // Scores the blocks of keys from `first` to `end`, each as its best key. A NaN never wins.
  void score(const Step& step, const std::vector<Visible>& visible, size_t first, size_t end,
             Scored* out) const {
    for (size_t i = first; i < end; ++i) out[i - first] = {-INFINITY, int32_t(i)};
    size_t in_block = 0;
    const auto score_entries = [&](const Entries& entries, size_t) {
      float index_scores[kBlockEntries] = {};
      for (size_t group = 0; group < queries.groups; ++group) {
        step.kernels.indexer_scores(queries.of(group), weights + group * kGroupHeads, entries,
                                    index_scores);
      }
      for (size_t i = 0; i < entries.count; ++i) {
        out->score = std::max(out->score, index_scores[i]);
        if (++in_block == block_size) in_block = 0, ++out;
      }
    };
    for_each_block(visible, queries.size, first * block_size, end * block_size, score_entries);
  }

  Queries queries;
  float* weights;
  Scored* best;
  size_t block_size;
};

// How many of so many entries are in the newest block, whether it is whole or not.
size_t in_newest_block(size_t count, size_t block_size) {
  return count ? (count - 1) % block_size + 1 : 0;
}

// The scratch buffers of AttendLatent: a partial result for each group of heads and partition.
struct AttentionBuffers {
  AttentionBuffers(Scratch& scratch, const AttendLatent& op)
      : queries(scratch, op.queries, op.sources[0].out.width),
        width(round_up(op.out.width / queries.heads, kEntryUnit)),
        partials(scratch.take<Partial>(queries.groups * kMostPartitions)),
        sums(scratch.take<float>(queries.groups * kMostPartitions * kGroupHeads * width)) {}

  Partial& start(size_t group, size_t partition) const {
    const size_t index = group * kMostPartitions + partition;
    Partial& partial =
        partials[index] = {queries.heads_of(group), width, sums + index * kGroupHeads * width};
    std::fill_n(partial.largest, kGroupHeads, kNoScore);
    std::fill_n(partial.sums, kGroupHeads * width, 0.f);
    return partial;
  }

  HeadPartial part(size_t head, size_t partition) const {
    const Partial& partial = partials[head / kGroupHeads * kMostPartitions + partition];
    const size_t own = head % kGroupHeads;
    return {partial.largest[own], partial.totals[own], partial.sums + own * width};
  }

  Queries queries;
  size_t width;
  Partial* partials;
  float* sums;
};

}  // namespace

Visible::Visible(const CacheLatent& op, const Step& step, size_t row)
    : op_(op), step_(step), row_(row) {
  const size_t end = step.rows[row].position + 1;
  first_ = (end - std::min(end, op.window.value_or(end))) / op.stride;
  count_ = end / op.stride - first_;
}

void Visible::keep(BlockSelection selection, size_t tail) {
  ids_ = step_.at<int32_t>(selection.ids, row_);
  block_size_ = selection.block_size;
  selected_ = std::min(count_ - tail, selection.ids.width * selection.block_size);
  dropped_ = count_ - tail - selected_;
  count_ -= dropped_;
}

void Visible::read(size_t index, float* to) const {
  const size_t at = position(index), width = op_.out.width;
  const Step::Row& row = step_.rows[row_];
  if (at < step_.sequences[row.span].position) {
    return kv_type_of(op_, step_).widen(find_entry(op_, step_, row_, at), width, to);
  }
  std::copy_n(step_.at(op_.out, row_ - (row.position - at)), width, to);
  std::fill(to + width, to + round_up(width, kEntryUnit), 0.f);
}

LatentRow::LatentRow(const AttendLatent& op, const Step& step, size_t row) {
  for (const CacheLatent& source : op.sources) visible.emplace_back(source, step, row);
  Visible& last = visible.back();
  if (op.selection) last.keep({*op.selection, op.block_size}, last.count() % op.block_size);
  for (const Visible& source : visible) count += source.count();
  length = std::max(kShortestPartition, round_up(ceil_div(count, kMostPartitions), kBlockEntries));
  partitions = ceil_div(count, length);
}

void CacheLatent::run(const Step& step) const {
  const KvType& kv = kv_type_of(*this, step);
  step.for_each_row(out, [&](size_t row) {
    alignas(64) float spare[kMaxHeadSize], rounded[kMaxHeadSize];
    const size_t position = step.rows[row].position;
    void* entry = (position + 1) % stride ? nullptr : find_entry(*this, step, row, position);
    kv.narrow(step.at(x, row), x.width, entry ? entry : spare);
    kv.widen(entry ? entry : spare, x.width, rounded);
    std::copy_n(rounded, x.width, step.at(out, row));
  });
}

size_t IndexerTopK::scratch_bytes(size_t) const { return measure<IndexerBuffers>(*this); }

void IndexerTopK::run(const Step& step) const {
  Scratch scratch(step.scratch);
  const IndexerBuffers buffers(scratch, *this);
  Scored* best = buffers.best;
  const size_t in_turn = ceil_div(kScoredInTurn, block_size);
  for (size_t row = 0; row < step.rows.size(); ++row) {
    std::vector<Visible> visible = {{keys, step, row}};
    Visible& seen = visible[0];
    if (candidates) seen.keep(*candidates, in_newest_block(seen.count(), candidates->block_size));
    const size_t left_out = block_size > 1 ? in_newest_block(seen.count(), block_size) : 0;
    const size_t count = (seen.count() - left_out) / block_size;
    int32_t* ids = step.at<int32_t>(out, row);
    std::iota(ids, ids + out.width, 0);
    if (count <= out.width) continue;

    buffers.queries.fill(step, row);
    std::fill_n(buffers.weights, buffers.queries.groups * kGroupHeads, 0.f);
    if (weights) {
      std::copy_n(step.at(*weights, row), weights->width, buffers.weights);
    } else {
      std::fill_n(buffers.weights, buffers.queries.heads, 1.f);
    }
    for (size_t start = 0, kept = 0; start < count; start += kScoredAtOnce) {
      const size_t more = std::min(kScoredAtOnce, count - start);
      step.for_each(ceil_div(more, in_turn), [&](size_t turn) {
        const size_t first = turn * in_turn, end = std::min(more, first + in_turn);
        buffers.score(step, visible, start + first, start + end, best + kept + first);
      });
      Scored* end = best + kept + more;
      kept = std::min(kept + more, out.width);
      std::nth_element(best, best + kept, end, Scored::is_better);
    }
    std::transform(best, best + out.width, ids,
                   [&](Scored one) { return int32_t(seen.id(one.id)); });
    std::sort(ids, ids + out.width);
  }
}

size_t AttendLatent::scratch_bytes(size_t) const { return measure<AttentionBuffers>(*this); }

void merge_head(const AttendLatent& op, const Step& step, size_t row, size_t head,
                std::span<const HeadPartial> parts) {
  const size_t size = op.out.width / (op.queries.width / op.sources[0].out.width);
  const float sink = op.sinks.empty() ? -INFINITY : op.sinks[head];
  float largest = std::max(sink, kNoScore), odds[kMostPartitions];
  for (const HeadPartial& part : parts) largest = std::max(largest, part.largest);
  float total = float(elementary::exp(sink - largest));
  for (size_t i = 0; i < parts.size(); ++i) {
    odds[i] = float(elementary::exp(parts[i].largest - largest));
    total += parts[i].total * odds[i];
  }
  float* __restrict out = step.at(op.out, row) + head * size;
  std::fill_n(out, size, 0.f);
  for (size_t i = 0; i < parts.size(); ++i) {
    const float share = odds[i] / total;
    for (size_t d = 0; d < size; ++d) out[d] += share * parts[i].sums[d];
  }
}

void attend_row(const AttendLatent& op, const Step& step, size_t row) {
  step.watch.check();
  Scratch scratch(step.scratch);
  const AttentionBuffers buffers(scratch, op);
  const Queries& grouped = buffers.queries;
  const LatentRow entries(op, step, row);

  grouped.fill(step, row);
  step.for_each(entries.partitions * grouped.groups, [&](size_t turn) {
    const size_t partition = turn / grouped.groups, group = turn % grouped.groups;
    const RowRange range = entries.partition(partition);
    Partial& partial = buffers.start(group, partition);
    for_each_block(entries.visible, grouped.size, range.first, range.first + range.count,
                   [&](const Entries& block, size_t) {
                     step.kernels.attend_entries(grouped.of(group), block, op.scale, partial);
                   });
  });
  step.for_each(grouped.heads, [&](size_t head) {
    HeadPartial parts[kMostPartitions];
    for (size_t i = 0; i < entries.partitions; ++i) parts[i] = buffers.part(head, i);
    merge_head(op, step, row, head, {parts, entries.partitions});
  });
}

void AttendLatent::run(const Step& step) const {
  const std::vector<bool> is_on_gpu = offload::attend_latent(*this, step);
  for (size_t row = 0; row < step.rows.size(); ++row) {
    if (!is_on_gpu[step.rows[row].span]) attend_row(*this, step, row);
  }
}

}  // namespace ouzel
