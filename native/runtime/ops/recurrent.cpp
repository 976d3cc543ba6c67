// The recurrent ops, which carry a state of fixed size from row to row. Threads divide the columns
// or the heads, and each thread takes the step's runs of rows in order.
#include <cstring>

#include "kernels/elementary.h"
#include "runtime/ops.h"

namespace ouzel {
namespace {

constexpr size_t kTurnColumns = 512, kCompressColumns = 256;
constexpr size_t kMaxChannels = 256;  // of a key in Kimi Delta Attention
constexpr size_t kChunkRows = 16;     // at a time, whose queries and keys stay in the L1 cache

// The decays and betas of some rows of one head.
struct Gates {
  Gates(const LinearAttention& op, const Step& step, size_t head, size_t first_row, size_t count) {
    for (size_t i = 0; i < count; ++i) {
      const size_t row = first_row + i;
      betas[i] = elementary::sigmoid(step.at(op.beta_scores, row)[head]);
      if (op.recurrence == Recurrence::kKimiDelta) {
        const size_t size = op.key_size;
        const float* key = step.at(op.keys, row) + op.key_heads[head] * size;
        float* kept = decays + i * size;
        step.kernels.exponentiate(step.at(op.dt_scores, row) + head * size, size, kept);
        std::transform(key, key + size, kept, decayed_keys + i * size, std::multiplies());
      } else {
        const float dt =
            elementary::softplus(step.at(op.dt_scores, row)[head] + op.dt_biases[head]);
        decays[i] = float(elementary::exp(op.log_decays[head] * dt));
        if (op.recurrence == Recurrence::kSelectiveScan) betas[i] = dt;
      }
    }
  }

