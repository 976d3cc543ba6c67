// The routers: picking experts, and telling the expert cache as early as possible.
#include <cmath>
#include <numeric>
#include <stdexcept>

#include "kernels/elementary.h"
#include "runtime/ops.h"

namespace ouzel {
namespace {

constexpr size_t kMaxExperts = 4096;
// Mixing streams costs several times what a router does. These few rows show which experts a
// prompt picks most.
constexpr size_t kMostMixedRows = 128;

// An insertion sort that keeps the best few. Ties go to the lower id, and NaNs do no harm.
void pick(const float* scores, size_t experts, size_t top, int32_t* best) {
  for (size_t expert = 0; expert < experts; ++expert) {
    size_t rank = std::min(expert, top);
    for (; rank > 0 && scores[expert] > scores[best[rank - 1]]; --rank) {
      if (rank < top) best[rank] = best[rank - 1];
    }
    if (rank < top) best[rank] = int32_t(expert);
  }
}

// Group-limited routing. A group scores the sum of its best two experts, and the experts of all but
// the best groups are ruled out.
void drop_groups(const Routing& routing, float* merits, size_t experts) {
  const size_t size = experts / routing.groups;
  float worths[kMaxExperts];
  int32_t kept[kMaxExperts], best[2];
  for (size_t group = 0; group < routing.groups; ++group) {
    const float* members = merits + group * size;
    pick(members, size, 2, best);
    worths[group] = members[best[0]] + members[best[1]];
  }
  pick(worths, routing.groups, routing.kept_groups, kept);
  for (size_t group = 0; group < routing.groups; ++group) {
    if (std::count(kept, kept + routing.kept_groups, int32_t(group))) continue;
    std::fill_n(merits + group * size, size, -kInfinity);
  }
}

// Writes every expert's weight, which for a softmax is still a logit, and the ids of the best.
void choose(const Routing& routing, std::span<const float> scores, float* weights,
            std::span<int32_t> best) {
  float merits[kMaxExperts];
  for (size_t i = 0; i < scores.size(); ++i) {
    const float score = scores[i] + (routing.score_biases.empty() ? 0 : routing.score_biases[i]);
    weights[i] = routing.scoring == Scoring::kSoftmax   ? score
                 : routing.scoring == Scoring::kSigmoid ? elementary::sigmoid(score)
                                                        : std::sqrt(elementary::softplus(score));
    merits[i] = weights[i] + (routing.choice_biases.empty() ? 0 : routing.choice_biases[i]);
  }
  if (routing.kept_groups < routing.groups) drop_groups(routing, merits, scores.size());
  pick(merits, scores.size(), best.size(), best.data());
}

void weigh(const Route& op, const float* all, const int32_t* best, float* out) {
  const size_t top = op.picks.width;
  float total = 1;
  if (op.routing.scoring == Scoring::kSoftmax) {
    const auto odds = [&](size_t id) { return float(elementary::exp(all[id] - all[best[0]])); };
    for (size_t i = 0; i < top; ++i) out[i] = odds(best[i]);
    if (!op.normalizes) {
      total = 0;
      for (size_t i = 0; i < op.scores.width; ++i) total += odds(i);
    }
  } else {
    for (size_t i = 0; i < top; ++i) out[i] = all[best[i]];
  }
  if (op.normalizes) total = std::accumulate(out, out + top, 1e-20f);
  for (size_t i = 0; i < top; ++i) out[i] = out[i] / total * op.expert_scales[best[i]];
}

// Each of the ids once. Those that are equally frequent keep their order.
std::vector<int32_t> most_picked_first(std::span<const int32_t> ids, size_t experts) {
  std::vector<int32_t> distinct, counts(experts);
  for (int32_t id : ids) {
    if (counts[id]++ == 0) distinct.push_back(id);
  }
  std::ranges::stable_sort(distinct, std::greater(), [&](int32_t id) { return counts[id]; });
  return distinct;
}

void record(const Route& op, const Step& step, size_t layer) {
  const auto [log, layers, top] = step.routes;
  if (layer >= layers || op.picks.width > top) throw std::invalid_argument("routes do not fit");
  for (size_t row = 0; row < step.count(op.picks.arena); ++row) {
    const size_t step_row = op.picks.arena == Arena::kRows ? row : step.output_rows[row];
    for (size_t i = 0; i < op.picks.width; ++i) {
      const int32_t id = step.at<int32_t>(op.picks, row)[i];
      const bool is_hit = step.experts.was_hit(step.experts.first_expert(layer) + id);
      log[(step_row * layers + layer) * top + i] = {id, step.at(op.weights, row)[i], is_hit};
    }
  }
}

// The likely picks of each row.
std::vector<int32_t> predict(const Prefetch& op, const Step& step) {
  const uint64_t weight_bytes = step.work.weight_bytes;
  op.norm.run(step);
  for (const auto& mixing : op.mixing) std::visit([&](const auto& own) { own.run(step); }, mixing);
  op.router.run(step);
  step.work.weight_bytes = weight_bytes;  // the answer did not need these

  const Value scores = op.router.outs[0];
  const size_t likely = op.top - op.top / 4;  // the last few are wrong too often to be worth a read
  std::vector<int32_t> ids(step.count(scores.arena) * likely);
  step.for_each_row(scores, [&](size_t row) {
    float all[kMaxExperts];
    choose(op.routing, {step.at(scores, row), scores.width}, all, {&ids[row * likely], likely});
  });
  return ids;
}

Step sample_of(Step step, size_t rows) { return step.most_rows = rows, step; }

}  // namespace

void Route::run(const Step& step) const {
  const size_t top = picks.width, rows = step.count(picks.arena);
  step.for_each_row(picks, [&](size_t row) {
    int32_t* best = step.at<int32_t>(picks, row);
    float all[kMaxExperts];
    choose(routing, {step.at(scores, row), scores.width}, all, {best, top});
    if (!routing.table.empty()) std::copy_n(&routing.table[step.rows[row].token * top], top, best);
    weigh(*this, all, best, step.at(weights, row));
  });
  if (!layer) return;
  step.experts.want(*layer, step.at<int32_t>(picks, 0), rows, top);
  if (step.routes.picks) record(*this, step, *layer);
}

size_t Prefetch::scratch_bytes(size_t rows) const {
  size_t largest = router.scratch_bytes(rows);
  for (const Mixing& op : mixing) {
    const Matmul* product = std::get_if<Matmul>(&op);
    if (product) largest = std::max(largest, product->scratch_bytes(rows));
  }
  return largest;
}

// The router's tiles come after those of the mixing, so those are resident too.
void Prefetch::run(const Step& step) const {
  const Value scores = router.outs[0];
  const size_t rows = step.count(scores.arena);
  if (!step.experts.can_prefetch(layer) ||
      !step.trunk.is_resident(router.weights[0].end_tile() - 1)) {
    return;
  }
  const bool is_sampled = !mixing.empty() && rows > kMostMixedRows;
  const std::vector<int32_t> ids =
      is_sampled ? predict(*this, sample_of(step, kMostMixedRows)) : predict(*this, step);
  step.experts.prefetch(layer, most_picked_first(ids, scores.width), rows);
}

}  // namespace ouzel
