#include "gpu/dispatch.h"

#include <atomic>
#include <utility>

namespace ouzel::gpu {
namespace {

constexpr int kNotChosen = -1;
// With more rows, picks that share a task save more than the wait for the host costs.
constexpr size_t kUnpostedRows = 4, kOwnChoiceRows = 4 * kPrefetchRows + kUnpostedRows;
// A step with so many picks for each expert is expected to need them all.
constexpr size_t kPicksToExpectAll = 16;
constexpr size_t kPollsPerQuery = 1 << 12;  // between queries of the driver, to notice a failure

size_t most_top(const Program& program) {
  return program.most<Experts>([](const Experts& op) { return op.top; });
}

size_t most_experts(const std::vector<size_t>& experts_by_layer) {
  return experts_by_layer.empty() ? 0 : std::ranges::max(experts_by_layer);
}

// Picks [rows, top] as [top, rows], so that the likeliest come first.
std::vector<int32_t> by_rank(const std::vector<int32_t>& ids, size_t rows) {
  std::vector<int32_t> sorted(ids.size());
  const size_t top = ids.size() / rows;
  for (size_t i = 0; i < ids.size(); ++i) sorted[i % top * rows + i / top] = ids[i];
  return sorted;
}

// For the next layer, and then for a far one.
size_t predicted_choices(const Experts& op) { return 2 * kPrefetchRows * op.prefetch_top; }

// Room for a layer's picks, after those that a prefetch predicts. In a step of so few rows that the
// GPU may run ahead of the host's reading, every layer has such a place.
size_t choice_bytes(size_t top, size_t layers) {
  return std::max(4 * kPrefetchRows + kMostRows, layers * kOwnChoiceRows) * top * sizeof(Choice);
}

// Room for a layer's tasks, after the fixed ones that a CUDA graph reads.
size_t task_bytes(size_t top, size_t experts) {
  return (kFewRows * top + experts + kMostRows * top / kTaskPicks) * sizeof(Task);
}

}  // namespace

Dispatch::Dispatch(const Driver& driver, Stream& compute, Tiers& tiers, const Program& program,
                   const std::vector<size_t>& experts_by_layer)
    : compute_(compute),
      tiers_(tiers),
      experts_by_layer_(experts_by_layer),
      most_top_(most_top(program)),
      choices_(driver, choice_bytes(most_top_, experts_by_layer.size())),
      posted_(driver, task_bytes(most_top_, most_experts(experts_by_layer))),
      tasks_(driver, task_bytes(most_top_, most_experts(experts_by_layer))),
      slots_(driver, tiers.expert_count() * sizeof(Slot)),
      picks_(most_experts(experts_by_layer)) {
  tasks_.grow(task_bytes(most_top_, picks_.size()));
}

size_t Dispatch::ram_bytes(const Program& program, const std::vector<size_t>& experts_by_layer) {
  const size_t top = most_top(program);
  return 3 * choice_bytes(top, experts_by_layer.size()) +  // and picks_
         task_bytes(top, most_experts(experts_by_layer));
}

Slot Dispatch::slot_of(size_t expert) const {
  const auto part = [&](Part which) { return places_of(tiers_.planes(expert, which)); };
  return {{part(kGate), part(kUp), part(kDown)}};
}

bool Dispatch::can_leave_tasks(const Frame& frame) {
  if (frame.rows.size() > kUnpostedRows || !tiers_.has_all()) return false;
  if (std::exchange(listed_moves_, 0) != tiers_.moves()) {
    std::vector<Slot> slots(tiers_.expert_count());
    for (size_t expert = 0; expert < slots.size(); ++expert) slots[expert] = slot_of(expert);
    slots_.grow(slots.size() * sizeof(Slot));
    compute_.upload(slots_.data(), slots.data(), slots.size() * sizeof(Slot));
  }
  listed_moves_ = tiers_.moves();
  return true;
}

size_t Dispatch::first_choice(const Experts& op, const Frame& frame) const {
  static_assert(kPrefetchRows <= kUnpostedRows);
  return frame.rows.size() > kUnpostedRows ? 0 : op.layer * kOwnChoiceRows * most_top_;
}

void Dispatch::clear_picks(const Experts& op, Frame& frame) {
  const size_t count = predicted_choices(op) + frame.counts[op.rows] * op.top;
  std::fill_n(choices_.here<Choice>() + first_choice(op, frame), count, Choice{kNotChosen, 0});
  frame.step.choices = choices_.there<Choice>() + first_choice(op, frame);
  frame.step.tasks = reinterpret_cast<Task*>(tasks_.data());
  if (frame.has(kPostsTasks)) return;
  frame.step.slots = reinterpret_cast<Slot*>(slots_.data()) + tiers_.ram().first_expert(op.layer);
}

// Copies picks into ids_ as the GPU writes them. It spins, since a sleeping thread would wake later
// than the GPU needs it. Meanwhile it keeps the link busy with predicted experts.
void Dispatch::read(size_t first, size_t count, Watch& watch) {
  ids_.resize(count);
  for (size_t i = 0; i < count; ++i) {
    const volatile int& id = choices_.here<Choice>()[first + i].expert;
    for (size_t polls = 1; id == kNotChosen; ++polls) {
      tiers_.upload_predicted();
      if (polls % kPollsPerQuery != 0) continue;
      watch.check();
      if (compute_.is_idle() && id == kNotChosen) throw std::logic_error("a router chose nothing");
    }
    ids_[i] = id;
  }
  std::atomic_thread_fence(std::memory_order_acquire);
  compute_.downloaded_bytes += count * sizeof(Choice);
}

void Dispatch::receive(const Experts& op, const Frame& frame, double cpu_seconds, Routes routes,
                       Watch& watch) {
  const size_t rows = frame.counts[op.rows];
  read(first_choice(op, frame) + predicted_choices(op), rows * op.top, watch);
  tiers_.want(op.layer, ids_.data(), rows, op.top, frame.has_few_rows(), cpu_seconds);
  for (std::vector<int>& picks : picks_) picks.clear();
  for (size_t pick = 0; pick < ids_.size(); ++pick) picks_[ids_[pick]].push_back(pick);
  next_task_ = kFewRows * op.top;
  if (routes.picks) record(op, frame, routes);
  has_predicted_ = false;
}

void Dispatch::predict(const Experts& op, const Frame& frame, Watch& watch) {
  if (std::exchange(has_predicted_, true)) return;
  const size_t rows = frame.counts[op.rows], next = op.layer + 1;
  if (frame.has(kPrefetches) && op.prefetch_top > 0) {
    const size_t near = first_choice(op, frame);
    read(near, rows * op.prefetch_top, watch);
    tiers_.prefetch(next, by_rank(ids_, rows), 1);
    if (frame.has(kReadsAhead) && op.far_distance > 0) {
      read(near + kPrefetchRows * op.prefetch_top, rows * op.prefetch_top, watch);
      tiers_.read_ahead(op.layer + op.far_distance, by_rank(ids_, rows));
    }
  } else if (op.has_next && tiers_.can_miss() && !frame.has_few_rows() &&
             rows * op.top >= kPicksToExpectAll * experts_by_layer_[next]) {
    ids_.resize(experts_by_layer_[next]);
    std::iota(ids_.begin(), ids_.end(), 0);
    const size_t first = tiers_.ram().first_expert(next);
    std::ranges::stable_sort(ids_, std::greater(),
                             [&](int32_t id) { return tiers_.ram().score(first + id); });
    tiers_.prefetch(next, ids_, rows);
  }
}

void Dispatch::record(const Experts& op, const Frame& frame, Routes routes) const {
  const auto [log, layers, top] = routes;
  if (op.layer >= layers || op.top > top) throw std::invalid_argument("routes do not fit");
  const Choice* choices = choices_.here<Choice>() + first_choice(op, frame) + predicted_choices(op);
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
    const size_t id = expert - tiers_.ram().first_expert(op.layer);
    const std::vector<int>& picks = picks_[id];
    for (size_t done = 0; done < picks.size(); done += kTaskPicks) {
      Task& task = tasks[count++];
      static_cast<Slot&>(task) = slot_of(expert);
      task.expert = id, task.count = std::min<size_t>(kTaskPicks, picks.size() - done);
      std::copy_n(picks.begin() + done, task.count, task.picks);
    }
  }
  while (for_graph && count < rows * op.top) tasks[count++].count = 0;
  next_task_ += count;
  compute_.uploaded_bytes += count * sizeof(Task);

  // A table of picks by token may name an expert twice.
  frame.counts[kTasks] = count;
  frame.counts[kTaskRows] = std::min<size_t>(op.may_repeat ? rows * op.top : rows, kTaskPicks);
  frame.step.posted_tasks = posted_.there<Task>() + first;
}

void Dispatch::leave_tasks(const Experts& op, Frame& frame) const {
  frame.counts[kTasks] = frame.counts[op.rows] * op.top, frame.counts[kTaskRows] = 1;
}

}  // namespace ouzel::gpu
