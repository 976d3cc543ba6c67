// Routed experts. A job takes the next few in ascending id, as they arrive, and launches twice: for
// the gate and up projections, and for the down projection. The CPU applies the gate in between.
// Jobs end in the order in which they began, so the results are added as without a GPU.
#include "offload/ops.h"

namespace ouzel::offload {
namespace {

constexpr size_t kTurnColumns = 256;

// One expert, and one panel of the rows that picked it.
struct Task {
  size_t expert;   // in the cache
  RowRange picks;  // among the sorted ones
  bool is_last;    // of the tasks of this expert
};

const Matrix* matrix_of(const Experts& op, size_t part) {
  return part == kDown ? &op.down : (part == kUp ? &op.up : (op.gate ? &*op.gate : nullptr));
}

// Staging memory. Only one launch's weights are there at a time.
struct Sizes {
  explicit Sizes(const Experts& op) {
    size_t weights[kParts] = {};
    for (size_t part = 0; part < kParts; ++part) {
      const Matrix* matrix = matrix_of(op, part);
      if (!matrix) continue;
      weights[part] = Products::matrix_bytes(*matrix);
      panel_bytes += Products::panel_bytes(*matrix);
      pick_bytes += Products::row_bytes(*matrix);
      pick_multiplications += double(matrix->rows * matrix->columns);
    }
    expert_bytes = std::max(weights[kGate] + weights[kUp], weights[kDown]);
  }

  size_t task_bytes(size_t picks) const { return panel_bytes + picks * pick_bytes; }

  size_t expert_bytes, panel_bytes = 0, pick_bytes = 0;
  double pick_multiplications = 0;
};

// The tasks of one job, and their buffers in its lane.
class Group {
 public:
  Group(const Experts& op, const Step& step, const SortedPicks& picks, Lane& lane,
        std::span<const Task> tasks)
      : op_(op),
        step_(step),
        picks_(picks),
        lane_(lane),
        tasks_(tasks),
        all_{tasks[0].picks.first,
             tasks.back().picks.first + tasks.back().picks.count - tasks[0].picks.first},
        gate_input_(lane.memory, op.gate.value_or(op.up), all_.count),
        shares_input_(gate_input_.suits(op.up)),
        up_input_(shares_input_ ? gate_input_ : Panels(lane.memory, op.up, all_.count)),
        hidden_(lane.memory, op.down, all_.count) {
    for (size_t part = 0; part < kParts; ++part) {
      if (matrix_of(op, part)) outs_[part] = lane.memory.take<float>(all_.count * stride(part));
    }
    before_weights_ = lane.memory;
  }

  void launch_gate_and_up(Products& products) {
    step_.for_each(tasks_.size(), [&](size_t index) {
      const RowRange picks = tasks_[index].picks;
      const auto row_of = [&](size_t i) { return picks_.row_of(picks.first + i); };
      gate_input_.gather(panel_of(tasks_[index]), picks_.gate_input, row_of);
      if (!shares_input_) up_input_.gather(panel_of(tasks_[index]), picks_.up_input, row_of);
    });
    upload(gate_input_);
    if (!shares_input_) upload(up_input_);
    if (op_.gate) add(kGate, gate_input_, products);
    add(kUp, up_input_, products);
    products.launch();
  }

  void launch_down(Products& products) {
    for_each_part(op_.down.inputs(), [&](const Task& task, size_t first, size_t count) {
      activate(task, first, count);
    });
    lane_.memory = before_weights_;
    upload(hidden_);
    add(kDown, hidden_, products);
    products.launch();
  }

  void add_results() const {
    if (op_.biases[kDown]) {
      for_each_part(op_.out.width, [&](const Task& task, size_t first, size_t count) {
        with_biases(task, kDown, first, count);
      });
    }
    add_weighted(op_, step_, picks_, all_, outs_[kDown], stride(kDown));
    for (const Task& task : tasks_) {
      if (task.is_last) step_.experts.release(task.expert);
    }
  }

 private:
  size_t stride(size_t part) const { return Products::stride_of(*matrix_of(op_, part)); }
  RowRange panel_of(const Task& task) const {
    return {task.picks.first - all_.first, task.picks.count};
  }
  float* out_of(const Task& task, Part part) const {
    return outs_[part] + panel_of(task).first * stride(part);
  }

  void upload(const Panels& panels) {
    const std::span<const uint8_t> bytes = panels.bytes({0, all_.count});
    lane_.upload(bytes.data(), bytes.size());
  }

  void add(Part part, const Panels& input, Products& products) const {
    const ExpertCache& cache = step_.experts;
    for (size_t i = 0; i < tasks_.size(); ++i) {
      const Task& task = tasks_[i];
      if (i == 0 || tasks_[i - 1].is_last) {
        products.use({op_.matrix(part, cache, task.expert), cache.data(task.expert, part),
                      cache.is_interleaved(task.expert), cache.slab_of(task.expert)});
      }
      products.add(input.bytes(panel_of(task)).data(), task.picks.count, out_of(task, part));
    }
  }

  // Calls body(task, first column, count) on all threads.
  void for_each_part(size_t columns, const auto& body) const {
    const size_t turns = ceil_div(columns, kTurnColumns);
    step_.for_each(tasks_.size() * turns, [&](size_t turn) {
      const size_t first = turn % turns * kTurnColumns;
      body(tasks_[turn / turns], first, std::min(kTurnColumns, columns - first));
    });
  }

