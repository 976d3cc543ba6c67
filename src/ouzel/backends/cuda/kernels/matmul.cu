// The kernels of the weight type TYPE: products for the trunk and for experts, and the embedding.
//
// A result adds a term for each block of 32 columns, in order. For a few rows, a thread block's
// warps share the terms of one band. For many, each warp has a band of its own, and they share the
// activations. No sum depends on another row, so a row has the same bits alone as among thousands.
#include "floats.cuh"
#include "quantized.cuh"

template <class Type, bool kTakesFloats = Type::kIsFloat || TRANSPOSED>
struct BandOf : QuantizedBand<Type> {
  using QuantizedBand<Type>::QuantizedBand;
};

template <class Type>
struct BandOf<Type, true> : FloatBand<Type, TRANSPOSED> {
  using FloatBand<Type, TRANSPOSED>::FloatBand;
};

using Weights = BandOf<TYPE>;
using Strip = Weights::Strip;

constexpr int kPanelRows = 8, kOutputs = Band::kOutputs;
constexpr bool kIsQuantized = !TYPE::kIsFloat && !TRANSPOSED;
constexpr bool kIsPlainFloat = TYPE::kIsFloat && !TYPE::kHasPlanes && !TRANSPOSED;
// Whether its band leaves registers for a second block of `multiply_few` on a multiprocessor.
constexpr bool kIsLight = kIsQuantized || (TYPE::kBytes == 2 && !TRANSPOSED);

// What a block computes: `bands` bands of one matrix, times some rows or picks.
class Share {
 public:
  INLINE Share(const Step& step, const Product& op, int bands)
      : step_(step), op_(op), matrix_(op.matrix_of(step.first_block + blockIdx.x)) {
    if (op.top && op.early_tasks < (step.slots ? Product::kUnlessPosted : Product::kAlways)) {
      await_inputs();
    }
    task_ = op.top ? step.tasks + blockIdx.y : nullptr;
    first_pick_ = op.block_rows * (task_ ? blockIdx.z : blockIdx.y);
    count = min(op.block_rows, (task_ ? task_->count : step.counts[op.x.arena]) - first_pick_);

    int block = step.first_block + blockIdx.x - matrix_.first_block, tile = 0;
    if (op.head_input) head_ = block / matrix_.head_blocks, block -= head_ * matrix_.head_blocks;
    if (!task_) tile = block / matrix_.tile_blocks, block -= tile * matrix_.tile_blocks;
    const int first = block * op.block_outputs + threadIdx.x / kWarp % bands * kOutputs;
    const int tile_rows = min(matrix_.tile_rows, matrix_.outputs - tile * matrix_.tile_rows);
    first_output_ = tile * matrix_.tile_rows + first;
    places_ = task_ ? &task_->parts[matrix_.source]
                    : &step.tiles[matrix_.source + head_ * matrix_.head_tiles + tile];
    const int rows = min(min(kOutputs, op.block_outputs), tile_rows - first);
    band = {*places_, matrix_.groups, first, rows, op.columns, matrix_.outputs};
    if (matrix_.variants != kNone && count > 0) {
      const float* own = step.constants + matrix_.variants + 2 * (task_ ? task_->expert : head_);
      factor_ = own[0], band.groups.skipped_rows = own[1];
    }
  }

  // Rows past the last repeat it.
  INLINE const Strip* input(int row) const {
    return reinterpret_cast<const Strip*>(find(op_.x, row) + head_ * op_.head_input);
  }

  INLINE float* output(int row) const { return find(matrix_.out, row) + head_ * matrix_.outputs; }

  // Stores a sum for the band's row `index`.
  INLINE void finish(float* output, int index, float sum) const {
    if (index >= band.rows) return;
    index += first_output_;
    const int plane = matrix_.bias_plane;
    const float bias = plane ? read_float(places_->planes[plane], matrix_.bias_type, index) : 0;
    output[index] = sum * factor_ + bias;
  }

  int count;  // of rows. A task may have none for this block.
  Band band;  // of this warp. In the last block of a tile, it may have no rows.

