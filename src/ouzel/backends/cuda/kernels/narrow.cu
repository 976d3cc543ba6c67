// Products with float32 matrices of few outputs, such as routers, in plain float32.
//
// Tensor cores take 16 outputs at a time, which would leave most of the GPU idle for a token. Here
// a whole block shares each sum, in an order that does not depend on how many sums it has.
#include "bytes.cuh"
#include "matrices.cuh"

constexpr int kThreads = 256;

template <int kOutputs, int kRows>
INLINE void multiply(const Step& step, const Product& op) {
  __shared__ float shares[kOutputs * kRows][kThreads / kWarp];
  const int block = step.first_block + blockIdx.x, first_row = blockIdx.y * kRows;
  const Matrix& matrix = op.matrix_of(block);
  const int first = (block - matrix.first_block) * kOutputs;
  const int outputs = min(kOutputs, matrix.outputs - first);
  const int rows = min(kRows, step.counts[op.x.arena] - first_row);
  const Bytes weights = Bytes::at(step.tiles[matrix.source + first / matrix.tile_rows].planes[0] +
                                  first % matrix.tile_rows * op.columns * sizeof(float));

  if (kRows == 1) {
    for (int i = 32 * threadIdx.x; i < op.columns; i += 32 * kThreads) prefetch(weights.words + i);
  }
  await_inputs();
  float sums[kOutputs * kRows] = {};
#pragma unroll(kOutputs == 1 ? 12 : 1)
  for (int column = threadIdx.x; column < op.columns; column += kThreads) {
#pragma unroll
    for (int i = 0; i < kOutputs * kRows; ++i) {
      const unsigned bits = weights.word(0, min(i % kOutputs, outputs - 1) * op.columns + column);
      const float x = at(step, op.x, first_row + min(i / kOutputs, rows - 1))[column];
      sums[i] = fmaf(__uint_as_float(bits), x, sums[i]);
    }
  }
#pragma unroll
  for (int i = 0; i < kOutputs * kRows; ++i) {
    const float share = sum_lanes<kWarp>(sums[i]);
    if (lane() == 0) shares[i][threadIdx.x / kWarp] = share;
  }
  __syncthreads();
  if (const int i = threadIdx.x; i % kOutputs < outputs && i / kOutputs < rows) {
    float sum = 0;
    for (float share : shares[i]) sum += share;
    at(step, matrix.out, first_row + i / kOutputs)[first + i % kOutputs] = sum;
  }
}

KERNEL(multiply_few, kThreads, 1, Product) { multiply<1, 1>(step, op); }
KERNEL(multiply_many, kThreads, 2, Product) { multiply<4, 8>(step, op); }
