// Routed experts, computed while they arrive.
//
// The step's picks are sorted by expert and cut into batches of bounded size. In a batch, experts
// run in whatever order they arrive, and their results are then added in ascending id.
#include "runtime/ops/experts.h"

#include <cstring>
#include <numeric>
#include <span>

#include "offload/ops.h"
#include "runtime/interleaving.h"

namespace ouzel {
namespace {

constexpr size_t kBatchPicks = 256;
constexpr size_t kSumColumns = 256, kSumGroups = 32;

// One expert, and one panel of the rows that picked it.
struct Task {
  enum Stage { kWaitsForGateAndUp, kWaitsForDown, kDone };

  size_t expert;   // in the cache
  RowRange panel;  // among the batch's picks
  bool is_last;    // of the tasks of this expert
  Stage stage = kWaitsForGateAndUp;
};

// The input of a projection. Each row is packed once, as a panel of its own, and then copied to the
// panels of the experts that it shares with other rows.
struct Input {
  Input(Scratch& scratch, const Matrix& matrix, size_t rows, size_t batch)
      : alone(scratch, matrix, rows), together(scratch, matrix, batch) {}

  Panels alone, together;
};

struct Buffers {
  Buffers(Scratch& scratch, const Experts& op, size_t rows, size_t batch)
      : order(scratch.take<uint32_t>(rows * op.picks.width)),
        gate_input(scratch, op.gate.value_or(op.up), rows, batch),
        shares_input(gate_input.alone.suits(op.up)),
        up_input(shares_input ? gate_input : Input(scratch, op.up, rows, batch)),
        hidden(scratch, op.down, batch),
        results(scratch.take<float>(batch * op.out.width)) {}

  Buffers(Scratch& scratch, const Experts& op, size_t rows)
      : Buffers(scratch, op, rows, std::min(rows * op.picks.width, kBatchPicks)) {}

  void for_each_input(const auto& body) const {
    body(gate_input);
    if (!shares_input) body(up_input);
  }

  uint32_t* order;  // indices into [rows, top], by expert and then by row
  Input gate_input;
  bool shares_input;
  Input up_input;
  Panels hidden;
  float* results;  // [batch, width]
};

class ExpertBatch {
 public:
  ExpertBatch(const Experts& op, const Step& step, const Buffers& buffers, const SortedPicks& picks,
              size_t first_pick, std::span<Task> tasks)
      : op_(op),
        step_(step),
        cache_(step.experts),
        buffers_(buffers),
        picks_(picks),
        first_pick_(first_pick),
        tasks_(tasks) {}

  void run() {
    gather_inputs();
    while (
        std::ranges::any_of(tasks_, [](const Task& task) { return task.stage != Task::kDone; })) {
      cache_.fetch();
      const size_t advanced = run_gate_and_up();
      if (advanced + run_down() > 0) continue;
      cache_.fetch_first(step_.watch);
      step_.reads.wait(
          [&] {
            return std::ranges::any_of(tasks_, [&](const Task& task) { return is_ready(task); });
          },
          step_.watch);
    }
    cache_.fetch();
    add_weighted(op_, step_, picks_, {first_pick_, picks()}, buffers_.results, op_.out.width);
  }

 private:
  size_t row_of(size_t pick) const { return picks_.row_of(first_pick_ + pick); }

  size_t picks() const { return tasks_.back().panel.first + tasks_.back().panel.count; }

  std::pair<Panels, RowRange> input_of(const Task& task, Part part) const {
    if (part == kDown) return {buffers_.hidden, task.panel};
    const Input& input = part == kGate ? buffers_.gate_input : buffers_.up_input;
    if (task.panel.count > 1) return {input.together, task.panel};
    return {input.alone, {row_of(task.panel.first), 1}};
  }

  bool is_ready(const Task& task) const {
    if (task.stage == Task::kDone) return false;
    if (!cache_.has(task.expert, kGate) || !cache_.has(task.expert, kUp)) return false;
    return task.stage == Task::kWaitsForGateAndUp || cache_.has(task.expert, kDown);
  }