 private:
  INLINE float* find(Value value, int row) const {
    const int pick = first_pick_ + min(row, count - 1);
    return task_ ? at_pick(step_, value, task_->picks[pick], op_.top) : at(step_, value, pick);
  }

  const Step& step_;
  const Product& op_;
  const Matrix& matrix_;
  const Task* task_;
  const Places* places_;
  int first_pick_, first_output_, head_ = 0;
  float factor_ = 1;
};

// The grid is [bands, groups of rows], or [bands, tasks, groups of picks]. The whole band is staged
// at once, which needs no activations and so overlaps with the kernel before.
KERNEL(multiply_few, 12 * kWarp, kIsLight ? 2 : 1, Product) {
  const Share share(step, op, 1);
  const Band& band = share.band;
  if (share.count <= 0) return await_inputs();
  const int warp = threadIdx.x / kWarp, warps = blockDim.x / kWarp;
  const int bytes = row_bytes<TYPE>(op.columns), stride = TRANSPOSED ? 0 : staged_pieces(bytes);
  for (int row = warp; !TRANSPOSED && row < band.rows; row += warps) {
    const Byte* first = band.start<TYPE>(band.first_row + row);
    const uint4* pieces = reinterpret_cast<const uint4*>(first - lead_of(first));
    for (int i = lane(); 16 * i < lead_of(first) + bytes; i += kWarp) {
      start_copy(shared_memory + row * stride + i, pieces + i);
    }
  }
  const auto staged = [&](int index) {
    const int row = band.row(index);
    const uint4* pieces = shared_memory + (row - band.first_row) * stride;
    return reinterpret_cast<const Byte*>(pieces) + lead_of(band.start<TYPE>(row));
  };
  const Byte* const rows[2] = {staged(lane_row()), staged(lane_row() + 8)};

  // The terms of each strip, for a row and an output. After the last output come the row's scales.
  const int strips = (op.columns + kStripColumns - 1) / kStripColumns;
  const auto terms_of = [&](int row, int output) {
    return reinterpret_cast<float4*>(shared_memory + op.block_outputs * stride) +
           (row * (op.block_outputs + 1) + output) * (strips | 1);
  };
  const Strip* inputs[] = {share.input(lane_row()), share.input(2 * lane_part()),
                           share.input(2 * lane_part() + 1)};
  const Strip* first_input = share.input(0);
  Weights weights(band);
  await_inputs();
  for (int i = threadIdx.x; i < share.count * strips; i += blockDim.x) {
    const int row = op.block_rows == 1 ? 0 : i / strips, strip = i - row * strips;
    start_copy(reinterpret_cast<uint4*>(terms_of(row, op.block_outputs) + strip),
               reinterpret_cast<const uint4*>(share.input(row)[strip].scales));
  }
  for (int i = 128 * threadIdx.x; i < strips * sizeof(Strip); i += 128 * blockDim.x) {
    prefetch(reinterpret_cast<const Byte*>(first_input) + i);
  }
  await_copies();
  __syncthreads();

  // Tensor cores would mostly idle over a slim band of long rows. So each of a warp's eight rows of
  // lanes takes another strip of the same two outputs, and only the diagonal of the result is kept.
  const int pairs = (band.rows + 1) / 2, diagonals = pairs * ((strips + 7) / 8);
  const bool is_slim = kIsPlainFloat && diagonals * share.count < strips;
  for (int diagonal = warp; is_slim && diagonal < diagonals; diagonal += warps) {
    const int output = diagonal % pairs * 2, own = diagonal / pairs * 8 + lane_row();
    const int strip = min(own, strips - 1), skipped = strip * Weights::kBytes;
    weights.unpack({staged(output) + skipped, staged(output + 1) + skipped}, strip, 0);
    for (int row = 0; row < share.count; ++row) {
      const Strip& input = (row ? share.input(row) : first_input)[strip];
      Terms terms;
      weights.multiply(terms, input, input, input);
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        const bool is_kept = own == strip && 2 * lane_part() + j % 2 == lane_row();
        if (!is_kept || output + j / 2 >= band.rows) continue;
        terms_of(row, output + j / 2)[strip] = {terms[0][j], terms[1][j], terms[2][j], terms[3][j]};
      }
    }
  }

  for (int turn = warp; !is_slim && turn * Weights::kStrips < strips; turn += warps) {
#pragma unroll
    for (int i = 0; i < Weights::kStrips; ++i) {
      const int strip = turn * Weights::kStrips + i, skipped = turn * Weights::kBytes;
      if (strip == strips) break;
      Terms terms;
      weights.unpack({rows[0] + skipped, rows[1] + skipped}, turn, i);
      weights.multiply(terms, inputs[0][strip], inputs[1][strip], inputs[2][strip]);
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        const int row = 2 * lane_part() + j % 2, output = lane_row() + j / 2 * 8;
        if (row >= share.count || output >= band.rows) continue;
        terms_of(row, output)[strip] = {terms[0][j], terms[1][j], terms[2][j], terms[3][j]};
      }
    }
  }
  __syncthreads();

  for (int i = threadIdx.x; i < share.count * kOutputs; i += blockDim.x) {
    const int row = i / kOutputs, output = min(i % kOutputs, band.rows - 1);
    const float4 *terms = terms_of(row, output), *scales = terms_of(row, op.block_outputs);
    float* out = share.output(row);
    float sum = 0;
#pragma unroll 4
    for (int strip = 0; strip < strips; ++strip) {
      const float4 term = terms[strip], scale = scales[strip];
      sum = fmaf(term.y, scale.y, fmaf(term.x, scale.x, sum));
      sum = fmaf(term.w, scale.w, fmaf(term.z, scale.z, sum));
    }
    share.finish(out, i % kOutputs, sum);
  }
}

