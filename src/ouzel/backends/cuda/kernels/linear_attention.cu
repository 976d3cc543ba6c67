// Linear attention, token by token: the gated delta rule, Kimi Delta Attention and Mamba-2's
// selective scan. Eight lanes keep a column of a head's state in registers, LANE_KEYS keys each,
// from a sequence's first row to its last.
#include "common.cuh"

constexpr int kColumnLanes = 8, kLineFloats = 32;

enum Recurrence { kGatedDelta, kKimiDelta, kSelectiveScan };

struct LinearAttention {
  Value queries, keys, values, dt, beta, out;  // with kKimiDelta, dt holds log decays
  int recurrence;
  int heads, key_size;
  int key_heads, log_decays, dt_biases;  // offsets among the constants
  int offset;                            // in floats. The state is [head][column][key].
};

// What a row gives a column, besides its keys and queries.
struct Update {
  float value, beta, decay;

  static INLINE Update of(const Step& step, const LinearAttention& op, int row, int column,
                          int head) {
    const float value = at(step, op.values, row)[column];
    const float beta = sigmoid(at(step, op.beta, row)[head]);
    if (op.recurrence == kKimiDelta) return {value, beta, 1};
    const float dt = softplus(at(step, op.dt, row)[head] + step.constants[op.dt_biases + head]);
    return {value, op.recurrence == kSelectiveScan ? dt : beta,
            expf(step.constants[op.log_decays + head] * dt)};
  }

  // That of one of the column's lanes.
  INLINE Update from(int part) const {
    const int source = lane() / kColumnLanes * kColumnLanes + part;
    const auto its = [&](float x) { return __shfl_sync(kAllLanes, x, source); };
    return {its(value), its(beta), its(decay)};
  }
};

// The grid is [some columns, sequences]. Rows must go one after another, so all that needs no state
// is done for eight at once: each lane finds one row's update, and prefetches for a later row.
KERNEL(linear_attention, 128, 2, LinearAttention) {
  const Sequence sequence = step.sequences[blockIdx.y];
  const int own = (blockIdx.x * blockDim.x + threadIdx.x) / kColumnLanes;
  const int column = min(own, op.out.width - 1), head = column / (op.out.width / op.heads);
  const int first_key = int(step.constants[op.key_heads + head]) * op.key_size;
  const int place = op.offset + column * op.key_size, part = threadIdx.x % kColumnLanes;
  const auto key = [&](int i) { return i * kColumnLanes + part; };
  const auto has = [&](int i) { return i < LANE_KEYS - 1 || key(i) < op.key_size; };
  const auto load = [&](float(&out)[LANE_KEYS], const float* values) {
#pragma unroll
    for (int i = 0; i < LANE_KEYS; ++i) out[i] = has(i) ? values[key(i)] : 0;
  };

  await_inputs();
  float state[LANE_KEYS] = {};
  if (sequence.position > 0) load(state, sequence.before + place);
  const auto dot = [&](const float(&other)[LANE_KEYS]) {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < LANE_KEYS; ++i) sum = fmaf(state[i], other[i], sum);
    return sum_lanes<kColumnLanes>(sum);
  };

  Update updates = {};
#pragma unroll 1
  for (int done = 0; done < sequence.rows; ++done) {
    const int row = sequence.first_row + done, left = sequence.rows - done;
    float queries[LANE_KEYS], keys[LANE_KEYS];
    load(queries, at(step, op.queries, row) + first_key);
    load(keys, at(step, op.keys, row) + first_key);
    float* saved = step.rows[row].saved;
    if (done % kColumnLanes == 0) {
      const int later = row + kColumnLanes + part;
      for (int i = 0; kColumnLanes + part < left && i < op.key_size; i += kLineFloats) {
        prefetch(at(step, op.queries, later) + first_key + i);
        prefetch(at(step, op.keys, later) + first_key + i);
      }
      updates = Update::of(step, op, row + min(part, left - 1), column, head);
    }

    auto [value, beta, decay] = updates.from(done % kColumnLanes);
    if (op.recurrence == kKimiDelta) {
      float decays[LANE_KEYS];
      load(decays, at(step, op.dt, row) + head * op.key_size);
#pragma unroll
      for (int i = 0; i < LANE_KEYS; ++i) state[i] *= expf(decays[i]);
    } else {
#pragma unroll
      for (float& entry : state) entry *= decay;
    }
    if (op.recurrence != kSelectiveScan) value -= dot(keys);
#pragma unroll
    for (int i = 0; i < LANE_KEYS; ++i) state[i] = fmaf(keys[i], beta * value, state[i]);
    const float result = dot(queries);

    if (own == column && part == 0) at(step, op.out, row)[column] = result;
    if (own != column || !saved) continue;
#pragma unroll
    for (int i = 0; i < LANE_KEYS; ++i) {
      if (has(i)) saved[place + key(i)] = state[i];
    }
  }
}
