#include "runtime/ops.h"

namespace ouzel {
namespace {

constexpr size_t kAppendedRows = 64;  // by one turn of a loop
static_assert(kAppendedRows >= kMaxQueries);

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

}  // namespace

size_t Attend::scratch_bytes(size_t rows) const {
  if (!window || rows < *window) return 0;
  return (rows + 1 - *window) / kPagePositions * page_bytes(*this);
}

void Attend::run(const Step& step) const {
  const KvType& kv = float32_kv ? step.kernels.float32_kv : step.kernels.float16_kv;
  const size_t heads = keys.width / head_size, group = queries.width / keys.width;
  const auto tables = find_pages(*this, step);
  const auto pages = [&](size_t row, size_t head) {
    return HeadPages{tables[step.rows[row].span].data(), head * head_bytes(*this), head_size,
                     window.value_or(SIZE_MAX)};
  };

  const size_t rows = step.rows.size();
  const auto append = [&](size_t head, size_t first_row) {
    for (size_t row = first_row; row < std::min(rows, first_row + kAppendedRows); ++row) {
      kv.append(pages(row, head), step.rows[row].position, step.at(keys, row) + head * head_size,
                step.at(values, row) + head * head_size);
    }
  };

  // The queries that share a key head are numbered row by row. Each turn of the loop takes a run of
  // them from one sequence: long, so they share each page, but leaving work for every thread.
  const size_t total = rows * group;
  const size_t longest = std::clamp<size_t>(total * heads / step.threads.size(), 1, kMaxQueries);
  std::vector<size_t> starts = {0};
  for (size_t i = 1; i < total; ++i) {
    const bool is_new_span = step.rows[i / group].span != step.rows[(i - 1) / group].span;
    if (is_new_span || i - starts.back() == longest) starts.push_back(i);
  }
  const size_t runs = starts.size();
  starts.push_back(total);

  const bool appends_in_turn = runs == 1;  // which saves a barrier
  if (!appends_in_turn) {
    step.for_each(heads * ceil_div(rows, kAppendedRows),
                  [&](size_t turn) { append(turn % heads, turn / heads * kAppendedRows); });
  }
  step.for_each(heads * runs, [&](size_t turn) {
    const size_t head = turn / runs, run = runs - 1 - turn % runs;  // the longest first
    const size_t first = starts[run], count = starts[run + 1] - first;
    if (appends_in_turn) append(head, 0);
    Query batch[kMaxQueries];
    for (size_t i = 0; i < count; ++i) {
      const size_t row = (first + i) / group;
      const size_t query = head * group + (first + i) % group, column = query * head_size;
      batch[i] = {step.at(queries, row) + column, step.at(out, row) + column,
                  step.rows[row].position, sinks.empty() ? -kInfinity : sinks[query]};
    }
    kv.attend(pages(first / group, head), batch, count, scale);
  });
}

}  // namespace ouzel
