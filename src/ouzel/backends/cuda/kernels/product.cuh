// One warp's share of 16 rows of weights times up to 64 rows of activations, on tensor cores.
//
// The warps of a block take turns at the columns. A warp adds its blocks of 32 in order, and no sum
// depends on another row, so a row has the same bits alone as among thousands.
#pragma once

#include "strips.cuh"
#include "weights.cuh"

constexpr int kOutputs = 16, kPanelRows = 8;

struct Operands {
  Places places;
  Groups groups;
  int first_row, rows;  // of weights, within `places`
  int columns;
  int transposed_rows;         // the matrix's outputs if it is stored as [inputs, outputs], or 0
  const float* const* inputs;  // their strips, padded to whole panels
  int input_rows;

  // Rows past the last repeat it.
  INLINE int row(int index) const { return first_row + min(index, rows - 1); }

  template <class Strip>
  INLINE const Strip& strip(int input, int index) const {
    return reinterpret_cast<const Strip*>(inputs[input])[index];
  }
};

// A warp's staging buffer. 256 columns of the 16 rows of weights pass through shared memory, so
// that they are read in wide, aligned pieces however the blocks lie.
template <class Type>
class Stage {
 public:
  static constexpr int kColumns = 256, kBytes = kColumns / Type::kValues * Type::kBytes;
  static constexpr int kPieces = (kBytes + 30) / 16;
  static constexpr int kStride = kPieces | 1;  // so that eight rows lie in different banks

  INLINE Stage(const Operands& operands)
      : operands_(operands), memory_(shared_memory + threadIdx.x / kWarp * kOutputs * kStride) {}

  // Weights that are read only once should not push anything else out of the caches.
  INLINE void fetch(int chunk, bool is_once) {
    const int bytes = min(kBytes, row_bytes<Type>(operands_.columns) - chunk * kBytes);
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      const int index = i * kWarp + lane(), offset = index % kPieces * 16;
      const Byte* first = start(index / kPieces, chunk);
      const Byte* within = first + min(offset, bytes + 15);
      const uint4* piece = reinterpret_cast<const uint4*>(within - lead(within));
      pieces_[i] = is_once ? __ldcs(piece) : __ldg(piece);
    }
  }

  INLINE void land() {
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      const int index = i * kWarp + lane(), row = index / kPieces;
      if (row < kOutputs) memory_[row * kStride + index % kPieces] = pieces_[i];
    }
    __syncwarp();
  }

  INLINE Bytes row(int index, int chunk) const {
    const int skipped = lead(start(index, chunk));
    return {reinterpret_cast<const unsigned*>(memory_ + index * kStride) + skipped / 4,
            skipped % 4};
  }

 private:
  static constexpr int kLoads = (kOutputs * kPieces + kWarp - 1) / kWarp;

  static INLINE int lead(const Byte* address) { return (unsigned long long)address % 16; }

  INLINE const Byte* start(int index, int chunk) const {
    const int offset = operands_.row(index) * row_bytes<Type>(operands_.columns) + chunk * kBytes;
    return operands_.places.planes[0] + offset;
  }

  const Operands& operands_;
  uint4* memory_;
  uint4 pieces_[kLoads];
};

// Adds one strip's products to `sums`. `weights` are those of the upper and the lower row.
template <class Type>
INLINE void add_strip(const Operands& operands, const Four (&weights)[2][kStripRuns], int panel,
                      int strip, float (&sums)[4]) {
  // An integer sum that starts from the bits of this float needs no conversion, which is slow.
  constexpr int kStartBits = 0x4b400000, kRuns = Type::kGroup / 16;
  constexpr float kStart = 12582912;
  const auto input = [&](int row) -> const ByteStrip& {
    return operands.strip<ByteStrip>(panel * kPanelRows + row, strip);
  };
  alignas(16) unsigned codes[kStripRuns];
  alignas(16) float scales[2][kStripBlocks], totals[2][kStripRuns];
  load(codes, input(lane_row()).codes[lane_part()]);
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    load(scales[i], input(2 * lane_part() + i).scales);
    if constexpr (Type::kHasOffsets) load(totals[i], input(2 * lane_part() + i).sums);
  }
#pragma unroll
  for (int first = 0; first < kStripRuns; first += kRuns) {
    int dots[4] = {kStartBits, kStartBits, kStartBits, kStartBits};
#pragma unroll
    for (int run = first; run < first + kRuns; ++run) {
      multiply_bytes(dots, weights[0][run].codes, weights[1][run].codes, codes[run]);
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const Four& four = weights[i / 2][first];
      const float scale = four.scale * scales[i % 2][first / 2];
      sums[i] = fmaf(__int_as_float(dots[i]) - kStart, scale, sums[i]);
      if constexpr (Type::kHasOffsets) {
        const float* total = totals[i % 2] + first;
        sums[i] = fmaf(four.offset, kRuns == 2 ? total[0] + total[1] : total[0], sums[i]);
      }
    }
  }
}

