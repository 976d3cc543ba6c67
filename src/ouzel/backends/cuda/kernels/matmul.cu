// The kernels of the weight type TYPE: products for the trunk and for experts, and the embedding.
#include "product.cuh"

constexpr int kMostWarps = 8;

// A block computes 16 outputs of one matrix, for one task or for as many rows as a task can have.
template <class Type, int kPanels>
INLINE void multiply(const Step& step, const Product& op) {
  constexpr int kRows = kPanels * kPanelRows;
  __shared__ const float* inputs[kRows];

  const int block = step.first_block + blockIdx.x;
  const Matrix& matrix = op.matrix_of(block);
  const int first = (block - matrix.first_block) * kOutputs, top = max(op.top, 1);

  const Task* task = op.top ? step.tasks + blockIdx.y : nullptr;
  const int count =
      task ? task->count : min(kRows, step.counts[op.x.arena] - kRows * int(blockIdx.y));
  if (count == 0) return;
  const auto pick = [&](int i) { return task ? task->picks[i] : kRows * int(blockIdx.y) + i; };
  const Places* places =
      task ? &task->parts[matrix.source] : &step.tiles[matrix.source + first / matrix.tile_rows];
  const Operands operands = {*places,
                             matrix.groups,
                             first % matrix.tile_rows,
                             min(kOutputs, matrix.outputs - first),
                             op.columns,
                             matrix.is_transposed ? matrix.outputs : 0,
                             inputs,
                             count};
  for (int i = threadIdx.x; i < kRows; i += blockDim.x) {
    inputs[i] = at_pick(step, op.x, pick(min(i, count - 1)), top);
  }
  __syncthreads();

  float sums[kPanels][4] = {};
  if constexpr (Type::kIsFloat) {
    (matrix.is_transposed ? add_floats<Type, true>(operands, sums)
                          : add_floats<Type, false>(operands, sums));
  } else {
    add_quantized<Type>(operands, sums);
  }

  __syncthreads();
  auto shares = reinterpret_cast<float(*)[kRows][kOutputs]>(shared_memory);
#pragma unroll
  for (int i = 0; i < 4 * kPanels; ++i) {
    const int row = i / 4 * kPanelRows + 2 * lane_part() + i % 2;
    shares[threadIdx.x / kWarp][row][lane_row() + i % 4 / 2 * 8] = sums[i / 4][i % 4];
  }
  __syncthreads();
  for (int i = threadIdx.x; i < count * kOutputs; i += blockDim.x) {
    const int row = i / kOutputs, output = first + i % kOutputs;
    if (output >= matrix.outputs) continue;
    float sum = 0;
    for (int warp = 0; warp < blockDim.x / kWarp; ++warp) sum += shares[warp][row][i % kOutputs];
    if (matrix.bias_plane) {
      sum += read_float(places->planes[matrix.bias_plane], matrix.bias_type, output);
    }
    at_pick(step, matrix.out, pick(row), top)[output] = sum;
  }
}

KERNEL(multiply_few, kMostWarps* kWarp, TYPE::kIsFloat ? 2 : 3, Product) {
  multiply<TYPE, 1>(step, op);
}
KERNEL(multiply_many, kMostWarps* kWarp, TYPE::kIsFloat ? 1 : 2, Product) {
  multiply<TYPE, kTaskPicks / kPanelRows>(step, op);
}

struct Embed {
  Value out;
  Groups groups;
};

// One block for each row of the step. The host has found where its token's row of the table lies.
KERNEL(embed, 1024, 1, Embed) {
  const Places places = step.embeddings[blockIdx.x];
  const RowPlanes<TYPE> planes(places, op.groups, 0, op.out.width);
  float* out = at(step, op.out, step.first_block + blockIdx.x);
  for (int i = threadIdx.x; i < op.out.width; i += blockDim.x) {
    out[i] = weight_at<TYPE>(places.planes[0], planes, i);
  }
}