// One turn of a warp's band of quantized weights, in shared memory, and the next in registers.
class Stage {
 public:
  static constexpr int kStride = staged_pieces(Weights::kBytes);

  INLINE Stage(const Band& band, uint4* memory) : band_(band), memory_(memory) {}

  // Starts to load a turn. Two lanes share a row.
  INLINE void fetch(int turn) {
    const Byte* first = band_.start<TYPE>(band_.row(lane() / 2)) + turn * Weights::kBytes;
    const int bytes =
        min(+Weights::kBytes, row_bytes<TYPE>(band_.columns) - turn * Weights::kBytes);
    const int last = (lead_of(first) + bytes - 1) / 16;
    const uint4* pieces = reinterpret_cast<const uint4*>(first - lead_of(first));
#pragma unroll
    for (int i = 0; i < kLoads; ++i) pieces_[i] = __ldg(pieces + min(2 * i + lane() % 2, last));
  }

  // Makes the turn that was fetched the current one.
  INLINE void land() {
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      const int index = 2 * i + lane() % 2;
      if (index < kStride) memory_[lane() / 2 * kStride + index] = pieces_[i];
    }
    __syncwarp();
  }

  // Where a turn starts in the lane's upper or lower row. Floats are read where they lie.
  INLINE const Byte* start(int side, int turn) const {
    const Byte* stored = band_.start<TYPE>(band_.own_row(side)) + turn * Weights::kBytes;
    const uint4* staged = memory_ + (lane_row() + 8 * side) * kStride;
    return kIsQuantized ? reinterpret_cast<const Byte*>(staged) + lead_of(stored) : stored;
  }

 private:
  static constexpr int kLoads = kIsQuantized ? (Weights::kBytes + 46) / 32 : 1;

  const Band& band_;
  uint4* memory_;
  uint4 pieces_[kLoads];
};