  float betas[kChunkRows];
  float decays[kChunkRows * kMaxChannels], decayed_keys[kChunkRows * kMaxChannels];
};

}  // namespace

// The state is two running means: that of the current group, and that of the next, which also takes
// in the current rows where groups overlap.
void CompressKv::run(const Step& step) const {
  const size_t width = out.width, stride = biases.size() / scores.width;
  const size_t own = scores.width - width;  // where the columns for a row's own group start
  step.for_each(ceil_div(width, kCompressColumns), [&](size_t turn) {
    const size_t column = turn * kCompressColumns,
                 size = std::min(kCompressColumns, width - column);
    for (const Step::RecurrentRun& run : step.recurrent_runs) {
      float state[2][3][kCompressColumns], unused[kCompressColumns];
      const auto offset = [&](size_t i) { return state_offset + i * width + column; };
      for (size_t i = 0; run.position > 0 && i < 6; ++i) {
        std::copy_n(run.before + offset(i), size, state[i / 3][i % 3]);
      }
      const auto begin_group = [&] {
        std::memcpy(state[0], state[1], sizeof state[0]);
        for (size_t i = 0; i < 3; ++i) std::fill_n(state[1][i], size, i == 0 ? kNoScore : 0);
      };
      if (run.position == 0) begin_group();

      for (size_t i = 0; i < run.rows; ++i) {
        const size_t row = run.first_row + i, place = (run.position + i) % stride;
        const auto add = [&](auto& mean, size_t from, float* to) {
          step.kernels.softmax_pool({mean[0], mean[1], mean[2]}, step.at(values, row) + from,
                                    step.at(scores, row) + from,
                                    &biases[place * scores.width + from], size, to);
        };
        if (place == 0) begin_group();
        add(state[0], own + column, step.at(out, row) + column);
        if (own > 0) add(state[1], column, unused);
      }
      for (size_t i = 0; i < 6; ++i) std::copy_n(state[i / 3][i % 3], size, run.after + offset(i));
    }
  });
}

// The state is the last rows of the input: [taps - 1][width].
void CausalConv1d::run(const Step& step) const {
  static const std::vector<float> kOnes(kTurnColumns, 1);
  const size_t width = x.width, kept = weights.size() / width - 1;
  // The columns of a turn share their offsets.
  const size_t head_size = tap_offsets ? width / (tap_offsets->width / (kept + 1)) : width;
  const size_t turns = ceil_div(head_size, kTurnColumns);
  step.for_each(width / head_size * turns, [&](size_t turn) {
    const size_t head = turn / turns, start = turn % turns * kTurnColumns;
    const size_t column = head * head_size + start,
                 size = std::min(kTurnColumns, head_size - start);
    const auto offset = [&](size_t row, size_t age) {
      return tap_offsets ? step.at(*tap_offsets, row)[head * (kept + 1) + age] : 0;
    };
    for (const Step::RecurrentRun& run : step.recurrent_runs) {
      // Inputs are numbered from the first that the state holds. None is before position 0.
      const size_t first_input = kept - std::min(kept, run.position);
      const auto input = [&](size_t i) -> const float* {
        if (i >= kept) return step.at(x, run.first_row + i - kept) + column;
        return run.before + state_offset + i * width + column;
      };

      for (size_t row = 0; row < run.rows; ++row) {
        Tap taps[kMaxTaps + 1];
        size_t count = 0;
        if (!biases.empty()) taps[count++] = {kOnes.data(), &biases[column]};
        for (size_t i = std::max(row, first_input); i <= row + kept; ++i) {
          taps[count++] = {input(i), &weights[(i - row) * width + column],
                           offset(run.first_row + row, row + kept - i)};
        }
        step.kernels.causal_conv1d(taps, count, has_silu, size,
                                   step.at(out, run.first_row + row) + column);
      }
      for (size_t i = std::max(run.rows, first_input); i < run.rows + kept; ++i) {
        std::copy_n(input(i), size, run.after + state_offset + (i - run.rows) * width + column);
      }
    }
  });
}

// The state is the last row of the input.
void TokenShift::run(const Step& step) const {
  for (const Step::RecurrentRun& run : step.recurrent_runs) {
    const float* rows = step.at(x, run.first_row);
    float* first = step.at(out, run.first_row);
    if (run.position == 0) {
      std::fill_n(first, x.width, 0.f);
    } else {
      std::copy_n(run.before + state_offset, x.width, first);
    }
    const size_t earlier = (run.rows - 1) * x.width;
    std::copy_n(rows, earlier, first + x.width);
    std::copy_n(rows + earlier, x.width, run.after + state_offset);
  }
}

void LinearAttention::run(const Step& step) const {
  const size_t heads = key_heads.size(), value_size = values.width / heads;
  const size_t head_values = key_size * round_up(value_size, kStripColumns);
  step.for_each(heads, [&](size_t head) {
    const size_t key_column = key_heads[head] * key_size, value_column = head * value_size;
    const size_t at = state_offset + head * head_values;
    for (const Step::RecurrentRun& run : step.recurrent_runs) {
      float* after = run.after + at;
      if (run.position == 0) std::fill_n(after, head_values, 0.f);
      const float* before = run.position == 0 ? after : run.before + at;

      const size_t end = run.first_row + run.rows;
      for (size_t row = run.first_row; row < end; row += kChunkRows, before = after) {
        const size_t count = std::min(kChunkRows, end - row);
        const Gates gates(*this, step, head, row, count);
        const LinearAttentionRows rows = {.count = count,
                                          .key_size = key_size,
                                          .value_size = value_size,
                                          .key_stride = keys.width,
                                          .value_stride = values.width,
                                          .queries = step.at(queries, row) + key_column,
                                          .keys = step.at(keys, row) + key_column,
                                          .values = step.at(values, row) + value_column,
                                          .decays = gates.decays,
                                          .betas = gates.betas,
                                          .out = step.at(out, row) + value_column,
                                          .recurrence = recurrence,
                                          .decayed_keys = gates.decayed_keys};
        step.kernels.linear_attention(rows, before, after);
      }
    }
  });
}

}  // namespace ouzel
