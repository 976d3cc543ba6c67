#include "runtime/ops/attend.h"

#include "offload/ops.h"

namespace ouzel {
namespace {

constexpr size_t kAppendedRows = 64;  // by one turn of a loop

size_t head_bytes(const Attend& op) {
  return 2 * kPagePositions * round_up(op.head_size, kPagePositions) * (op.float32_kv ? 4 : 2);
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
// leaving work for every thread.
std::vector<RowRange> cut_into_runs(const Attending& work) {
  const std::vector<Step::Row>& rows = work.step.rows;
  const size_t total = rows.size() * work.group, threads = work.step.threads.size();
  const size_t longest = std::clamp<size_t>(total * work.heads / threads, 1, kMaxQueries);
  std::vector<RowRange> runs = {{0, 1}};
  for (size_t i = 1; i < total; ++i) {
    const bool is_new_span = rows[i / work.group].span != rows[(i - 1) / work.group].span;
    if (is_new_span || runs.back().count == longest) runs.push_back({i, 0});
    ++runs.back().count;
  }
  return runs;
}

}  // namespace

size_t Attend::scratch_bytes(size_t rows) const {
  if (!window || rows < *window) return 0;
  return (rows + 1 - *window) / kPagePositions * page_bytes(*this);
}

Attending::Attending(const Attend& op, const Step& step)
    : op(op),
      step(step),
      heads(op.keys.width / op.head_size),
      group(op.queries.width / op.keys.width),
      kv_(op.float32_kv ? step.kernels.float32_kv : step.kernels.float16_kv),
      tables_(find_pages(op, step)) {}

size_t Attending::head_bytes() const { return ouzel::head_bytes(op); }

HeadPages Attending::pages(size_t row, size_t head) const {
  return {tables_[step.rows[row].span].data(), head * head_bytes(), op.head_size,
          op.window.value_or(SIZE_MAX)};
}

Query Attending::query(size_t head, size_t index) const {
  const size_t row = index / group, own = head * group + index % group, column = own * op.head_size;
  return {step.at(op.queries, row) + column, step.at(op.out, row) + column, step.rows[row].position,
          op.sinks.empty() ? -kInfinity : op.sinks[own]};
}

void Attending::append(size_t head, RowRange rows) const {
  const size_t column = head * op.head_size;
  for (size_t row = rows.first; row < rows.first + rows.count; ++row) {
    kv_.append(pages(row, head), step.rows[row].position, step.at(op.keys, row) + column,
               step.at(op.values, row) + column);
  }
}

void Attending::attend(size_t head, RowRange queries) const {
  Query batch[kMaxQueries];
  for (size_t i = 0; i < queries.count; ++i) batch[i] = query(head, queries.first + i);
  kv_.attend(pages(queries.first / group, head), batch, queries.count, op.scale);
}

void Attend::run(const Step& step) const {
  const Attending work(*this, step);
  const size_t rows = step.rows.size(), heads = work.heads;
  const std::vector<RowRange> runs = cut_into_runs(work);
  if (runs.size() == 1) {  // which saves a barrier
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
}

}  // namespace ouzel