  // Adds the biases to some columns of a task's results, and returns the first.
  float* with_biases(const Task& task, Part part, size_t first, size_t count) const {
    float* out = out_of(task, part) + first;
    add_biases(op_, part, step_.experts.data(task.expert, part), {first, count}, task.picks.count,
               out, stride(part));
    return out;
  }

  // Packs some columns of a task's input to the down projection.
  void activate(const Task& task, size_t first, size_t count) const {
    const size_t spread = op_.up.outputs() / op_.down.inputs();  // 2 if the gate is in its rows
    const float* up = with_biases(task, kUp, spread * first, spread * count);
    const float* gate = op_.gate ? with_biases(task, kGate, first, count) : up;
    alignas(64) float hidden[kPanelRows][kTurnColumns], odd[kTurnColumns];
    for (size_t row = 0; row < task.picks.count; ++row, up += stride(kUp), gate += stride(kUp)) {
      if (spread == 1) {
        step_.kernels.gate(op_.gating, gate, up, count, hidden[row]);
        continue;
      }
      for (size_t i = 0; i < count; ++i) hidden[row][i] = up[2 * i], odd[i] = up[2 * i + 1];
      step_.kernels.gate(op_.gating, hidden[row], odd, count, hidden[row]);
    }
    hidden_.pack(panel_of(task), first, count, [&](size_t row) { return hidden[row]; });
  }

  const Experts& op_;
  const Step& step_;
  const SortedPicks& picks_;
  Lane& lane_;
  std::span<const Task> tasks_;
  RowRange all_;  // the tasks' picks
  Panels gate_input_;
  bool shares_input_;
  Panels up_input_, hidden_;
  float* outs_[kParts] = {};
  Scratch before_weights_;
};

class ExpertJobs {
 public:
  ExpertJobs(const Experts& op, const Step& step, const SortedPicks& picks)
      : op_(op), step_(step), picks_(picks), sizes_(op) {
    const size_t first_expert = step.experts.first_expert(op.layer);
    for (size_t id = 0, first = 0; id < op.expert_count; first += picks.counts[id++]) {
      const size_t panels = ceil_div(picks.counts[id], kPanelRows);
      for (size_t i = 0; i < panels; ++i) {
        const RowRange panel = panel_of(picks.counts[id], i);
        tasks_.push_back({first_expert + id, {first + panel.first, panel.count}, i + 1 == panels});
      }
    }
  }

  Job run(Lane& lane) {
    while (next_ < tasks_.size()) {
      if (!wait_for_next()) {
        co_await kOtherLane;
        continue;
      }
      lane.clear();
      Group group(op_, step_, picks_, lane, take_arrived(lane.room()));
      Products gate_and_up(step_, lane), down(step_, lane);
      ++running_;
      group.launch_gate_and_up(gate_and_up);
      co_await kOtherLane;
      gate_and_up.finish();
      group.launch_down(down);
      co_await kOtherLane;
      down.finish();
      group.add_results();
      --running_;
      step_.experts.fetch();
    }
  }

 private:
  // Returns false at once if another job is running: the next expert may need one of its slots.
  bool wait_for_next() {
    ExpertCache& cache = step_.experts;
    const auto has_arrived = [&] { return cache.is_whole(tasks_[next_].expert); };
    cache.fetch();
    if (has_arrived() || running_ > 0) return has_arrived();
    cache.fetch_first(step_.watch);
    step_.reads.wait(has_arrived, step_.watch);
    return true;
  }

  std::span<const Task> take_arrived(size_t room) {
    const size_t first = next_, end = std::min(tasks_.size(), first + most_tasks());
    for (size_t bytes = 0; next_ < end && step_.experts.is_whole(tasks_[next_].expert); ++next_) {
      if (next_ == first || tasks_[next_ - 1].is_last) bytes += sizes_.expert_bytes;
      if ((bytes += sizes_.task_bytes(tasks_[next_].picks.count)) > room) break;
    }
    return std::span(tasks_).subspan(first, next_ - first);
  }

  size_t most_tasks() const { return ceil_div(tasks_.size(), kLanes); }

  const Experts& op_;
  const Step& step_;
  const SortedPicks& picks_;
  Sizes sizes_;
  std::vector<Task> tasks_;
  size_t next_ = 0, running_ = 0;
};

}  // namespace

bool run_experts(const Experts& op, const Step& step, const SortedPicks& picks) {
  if (!step.offload) return false;
  for (size_t part = 0; part < kParts; ++part) {
    if (matrix_of(op, part) && !Products::has_kernel(*matrix_of(op, part))) return false;
  }
  const Sizes sizes(op);
  const size_t count = step.count(op.x.arena) * op.picks.width;
  const size_t experts = op.expert_count - std::ranges::count(picks.counts, 0);
  if (sizes.expert_bytes + sizes.task_bytes(kPanelRows) > step.offload->lane_bytes() ||
      !step.offload->repays_copy(count / experts) ||
      !step.offload->repays_launch(double(count) * sizes.pick_multiplications)) {
    return false;
  }
  ExpertJobs jobs(op, step, picks);
  step.offload->run([&](Lane& lane) { return jobs.run(lane); });
  return true;
}

}  // namespace ouzel::offload
