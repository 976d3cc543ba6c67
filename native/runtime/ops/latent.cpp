// Latent attention, its KV cache, and the indexer that selects from it. Rows run one by one, since
// each sees its own set of entries, and threads divide a row's heads and entries.
#include <cmath>
#include <numeric>

#include "runtime/ops.h"

namespace ouzel {
namespace {

// A row's entries are split into partitions (split-KV) by their number alone, so that the number of
// threads cannot change a bit.
constexpr size_t kMostPieces = 8, kShortestPiece = 256;
constexpr size_t kRatedAtOnce = 8192, kRatedInTurn = 256;

const StateType& state_of(const Remember& op, const Step& step) {
  return op.float32_state ? step.kernels.float32_state : step.kernels.float16_state;
}

// The address of a position's entry. It is null if its page has left the sliding window, or will
// within the step.
uint8_t* find_entry(const Remember& op, const Step& step, size_t row, size_t position) {
  const Step::Sequence& sequence = step.sequences[step.rows[row].span];
  uint8_t* page = (op.window ? sequence.window_pages : sequence.pages)[position / kPagePositions];
  const size_t bytes = round_up(op.out.width, kEntryUnit) * state_of(op, step).value_bytes;
  return page ? page + op.page_offset + position % kPagePositions / op.stride * bytes : nullptr;
}

// The cached entries of one op that a row can attend to.
class Sight {
 public:
  Sight(const Remember& op, const Step& step, size_t row) : op_(op), step_(step), row_(row) {
    const size_t end = step.rows[row].position + 1;
    first_ = (end - std::min(end, op.window.value_or(end))) / op.stride;
    count_ = end / op.stride - first_;
  }

  size_t count() const { return count_; }

  void keep(const int32_t* ids, size_t most) { ids_ = ids, count_ = std::min(count_, most); }

  void read(size_t index, float* to) const {
    const size_t position = (first_ + (ids_ ? ids_[index] : index) + 1) * op_.stride - 1;
    const size_t width = op_.out.width;
    const Step::Row& row = step_.rows[row_];
    if (position < step_.sequences[row.span].position) {
      return state_of(op_, step_).widen(find_entry(op_, step_, row_, position), width, to);
    }
    std::copy_n(step_.at(op_.out, row_ - (row.position - position)), width, to);
    std::fill(to + width, to + round_up(width, kEntryUnit), 0.f);
  }

