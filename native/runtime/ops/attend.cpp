#include "runtime/ops/attend.h"

#include <cstring>

#include "offload/ops.h"

namespace ouzel {
namespace {

constexpr size_t kAppendedRows = 64;  // by one turn of a loop
constexpr size_t kGatheredRows = 4;   // at a time, each of which takes some megabytes

size_t head_bytes(const Attend& op) {
  return 2 * kPagePositions * round_up(op.head_size, kPagePositions) * (op.float32_kv ? 4 : 2);
}

DistanceProfiles profiles_of(const Attend& op) {
  if (!op.relative) return {};
  const std::vector<float>& values = op.relative->profiles;
  const size_t extent = op.relative->extent;
  return {values.data(), values.size() / (extent + 2 * kPagePositions), extent};
}

size_t page_bytes(const Attend& op) { return op.keys.width / op.head_size * head_bytes(op); }

// For each span, the addresses of this op's part of its KV cache pages. A page that enters and
// leaves the sliding window within this step is never allocated, and lies in scratch.
std::vector<std::vector<uint8_t*>> find_pages(const Attend& op, const Step& step) {
  Scratch scratch(step.scratch);
  std::vector<std::vector<uint8_t*>> tables;
  for (const Step::Sequence& sequence : step.sequences) {
    auto& table = tables.emplace_back(op.window ? sequence.window_pages : sequence.pages);
    for (size_t i = 0; i < ceil_div(sequence.end, kPagePositions); ++i) {
      if (table[i]) {
        table[i] += op.page_offset;
      } else if (i * kPagePositions >= sequence.position) {
        table[i] = scratch.take<uint8_t>(page_bytes(op));
      }
    }
  }
  if (scratch.used_bytes() > op.scratch_bytes(step.rows.size())) {
    throw std::invalid_argument("a span lacks a page of its window");
  }
  return tables;
}

// Each turn of the loop takes a run of one sequence's queries: long, so they share each page, but
// leaving work for every thread. Rows that select are left out.
std::vector<RowRange> cut_into_runs(const Attending& work) {
  const std::vector<Step::Row>& rows = work.step.rows;
  const size_t total = rows.size() * work.group, threads = work.step.threads.size();
  const size_t longest = std::clamp<size_t>(total * work.heads / threads, 1, kMaxQueries);
  std::vector<RowRange> runs;
  for (size_t i = 0; i < total; ++i) {
    if (work.selects(i / work.group)) continue;
    const bool is_new_span = i == 0 || rows[i / work.group].span != rows[(i - 1) / work.group].span;
    if (is_new_span || runs.back().count == longest) runs.push_back({i, 0});
    ++runs.back().count;
  }
  return runs;
}

// The most pages that a row's selected blocks and its unfinished one can fill.
size_t selected_pages(const BlockSelection& selection) {
  return ceil_div((selection.ids.width + 1) * selection.block_size - 1, kPagePositions);
}

// Attention over selected blocks. They are gathered into pages in scratch, where the usual kernel
// takes them for a short sequence.
class Gathering {
 public:
  Gathering(const Attending& work, size_t rows)
      : work_(work), selection_(*work.op.selection), pages_(selected_pages(selection_)) {
    Scratch scratch(work.step.scratch);
    tables_.resize(std::min(rows, kGatheredRows) * work.heads * pages_);
    for (uint8_t*& page : tables_) page = scratch.take<uint8_t>(work.head_bytes());
  }

  // At most kGatheredRows rows.
  void attend(std::span<const size_t> rows) const {
    const Step& step = work_.step;
    const size_t heads = work_.heads, group = work_.group, tables = rows.size() * heads;
    step.for_each(tables * pages_, [&](size_t turn) {
      const size_t table = turn / pages_;
      gather(rows[table / heads], table % heads, turn % pages_, tables_[turn]);
    });
    const size_t length = std::clamp<size_t>(tables * group / step.threads.size(), 1, kMaxQueries);
    const size_t runs = ceil_div(group, length);
    step.for_each(tables * runs, [&](size_t turn) {
      const size_t table = turn / runs, row = rows[table / heads], first = turn % runs * length;
      const size_t count = std::min(length, group - first);
      Query batch[kMaxQueries];
      for (size_t i = 0; i < count; ++i) {
        batch[i] = work_.query(table % heads, row * group + first + i);
        batch[i].position = seen(row) - 1;
      }
      const HeadPages gathered = {&tables_[table * pages_], 0, work_.op.head_size, SIZE_MAX};
      work_.kv.attend(gathered, batch, count, work_.op.scale);
    });
  }

 private:
  size_t end_of(size_t row) const { return work_.step.rows[row].position + 1; }
  size_t seen(size_t row) const {
    return selection_.ids.width * selection_.block_size + end_of(row) % selection_.block_size;
  }

  void gather(size_t row, size_t head, size_t page, uint8_t* to) const {
    const HeadPages from = work_.pages(row, head);
    const int32_t* ids = work_.step.at<int32_t>(selection_.ids, row);
    const size_t size = selection_.block_size;
    const size_t end = std::min(seen(row), (page + 1) * kPagePositions);
    for (size_t index = page * kPagePositions, count; index < end; index += count) {
      const size_t block =
          index / size < selection_.ids.width ? ids[index / size] : end_of(row) / size;
      const size_t position = block * size + index % size, slot = position % kPagePositions;
      count = std::min({size - index % size, kPagePositions - slot, end - index});
      copy(from.pages[position / kPagePositions] + from.offset, slot, to, index % kPagePositions,
           count);
    }
  }