// The grid is [bands / warps, 64s of rows], or [bands / warps, tasks].
KERNEL(multiply_many, 8 * kWarp, kIsQuantized ? 2 : 1, Product) {
  constexpr int kRows = kTaskPicks, kPanels = kRows / kPanelRows;
  constexpr int kBuffers = kIsQuantized ? 2 : 1;  // two of the larger strips would not fit
  constexpr int kPieces = sizeof(Strip) / sizeof(uint4);
  __shared__ const Strip* inputs[kRows];
  __shared__ float* outputs[kRows];
  const auto buffers = reinterpret_cast<Strip(*)[kRows]>(shared_memory);

  const Share share(step, op, 8);
  await_inputs();
  if (share.count <= 0) return;
  for (int row = threadIdx.x; row < kRows; row += blockDim.x) {
    inputs[row] = share.input(row), outputs[row] = share.output(row);
  }
  __syncthreads();

  const int panels = (share.count + kPanelRows - 1) / kPanelRows;
  const int strips = (op.columns + kStripColumns - 1) / kStripColumns;
  const auto fetch_inputs = [&](int strip) {  // four threads share a row
    const int row = threadIdx.x / 4;
    if (row >= panels * kPanelRows) return;
    const auto* from = reinterpret_cast<const uint4*>(inputs[row] + strip) + lane_part();
    auto* to = reinterpret_cast<uint4*>(&buffers[strip % kBuffers][row]) + lane_part();
#pragma unroll
    for (int i = 0; i < kPieces; i += 4) {
      if (i + lane_part() < kPieces) start_copy(to + i, from + i);
    }
  };

  const bool has_rows = share.band.rows > 0;
  uint4* stages = shared_memory + kBuffers * kRows * kPieces;
  Stage stage(share.band, stages + threadIdx.x / kWarp * kOutputs * Stage::kStride);
  Weights weights(share.band);
  float sums[kPanels][4] = {};
  if (kBuffers == 2) fetch_inputs(0);
  if (kIsQuantized && has_rows) stage.fetch(0);
  for (int turn = 0; turn * Weights::kStrips < strips; ++turn) {
    if (kIsQuantized && has_rows) {
      stage.land();
      if ((turn + 1) * Weights::kStrips < strips) stage.fetch(turn + 1);
    }
#pragma unroll
    for (int i = 0; i < Weights::kStrips; ++i) {
      const int strip = turn * Weights::kStrips + i;
      if (strip == strips) break;
      if (kBuffers == 1) __syncthreads(), fetch_inputs(strip);
      if (has_rows) weights.unpack({stage.start(0, turn), stage.start(1, turn)}, turn, i);
      await_copies();
      __syncthreads();
      if (kBuffers == 2 && strip + 1 < strips) fetch_inputs(strip + 1);
#pragma unroll
      for (int panel = 0; panel < kPanels; ++panel) {
        if (panel == panels || !has_rows) break;
        const Strip* rows = buffers[i % kBuffers] + panel * kPanelRows;
        const Strip &first = rows[2 * lane_part()], &second = rows[2 * lane_part() + 1];
        alignas(16) float scales[2][kStripBlocks];
        load(scales[0], first.scales), load(scales[1], second.scales);
        Terms terms;
        weights.multiply(terms, rows[lane_row()], first, second);
#pragma unroll
        for (int j = 0; j < 4 * kStripBlocks; ++j) {
          float& sum = sums[panel][j % 4];
          sum = fmaf(terms[j / 4][j % 4], scales[j % 2][j / 4], sum);
        }
      }
    }
  }
#pragma unroll
  for (int i = 0; i < 4 * kPanels; ++i) {
    const int row = i / 4 * kPanelRows + 2 * lane_part() + i % 2;
    if (row >= share.count) continue;
    share.finish(outputs[row], lane_row() + i % 4 / 2 * 8, sums[i / 4][i % 4]);
  }
}

struct Embed {
  Value out;
  int heads;  // lookups for each row of the step
  int form;   // the shards of a table may have several, each with a launch of its own
  Groups groups;
};

// One block for each lookup. The host has found where its row of the table lies.
KERNEL(embed, 1024, 1, Embed) {
  await_inputs();
  const Lookup lookup = step.lookups[blockIdx.x];
  if (lookup.form != op.form) return;
  const int index = step.first_block + blockIdx.x, size = op.out.width / op.heads;
  Groups groups = op.groups;
  groups.skipped_rows = lookup.skipped_rows;
  const RowPlanes<TYPE> planes(lookup.places, groups, 0);
  float* out = at(step, op.out, index / op.heads) + index % op.heads * size;
  for (int i = threadIdx.x; i < size; i += blockDim.x) {
    out[i] = weight_at<TYPE>(lookup.places.planes[0], planes, i) * lookup.factor;
  }
}
