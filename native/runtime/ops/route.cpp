// Picking experts, and telling the cache as early as can be.
#include <cmath>
#include <stdexcept>

#include "runtime/ops.h"

namespace ouzel {
namespace {

// More rows pick most of a layer, and keep the drive busy without a forecast.
constexpr size_t kForecastRows = 4;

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

}  // namespace

void Route::run(const Step& step) const {
  const size_t top = picks.width, rows = step.count(picks.arena);
  step.for_each_row(picks, [&](size_t row) {
    const float* score = step.at(scores, row);
    int32_t* best = step.at<int32_t>(picks, row);
    pick(score, scores.width, top, best);
    float *weight = step.at(weights, row), total = 0;
    for (size_t i = 0; i < top; ++i) total += weight[i] = std::exp(score[best[i]] - score[best[0]]);
    for (size_t i = 0; i < top; ++i) weight[i] = weight[i] / total * expert_scales[best[i]];
  });
  if (!layer) return;
  step.experts.want(*layer, step.at<int32_t>(picks, 0), rows, top);
  if (step.routes.picks) record(*this, step, *layer);
}

void Forecast::run(const Step& step) const {
  const Value scores = router.outs[0];
  const size_t rows = step.count(scores.arena);
  if (rows > kForecastRows || !step.experts.can_read_ahead(layer) ||
      !step.trunk.is_resident(router.weights[0].end_tile() - 1)) {
    return;
  }
  norm.run(step);
  router.run(step);
  step.work.weight_bytes -= router.weights[0].matrix.bytes();  // the answer did not need them

  const size_t likely = top - top / 4;  // the last few are wrong too often to be worth a read
  std::vector<int32_t> ids(rows * likely);
  for (size_t row = 0; row < rows; ++row) {
    pick(step.at(scores, row), scores.width, likely, &ids[row * likely]);
  }
  step.experts.expect(layer, ids);
}

}  // namespace ouzel