template <class Type, int kPanels>
INLINE void add_quantized(const Operands& operands, float (&sums)[kPanels][4]) {
  constexpr int kColumns = Stage<Type>::kColumns;
  const int columns = operands.columns, warps = blockDim.x / kWarp;
  const RowPlanes<Type> planes[2] = {
      {operands.places, operands.groups, operands.row(lane_row()), columns},
      {operands.places, operands.groups, operands.row(lane_row() + 8), columns}};
  Stage<Type> stage(operands);
  // With few rows, the registers that fetching ahead takes do better to hold more blocks.
  constexpr bool kAhead = kPanels > 1;
  if (kAhead) stage.fetch(threadIdx.x / kWarp, false);
  for (int chunk = threadIdx.x / kWarp; chunk * kColumns < columns; chunk += warps) {
    if (!kAhead) stage.fetch(chunk, true);
    stage.land();
    if (kAhead && (chunk + warps) * kColumns < columns) stage.fetch(chunk + warps, false);
    const Bytes rows[2] = {stage.row(lane_row(), chunk), stage.row(lane_row() + 8, chunk)};
#pragma unroll
    for (int start = 0; start < kColumns; start += kStripColumns) {
      const int first = chunk * kColumns + start;
      if (first >= columns) break;
      Four weights[2][kStripRuns];
#pragma unroll
      for (int i = 0; i < 2 * kStripRuns; ++i) {
        const int row = i % 2, run = i / 2, index = start + 16 * run, block = first + run / 2 * 32;
        const Bytes bytes = rows[row].from(index / Type::kValues * Type::kBytes);
        Four four = Type::unpack(bytes, index % Type::kValues / 16, lane_part());
        four = planes[row].apply(four, min(block, columns - 1));
        const bool is_inside = Type::kValues == kColumns || block < columns;
        weights[row][run] = is_inside ? four : Four{four.codes, 0};
      }
#pragma unroll
      for (int panel = 0; panel < kPanels; ++panel) {
        if (panel * kPanelRows >= operands.input_rows) break;
        add_strip<Type>(operands, weights, panel, first / kStripColumns, sums[panel]);
      }
    }
  }
}

// Only float32 weights have a low half. It is scaled up by this, so that it does not underflow.
constexpr float kLowScale = 2048;

// A lane's eight weights of a block. Without a branch, the loads of a whole strip overlap.
template <class Type, bool kIsTransposed>
INLINE Halves float_weights(const Operands& operands, int row, int block_column) {
  const int first = block_column + 8 * lane_part(), columns = operands.columns;
  const auto from = [&](int column) {
    column = min(column, columns - 1);
    const int index =
        kIsTransposed ? column * operands.transposed_rows + row : row * columns + column;
    return Bytes::at(operands.places.planes[0] + index * Type::kBytes);
  };
  float values[8];
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const float value =
        kIsTransposed ? Type::value(from(first + i), 0) : Type::value(from(first), i);
    values[i] = __uint_as_float(__float_as_uint(value) & -unsigned(first + i < columns));
  }
  return split(values, kLowScale);
}

template <class Type, bool kIsTransposed, int kPanels>
INLINE void add_floats(const Operands& operands, float (&sums)[kPanels][4]) {
  const int columns = operands.columns, warps = blockDim.x / kWarp;
  const int rows[2] = {operands.row(lane_row()), operands.row(lane_row() + 8)};
  const RowPlanes<Type> planes[2] = {{operands.places, operands.groups, rows[0], columns},
                                     {operands.places, operands.groups, rows[1], columns}};
  for (int strip = threadIdx.x / kWarp; strip * kStripColumns < columns; strip += warps) {
    Halves weights[kStripBlocks][2];
    float scales[kStripBlocks][2];
#pragma unroll
    for (int i = 0; i < 2 * kStripBlocks; ++i) {
      const int column = strip * kStripColumns + i / 2 * 32;
      weights[i / 2][i % 2] = float_weights<Type, kIsTransposed>(operands, rows[i % 2], column);
      scales[i / 2][i % 2] = planes[i % 2].scale(min(column, columns - 1));
    }
#pragma unroll
    for (int panel = 0; panel < kPanels; ++panel) {
      if (panel * kPanelRows >= operands.input_rows) break;
      const auto input = [&](int row) -> const HalfStrip& {
        return operands.strip<HalfStrip>(panel * kPanelRows + row, strip);
      };
      const float factors[2] = {input(2 * lane_part()).scale, input(2 * lane_part() + 1).scale};
#pragma unroll
      for (int block = 0; block < kStripBlocks; ++block) {
        const auto [upper, lower] = weights[block];
        const int index = 4 * block + lane_part();
        const uint4 high = reinterpret_cast<const uint4*>(input(lane_row()).high)[index];
        const uint4 low = reinterpret_cast<const uint4*>(input(lane_row()).low)[index];
        float dots[4] = {}, rest[4] = {};
        multiply_halves(dots, upper.high, lower.high, low);
        multiply_halves(dots, upper.high, lower.high, high);
        if constexpr (Type::kBytes == 4) multiply_halves(rest, upper.low, lower.low, high);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const float dot = Type::kBytes == 4 ? fmaf(rest[i], 1 / kLowScale, dots[i]) : dots[i];
          sums[panel][i] = fmaf(dot, scales[block][i / 2] * factors[i % 2], sums[panel][i]);
        }
      }
    }
  }
}
