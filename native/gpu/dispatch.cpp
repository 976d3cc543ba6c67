#include "gpu/dispatch.h"

#include <atomic>

namespace ouzel::gpu {
namespace {

constexpr int kNotChosen = -1;
constexpr size_t kPollsPerQuery = 1 << 16;  // between queries of the driver, to notice a failure

size_t most_top(const Program& program) {
  return program.most<Experts>([](const Experts& op) { return op.top; });
}

size_t most_experts(const std::vector<size_t>& experts_by_layer) {
  return experts_by_layer.empty() ? 0 : std::ranges::max(experts_by_layer);
}

// Room for a step's picks, after those that a prefetch predicts.
size_t choice_bytes(size_t top) { return (kPrefetchRows + kMostRows) * top * sizeof(Choice); }

// Room for a layer's tasks, after the fixed ones that a CUDA graph reads.
size_t task_bytes(size_t top, size_t experts) {
  return (kFewRows * top + experts + kMostRows * top / kTaskPicks) * sizeof(Task);
}

}  // namespace

Dispatch::Dispatch(const Driver& driver, Stream& compute, Tiers& tiers, const Program& program,
                   const std::vector<size_t>& experts_by_layer)
    : compute_(compute),
      tiers_(tiers),
      choices_(driver, choice_bytes(most_top(program))),
      posted_(driver, task_bytes(most_top(program), most_experts(experts_by_layer))),
      tasks_(driver, task_bytes(most_top(program), most_experts(experts_by_layer))),
      picks_(most_experts(experts_by_layer)) {
  tasks_.grow(task_bytes(most_top(program), picks_.size()));
}

size_t Dispatch::ram_bytes(const Program& program, const std::vector<size_t>& experts_by_layer) {
  const size_t top = most_top(program);
  return 3 * choice_bytes(top) + task_bytes(top, most_experts(experts_by_layer));  // and picks_
}

void Dispatch::clear_picks(const Experts& op, Frame& frame) {
  const size_t count = kPrefetchRows * op.prefetch_top + frame.counts[op.rows] * op.top;
  std::fill_n(choices_.here<Choice>(), count, Choice{kNotChosen, 0});
  frame.step.choices = choices_.there<Choice>();
}

// Copies picks into ids_ as the GPU writes them. It spins, since a sleeping thread would wake later
// than the GPU needs it.
void Dispatch::read(size_t first, size_t count, Watch& watch) {
  ids_.resize(count);
  for (size_t i = 0; i < count; ++i) {
    const volatile int& id = choices_.here<Choice>()[first + i].expert;
    for (size_t polls = 1; id == kNotChosen; ++polls) {
      if (polls % kPollsPerQuery != 0) continue;
      watch.check();
      if (compute_.is_idle() && id == kNotChosen) throw std::logic_error("a router chose nothing");
    }
    ids_[i] = id;
  }
  std::atomic_thread_fence(std::memory_order_acquire);
  compute_.downloaded_bytes += count * sizeof(Choice);
}

void Dispatch::receive(const Experts& op, const Frame& frame, Routes routes, Watch& watch) {
  const size_t rows = frame.counts[op.rows];
  read(kPrefetchRows * op.prefetch_top, rows * op.top, watch);
  tiers_.want(op.layer, ids_.data(), rows, op.top, frame.is_decoding());
  for (std::vector<int>& picks : picks_) picks.clear();
  for (size_t pick = 0; pick < ids_.size(); ++pick) picks_[ids_[pick]].push_back(pick);
  next_task_ = kFewRows * op.top;
  if (routes.picks) record(op, frame, routes);

  if (frame.prefetches && op.prefetch_top > 0) {
    read(0, rows * op.prefetch_top, watch);
    tiers_.prefetch(op.layer + 1, ids_);
  }
}

void Dispatch::record(const Experts& op, const Frame& frame, Routes routes) const {
  const auto [log, layers, top] = routes;
  if (op.layer >= layers || op.top > top) throw std::invalid_argument("routes do not fit");
  const Choice* choices = choices_.here<Choice>() + kPrefetchRows * op.prefetch_top;
  for (size_t pick = 0; pick < ids_.size(); ++pick) {
    const size_t row = op.rows == kRows ? pick / op.top : frame.output_rows[pick / op.top];
    const auto [id, weight] = choices[pick];
    const bool is_hit = tiers_.ram().was_hit(tiers_.ram().first_expert(op.layer) + id);
    log[(row * layers + op.layer) * top + pick % op.top] = {id, weight, is_hit};
  }
}

void Dispatch::post(const Experts& op, std::span<const size_t> batch, bool for_graph,
                    Frame& frame) {
  const size_t first = for_graph ? 0 : next_task_, rows = frame.counts[op.rows];
  Task* tasks = posted_.here<Task>() + first;
  size_t count = 0;
  for (size_t expert : batch) {
    const std::vector<int>& picks = picks_[expert - tiers_.ram().first_expert(op.layer)];
    for (size_t done = 0; done < picks.size(); done += kTaskPicks) {
      Task& task = tasks[count++];
      for (Part part : {kGate, kUp, kDown})
        task.parts[part] = places_of(tiers_.planes(expert, part));
      task.count = std::min<size_t>(kTaskPicks, picks.size() - done);
      std::copy_n(picks.begin() + done, task.count, task.picks);
    }
  }
  while (for_graph && count < rows * op.top) tasks[count++].count = 0;
  next_task_ += count;
  compute_.uploaded_bytes += count * sizeof(Task);

  frame.counts[kTasks] = count, frame.counts[kTaskRows] = std::min<size_t>(rows, kTaskPicks);
  frame.step.posted_tasks = posted_.there<Task>() + first;
  frame.step.tasks = reinterpret_cast<Task*>(tasks_.data());
}

}  // namespace ouzel::gpu