  // Advances every task at `stage` whose weights have arrived, by running body(task, first row,
  // count) over the `rows` of its matrix. Returns how many tasks there were.
  size_t advance(Task::Stage stage, size_t rows, const auto& body) {
    ready_.clear();
    bool goes = false;
    for (size_t i = 0; i < tasks_.size(); ++i) {
      // Ask once for each expert: a read may end at any moment, and its tasks must move together.
      if (i == 0 || tasks_[i - 1].is_last) goes = tasks_[i].stage == stage && is_ready(tasks_[i]);
      if (goes) ready_.push_back(&tasks_[i]);
    }
    const size_t turns = ceil_div(rows, kTurnRows);
    step_.for_each_run(ready_.size() * turns, [&](size_t turn, size_t most) {
      const Task& task = *ready_[turn / turns];
      const RowRange run = run_of(rows, task.panel, kTurnRows, turn % turns, most);
      body(task, run.first, run.count);
      return ceil_div(run.count, kTurnRows);
    });
    for (Task* task : ready_) task->stage = Task::Stage(stage + 1);
    return ready_.size();
  }

  void multiply(const Task& task, Part part, size_t first, size_t count, float* out,
                size_t stride) const {
    const Matrix matrix = op_.matrix(part, cache_, task.expert);
    const Planes planes = cache_.data(task.expert, part);
    const auto [panels, panel] = input_of(task, part);
    panels.multiply(panel, matrix, planes, cache_.is_interleaved(task.expert), {first, count}, out,
                    stride);
    add_biases(op_, part, planes, {first, count}, task.panel.count, out, stride);
  }

  // Computes `count` outputs of the gate and up projections, each as [the task's rows][count].
  void project(const Task& task, size_t first, size_t count, float* gate, float* up) const {
    const size_t size = task.panel.count * count;
    if (op_.up.outputs() > op_.down.inputs()) {
      alignas(64) float both[2 * kRunResults];
      multiply(task, kUp, 2 * first, 2 * count, both, 2 * count);
      for (size_t i = 0; i < size; ++i) gate[i] = both[2 * i], up[i] = both[2 * i + 1];
      return;
    }
    if (op_.gate) multiply(task, kGate, first, count, gate, count);
    multiply(task, kUp, first, count, up, count);
    if (!op_.gate) std::copy_n(up, size, gate);
  }

  void gather_inputs() const {
    if (tasks_.size() == picks()) return;  // each has one row
    step_.for_each(tasks_.size(), [&](size_t index) {
      const RowRange panel = tasks_[index].panel;
      if (panel.count == 1) return;
      buffers_.for_each_input([&](const Input& input) {
        input.together.gather(panel, input.alone,
                              [&](size_t i) { return row_of(panel.first + i); });
      });
    });
  }

  size_t run_gate_and_up() {
    return advance(Task::kWaitsForGateAndUp, op_.down.inputs(),
                   [&](const Task& task, size_t first, size_t count) {
                     alignas(64) float gate[kRunResults], up[kRunResults];
                     project(task, first, count, gate, up);
                     step_.kernels.gate(op_.gating, gate, up, task.panel.count * count, gate);
                     buffers_.hidden.pack(task.panel, first, count,
                                          [&](size_t i) { return gate + i * count; });
                   });
  }

  size_t run_down() {
    const size_t width = op_.out.width;
    const size_t advanced =
        advance(Task::kWaitsForDown, width, [&](const Task& task, size_t first, size_t count) {
          float* out = buffers_.results + task.panel.first * width + first;
          multiply(task, kDown, first, count, out, width);
        });
    for (const Task* task : ready_) {
      if (task->is_last) cache_.release(task->expert);
    }
    return advanced;
  }