 private:
  const Remember& op_;
  const Step& step_;
  size_t row_, first_, count_;
  const int32_t* ids_ = nullptr;
};

// Calls body(entries, index of the first) for blocks of the entries from `first` to `end`, which
// are numbered through all the sources.
void for_each_block(const std::vector<Sight>& sights, size_t size, size_t first, size_t end,
                    const auto& body) {
  alignas(64) float block[kBlockEntries * kMaxHeadSize];
  const size_t stride = round_up(size, kEntryUnit);
  for (; first < end; first += kBlockEntries) {
    const size_t count = std::min(kBlockEntries, end - first);
    for (size_t i = 0; i < count; ++i) {
      size_t index = first + i, sight = 0;
      while (index >= sights[sight].count()) index -= sights[sight++].count();
      sights[sight].read(index, block + i * stride);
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

struct Rated {
  float rating;
  int32_t id;

  static bool is_better(Rated a, Rated b) {
    return a.rating > b.rating || (a.rating == b.rating && a.id < b.id);
  }
};

// The scratch buffers of IndexerTopK.
struct Selecting {
  Selecting(Scratch& scratch, const Select& op)
      : queries(scratch, op.queries, op.keys.out.width),
        weights(scratch.take<float>(queries.groups * kGroupHeads)),
        best(scratch.take<Rated>(op.out.width + kRatedAtOnce)) {}

  void rate(const Step& step, const std::vector<Sight>& sights, size_t first, size_t end,
            Rated* out) const {
    for_each_block(sights, queries.size, first, end, [&](const Entries& entries, size_t id) {
      float ratings[kBlockEntries] = {};
      for (size_t group = 0; group < queries.groups; ++group) {
        step.kernels.rate_entries(queries.of(group), weights + group * kGroupHeads, entries,
                                  ratings);
      }
      for (size_t i = 0; i < entries.count; ++i) {
        *out++ = {std::isnan(ratings[i]) ? -INFINITY : ratings[i], int32_t(id + i)};
      }
    });
  }

  Queries queries;
  float* weights;
  Rated* best;
};

// The scratch buffers of AttendLatent: a partial result for each group of heads and partition.
struct Attending {
  Attending(Scratch& scratch, const AttendLatent& op)
      : queries(scratch, op.queries, op.sources[0].out.width),
        value_size(op.out.width / queries.heads),
        width(round_up(value_size, kEntryUnit)),
        partials(scratch.take<Partial>(queries.groups * kMostPieces)),
        sums(scratch.take<float>(queries.groups * kMostPieces * kGroupHeads * width)) {}

  Partial& start(size_t group, size_t piece) const {
    const size_t index = group * kMostPieces + piece;
    Partial& partial =
        partials[index] = {queries.heads_of(group), width, sums + index * kGroupHeads * width};
    std::fill_n(partial.largest, kGroupHeads, kNoScore);
    std::fill_n(partial.sums, kGroupHeads * width, 0.f);
    return partial;
  }

  void merge(size_t head, size_t pieces, float sink, float* __restrict out) const {
    const std::span parts(partials + head / kGroupHeads * kMostPieces, pieces);
    const size_t h = head % kGroupHeads;
    float largest = std::max(sink, kNoScore), odds[kMostPieces];
    for (const Partial& part : parts) largest = std::max(largest, part.largest[h]);
    float total = std::exp(sink - largest);
    for (size_t i = 0; i < pieces; ++i) {
      total += parts[i].totals[h] * (odds[i] = std::exp(parts[i].largest[h] - largest));
    }
    std::fill_n(out, value_size, 0.f);
    for (size_t i = 0; i < pieces; ++i) {
      const float share = odds[i] / total, *sum = parts[i].sums + h * width;
      for (size_t d = 0; d < value_size; ++d) out[d] += share * sum[d];
    }
  }

  Queries queries;
  size_t value_size, width;
  Partial* partials;
  float* sums;
};

}  // namespace

void Remember::run(const Step& step) const {
  const StateType& state = state_of(*this, step);
  step.for_each_row(out, [&](size_t row) {
    alignas(64) float spare[kMaxHeadSize], rounded[kMaxHeadSize];
    const size_t position = step.rows[row].position;
    void* entry = (position + 1) % stride ? nullptr : find_entry(*this, step, row, position);
    state.narrow(step.at(x, row), x.width, entry ? entry : spare);
    state.widen(entry ? entry : spare, x.width, rounded);
    std::copy_n(rounded, x.width, step.at(out, row));
  });
}

size_t Select::scratch_bytes(size_t) const { return measure<Selecting>(*this); }

void Select::run(const Step& step) const {
  Scratch scratch(step.scratch);
  const Selecting buffers(scratch, *this);
  Rated* best = buffers.best;
  for (size_t row = 0; row < step.rows.size(); ++row) {
    const std::vector<Sight> sights = {{keys, step, row}};
    const size_t count = sights[0].count();
    int32_t* ids = step.at<int32_t>(out, row);
    std::iota(ids, ids + out.width, 0);
    if (count <= out.width) continue;

    buffers.queries.fill(step, row);
    std::fill_n(buffers.weights, buffers.queries.groups * kGroupHeads, 0.f);
    std::copy_n(step.at(weights, row), weights.width, buffers.weights);
    for (size_t start = 0, kept = 0; start < count; start += kRatedAtOnce) {
      const size_t more = std::min(kRatedAtOnce, count - start);
      step.for_each(ceil_div(more, kRatedInTurn), [&](size_t turn) {
        const size_t first = turn * kRatedInTurn, end = std::min(more, first + kRatedInTurn);
        buffers.rate(step, sights, start + first, start + end, best + kept + first);
      });
      Rated* end = best + kept + more;
      kept = std::min(kept + more, out.width);
      std::nth_element(best, best + kept, end, Rated::is_better);
    }
    std::transform(best, best + out.width, ids, [](Rated rated) { return rated.id; });
    std::sort(ids, ids + out.width);
  }
}

size_t AttendLatent::scratch_bytes(size_t) const { return measure<Attending>(*this); }

void AttendLatent::run(const Step& step) const {
  Scratch scratch(step.scratch);
  const Attending buffers(scratch, *this);
  const Queries& grouped = buffers.queries;
  for (size_t row = 0; row < step.rows.size(); ++row) {
    step.watch.check();
    std::vector<Sight> sights;
    for (const Remember& source : sources) sights.emplace_back(source, step, row);
    if (selection) sights.back().keep(step.at<int32_t>(*selection, row), selection->width);
    size_t count = 0;
    for (const Sight& sight : sights) count += sight.count();
    const size_t length =
        std::max(kShortestPiece, round_up(ceil_div(count, kMostPieces), kBlockEntries));
    const size_t pieces = ceil_div(count, length);

    grouped.fill(step, row);
    step.for_each(pieces * grouped.groups, [&](size_t turn) {
      const size_t piece = turn / grouped.groups, group = turn % grouped.groups;
      Partial& partial = buffers.start(group, piece);
      for_each_block(sights, grouped.size, piece * length, std::min(count, (piece + 1) * length),
                     [&](const Entries& entries, size_t) {
                       step.kernels.attend_entries(grouped.of(group), entries, scale, partial);
                     });
    });
    step.for_each(grouped.heads, [&](size_t head) {
      const float sink = sinks.empty() ? -INFINITY : sinks[head];
      buffers.merge(head, pieces, sink, step.at(out, row) + head * buffers.value_size);
    });
  }
}

}  // namespace ouzel
