// The ops that carry a state of fixed size from row to row. Threads divide the columns or the
// heads, and each takes the step's stretches in order.
#include <cmath>

#include "runtime/ops.h"

namespace ouzel {
namespace {

constexpr size_t kTurnColumns = 512;
constexpr size_t kDeltaRows = 16;  // whose queries and keys stay in the cache for every strip

float softplus(float x) { return std::max(x, 0.f) + std::log1p(std::exp(-std::abs(x))); }

}  // namespace

// The state is the last rows of the input: [taps - 1][width].
void Convolve::run(const Step& step) const {
  const size_t width = x.width, kept = weights.size() / width - 1;
  step.for_each(ceil_div(width, kTurnColumns), [&](size_t turn) {
    const size_t column = turn * kTurnColumns, size = std::min(kTurnColumns, width - column);
    for (const Step::Stretch& stretch : step.stretches) {
      // Inputs are numbered from the first that the state holds. None is before position 0.
      const size_t first_input = kept - std::min(kept, stretch.position);
      const auto input = [&](size_t i) -> const float* {
        if (i >= kept) return step.at(x, stretch.first_row + i - kept) + column;
        return stretch.before + state_offset + i * width + column;
      };

      for (size_t row = 0; row < stretch.rows; ++row) {
        Tap taps[kMaxTaps];
        size_t count = 0;
        for (size_t i = std::max(row, first_input); i <= row + kept; ++i) {
          taps[count++] = {input(i), &weights[(i - row) * width + column]};
        }
        step.kernels.convolve(taps, count, size, step.at(out, stretch.first_row + row) + column);
      }
      for (size_t i = std::max(stretch.rows, first_input); i < stretch.rows + kept; ++i) {
        std::copy_n(input(i), size,
                    stretch.after + state_offset + (i - stretch.rows) * width + column);
      }
    }
  });
}

void DeltaRule::run(const Step& step) const {
  const size_t heads = key_heads.size(), value_size = values.width / heads;
  const size_t head_values = key_size * round_up(value_size, kStripColumns);
  step.for_each(heads, [&](size_t head) {
    const size_t key_column = key_heads[head] * key_size, value_column = head * value_size;
    const size_t at = state_offset + head * head_values;
    for (const Step::Stretch& stretch : step.stretches) {
      float* after = stretch.after + at;
      if (stretch.position == 0) std::fill_n(after, head_values, 0.f);
      const float* before = stretch.position == 0 ? after : stretch.before + at;

      const size_t end = stretch.first_row + stretch.rows;
      for (size_t row = stretch.first_row; row < end; row += kDeltaRows, before = after) {
        const size_t count = std::min(kDeltaRows, end - row);
        float decays[kDeltaRows], rates[kDeltaRows];
        for (size_t i = 0; i < count; ++i) {
          const float time = softplus(step.at(time_scores, row + i)[head] + time_biases[head]);
          decays[i] = std::exp(log_decays[head] * time);
          rates[i] = 1 / (1 + std::exp(-step.at(rate_scores, row + i)[head]));
        }
        const DeltaRows rows = {.count = count,
                                .key_size = key_size,
                                .value_size = value_size,
                                .key_stride = keys.width,
                                .value_stride = values.width,
                                .queries = step.at(queries, row) + key_column,
                                .keys = step.at(keys, row) + key_column,
                                .values = step.at(values, row) + value_column,
                                .decays = decays,
                                .rates = rates,
                                .out = step.at(out, row) + value_column};
        step.kernels.delta_rule(rows, before, after);
      }
    }
  });
}

}  // namespace ouzel