  const Experts& op_;
  const Step& step_;
  ExpertCache& cache_;
  const Buffers& buffers_;
  const SortedPicks& picks_;
  size_t first_pick_;
  std::span<Task> tasks_;
  std::vector<Task*> ready_;
};

// Fills `order` by a counting sort, and returns how many rows picked each expert.
std::vector<size_t> sort_picks(std::span<const int32_t> picks, size_t experts, uint32_t* order) {
  std::vector<size_t> counts(experts), next(experts);
  for (int32_t expert : picks) ++counts[expert];
  std::exclusive_scan(counts.begin(), counts.end(), next.begin(), size_t{0});
  for (uint32_t i = 0; i < picks.size(); ++i) order[next[picks[i]]++] = i;
  return counts;
}

void run_on_cpu(const Experts& op, const Step& step, const Buffers& buffers,
                const SortedPicks& picks) {
  const size_t first_expert = step.experts.first_expert(op.layer);
  std::vector<Task> tasks;
  size_t finished = 0, batched = 0;  // picks
  const auto flush = [&] {
    ExpertBatch(op, step, buffers, picks, finished, tasks).run();
    finished += batched;
    batched = 0;
    tasks.clear();
  };
  for (size_t id = 0; id < op.expert_count; ++id) {
    const size_t panels = ceil_div(picks.counts[id], kPanelRows);
    for (size_t i = 0; i < panels; ++i) {
      const size_t count = panel_of(picks.counts[id], i).count;
      if (batched + count > kBatchPicks) flush();
      tasks.push_back({first_expert + id, {batched, count}, i + 1 == panels});
      batched += count;
    }
  }
  flush();
}

}  // namespace

void add_biases(const Experts& op, Part part, const Planes& planes, RowRange columns, size_t rows,
                float* out, size_t stride) {
  const std::optional<Biases>& biases = op.biases[part];
  if (!biases) return;
  const WeightType& type = *biases->row.type;
  const size_t skipped_bytes = columns.first * type.block_bytes / type.block_values;
  float values[2 * kRunResults];
  type.decode({planes[biases->plane] + skipped_bytes, 1, columns.count}, values);
  for (float* row = out; row < out + rows * stride; row += stride) {
    std::transform(row, row + columns.count, values, row, std::plus());
  }
}

// Threads divide the rows, since whole ones suit the CPU's prefetcher, or the columns of a few.
void add_weighted(const Experts& op, const Step& step, const SortedPicks& picks, RowRange which,
                  const float* results, size_t stride) {
  const auto add = [&](size_t i, size_t first, size_t count) {
    const float weight = step.at(op.weights, 0)[picks.order[which.first + i]];
    const float* __restrict result = results + i * stride + first;
    float* __restrict sum = step.at(op.out, picks.row_of(which.first + i)) + first;
    for (size_t column = 0; column < count; ++column) sum[column] += weight * result[column];
  };
  const size_t width = op.out.width;
  if (step.count(op.out.arena) >= kSumGroups) {
    return step.for_each(kSumGroups, [&](size_t group) {
      for (size_t i = 0; i < which.count; ++i) {
        if (picks.row_of(which.first + i) % kSumGroups == group) add(i, 0, width);
      }
    });
  }
  step.for_each(ceil_div(width, kSumColumns), [&](size_t turn) {
    const size_t first = turn * kSumColumns, count = std::min(kSumColumns, width - first);
    for (size_t i = 0; i < which.count; ++i) add(i, first, count);
  });
}

size_t Experts::scratch_bytes(size_t rows) const { return measure<Buffers>(*this, rows); }

void Experts::run(const Step& step) const {
  const size_t rows = step.count(x.arena);
  if (rows == 0) return;
  Scratch scratch(step.scratch);
  const Buffers buffers(scratch, *this, rows);
  const std::span<const int32_t> ids(step.at<int32_t>(picks, 0), rows * picks.width);
  const SortedPicks sorted = {buffers.order, picks.width,
                              sort_picks(ids, expert_count, buffers.order),
                              buffers.gate_input.alone, buffers.up_input.alone};
  const size_t first_expert = step.experts.first_expert(layer);
  step.for_each_row(out, [&](size_t row) {
    buffers.for_each_input([&](const Input& input) {
      input.alone.pack({row, 1}, 0, x.width, [&](size_t) { return step.at(x, row); });
    });
    std::fill_n(step.at(out, row), out.width, 0.f);
  });
  // An expert that was just read may never be used again, and so would not repay this.
  interleave_experts(*this, step.threads, step.experts, [&](size_t id) {
    return sorted.counts[id] > 0 && step.experts.was_hit(first_expert + id);
  });

  const size_t expert_bytes = (gate ? gate->bytes() : 0) + up.bytes() + down.bytes();
  step.work.weight_bytes += (expert_count - std::ranges::count(sorted.counts, 0)) * expert_bytes;
  if (!offload::run_experts(*this, step, sorted)) run_on_cpu(*this, step, buffers, sorted);
}

}  // namespace ouzel
