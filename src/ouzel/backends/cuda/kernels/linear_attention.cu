// Linear attention, token by token: the gated delta rule, Kimi Delta Attention and Mamba-2's
// selective scan. Eight lanes keep a column of a head's state in registers, LANE_KEYS keys each,
// from a sequence's first row to its last.
#include "common.cuh"

constexpr int kColumnLanes = 8;

enum Recurrence { kGatedDelta, kKimiDelta, kSelectiveScan };

struct LinearAttention {
  Value queries, keys, values, dt, beta, out;  // with kKimiDelta, dt holds log decays
  int recurrence;
  int heads, key_size;
  int key_heads, log_decays, dt_biases;  // offsets among the constants
  int offset;                            // in floats. The state is [head][column][key].
};

// The grid is [some columns, sequences].
KERNEL(linear_attention, 128, 1, LinearAttention) {
  const Sequence sequence = step.sequences[blockIdx.y];
  const int own = (blockIdx.x * blockDim.x + threadIdx.x) / kColumnLanes;
  const int column = min(own, op.out.width - 1), head = column / (op.out.width / op.heads);
  const int first_key = int(step.constants[op.key_heads + head]) * op.key_size;
  const int place = op.offset + column * op.key_size;
  const auto key = [](int i) { return i * kColumnLanes + int(threadIdx.x) % kColumnLanes; };
  const auto load = [&](float(&out)[LANE_KEYS], const float* values) {
#pragma unroll
    for (int i = 0; i < LANE_KEYS; ++i) out[i] = key(i) < op.key_size ? values[key(i)] : 0;
  };

  await_inputs();
  float state[LANE_KEYS] = {};
  if (sequence.position > 0) load(state, sequence.before + place);
  for (int row = sequence.first_row; row < sequence.first_row + sequence.rows; ++row) {
    float queries[LANE_KEYS], keys[LANE_KEYS];
    load(queries, at(step, op.queries, row) + first_key);
    load(keys, at(step, op.keys, row) + first_key);
    float* saved = step.rows[row].saved;
    float value = at(step, op.values, row)[column], beta = sigmoid(at(step, op.beta, row)[head]);
    if (op.recurrence == kKimiDelta) {
      float decays[LANE_KEYS];
      load(decays, at(step, op.dt, row) + head * op.key_size);
#pragma unroll
      for (int i = 0; i < LANE_KEYS; ++i) state[i] *= expf(decays[i]);
    } else {
      const float score = at(step, op.dt, row)[head] + step.constants[op.dt_biases + head];
      const float dt = softplus(score), decay = expf(step.constants[op.log_decays + head] * dt);
#pragma unroll
      for (float& entry : state) entry *= decay;
      if (op.recurrence == kSelectiveScan) beta = dt;
    }

    const auto dot = [&](const float(&other)[LANE_KEYS]) {
      float sum = 0;
#pragma unroll
      for (int i = 0; i < LANE_KEYS; ++i) sum = fmaf(state[i], other[i], sum);
      return sum_lanes<kColumnLanes>(sum);
    };
    if (op.recurrence != kSelectiveScan) value -= dot(keys);
#pragma unroll
    for (int i = 0; i < LANE_KEYS; ++i) state[i] = fmaf(keys[i], beta * value, state[i]);
    const float result = dot(queries);

    if (own != column) continue;
    if (key(0) == 0) at(step, op.out, row)[column] = result;
#pragma unroll
    for (int i = 0; i < LANE_KEYS; ++i) {
      if (saved && key(i) < op.key_size) saved[place + key(i)] = state[i];
    }
  }
}