  // Copies `count` neighbouring positions from one head's page to another's.
  void copy(const uint8_t* from, size_t from_slot, uint8_t* to, size_t to_slot,
            size_t count) const {
    const size_t unit = work_.kv.value_bytes, line = kPagePositions * unit;
    const size_t half = work_.head_bytes() / 2;
    const auto copy_keys = [&](auto bytes) {
      for (size_t at = 0; at < half; at += line) {
        std::memcpy(to + at + to_slot * unit, from + at + from_slot * unit, bytes);
      }
    };
    // The usual block is four float16s. With a size that is known here, each copy is one move.
    if (count * unit == 8) {
      copy_keys(std::integral_constant<size_t, 8>());
    } else {
      copy_keys(count * unit);
    }
    for (size_t at = half; at < 2 * half; at += kPagePositions * line) {
      std::memcpy(to + at + to_slot * line, from + at + from_slot * line, count * line);
    }
  }

  const Attending& work_;
  const BlockSelection& selection_;
  size_t pages_;
  std::vector<uint8_t*> tables_;  // [row][head][page]
};

}  // namespace

size_t Attend::scratch_bytes(size_t rows) const {
  if (selection) {
    return std::min(rows, kGatheredRows) * selected_pages(*selection) * page_bytes(*this);
  }
  if (!window || rows < *window) return 0;
  return (rows + 1 - *window) / kPagePositions * page_bytes(*this);
}

Attending::Attending(const Attend& op, const Step& step)
    : op(op),
      step(step),
      heads(op.keys.width / op.head_size),
      group(op.queries.width / op.keys.width),
      kv(op.float32_kv ? step.kernels.float32_kv : step.kernels.float16_kv),
      profiles_(profiles_of(op)),
      tables_(find_pages(op, step)) {}

size_t Attending::head_bytes() const { return ouzel::head_bytes(op); }

bool Attending::selects(size_t row) const {
  const auto& selection = op.selection;
  return selection && (step.rows[row].position + 1) / selection->block_size > selection->ids.width;
}

HeadPages Attending::pages(size_t row, size_t head) const {
  return {tables_[step.rows[row].span].data(), head * head_bytes(), op.head_size,
          op.window.value_or(SIZE_MAX), profiles_};
}

Query Attending::query(size_t head, size_t index) const {
  const size_t row = index / group, own = head * group + index % group, column = own * op.head_size;
  Query query = {step.at(op.queries, row) + column, step.at(op.out, row) + column,
                 step.rows[row].position, op.sinks.empty() ? -kInfinity : op.sinks[own]};
  if (op.relative) {
    query.sink = step.at(op.relative->sinks, row)[own];
    query.profile_weights = step.at(op.relative->profile_weights, row) + own * profiles_.count;
  }
  return query;
}

void Attending::append(size_t head, RowRange rows) const {
  if (op.is_read_only) return;
  const size_t column = head * op.head_size;
  for (size_t row = rows.first; row < rows.first + rows.count; ++row) {
    kv.append(pages(row, head), step.rows[row].position, step.at(op.keys, row) + column,
              step.at(op.values, row) + column);
  }
}

void Attending::attend(size_t head, RowRange queries) const {
  Query batch[kMaxQueries];
  for (size_t i = 0; i < queries.count; ++i) batch[i] = query(head, queries.first + i);
  for (size_t i = 0; op.window && i < queries.count; ++i) {
    batch[i].ahead = positions_ahead(step, (queries.first + i) / group);
    batch[i].position += batch[i].ahead;
  }
  kv.attend(pages(queries.first / group, head), batch, queries.count, op.scale);
}

void Attend::run(const Step& step) const {
  const Attending work(*this, step);
  const size_t rows = step.rows.size(), heads = work.heads;
  const std::vector<RowRange> runs = cut_into_runs(work);
  std::vector<size_t> selecting;
  for (size_t row = 0; row < rows; ++row) {
    if (work.selects(row)) selecting.push_back(row);
  }
  if (runs.size() == 1 && selecting.empty()) {  // which saves a barrier
    return step.for_each(heads, [&](size_t head) {
      work.append(head, {0, rows});
      work.attend(head, runs[0]);
    });
  }
  step.for_each(heads * ceil_div(rows, kAppendedRows), [&](size_t turn) {
    const size_t first = turn / heads * kAppendedRows;
    work.append(turn % heads, {first, std::min(kAppendedRows, rows - first)});
  });
  const std::vector<bool> is_on_gpu = offload::attend(work);
  step.for_each(heads * runs.size(), [&](size_t turn) {
    const RowRange run = runs[runs.size() - 1 - turn % runs.size()];  // the longest first
    if (!is_on_gpu[step.rows[run.first / work.group].span]) work.attend(turn / runs.size(), run);
  });
  if (selecting.empty()) return;
  const Gathering gathering(work, selecting.size());
  for (size_t first = 0; first < selecting.size(); first += kGatheredRows) {
    step.watch.check();
    gathering.attend({&selecting[first], std::min(kGatheredRows, selecting.size() - first)});
  }
}

}  // namespace ouzel
