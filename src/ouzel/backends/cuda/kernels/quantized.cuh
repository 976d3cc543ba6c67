// A band of quantized weights times eight rows of activations, on integer tensor cores.
#pragma once

#include "strips.cuh"
#include "weights.cuh"

// Its terms are those of native/kernels/accumulate.h, bit for bit.
template <class Type>
class QuantizedBand {
 public:
  using Strip = ByteStrip;
  static constexpr int kStrips = 2, kColumns = kStrips * kStripColumns;  // of a warp's turn
  static constexpr int kBytes = kColumns / Type::kValues * Type::kBytes;

  INLINE QuantizedBand(const Band& band)
      : columns_(band.columns),
        planes_{{band.places, band.groups, band.own_row(0)},
                {band.places, band.groups, band.own_row(1)}} {}

  // Unpacks one strip of a turn, given where the turn starts in the lane's upper and lower row.
  INLINE void unpack(const Byte* const (&starts)[2], int turn, int strip) {
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const Bytes row = Bytes::at(starts[side]);
#pragma unroll
      for (int run = 0; run < kStripRuns; ++run) {
        const int index = strip * kStripColumns + 16 * run;
        const int column = turn * kColumns + index / Type::kGroup * Type::kGroup;
        const Bytes block = row.from(index / Type::kValues * Type::kBytes);
        Four four = Type::unpack(block, index % Type::kValues / 16, lane_part());
        four = planes_[side].apply(four, min(column, columns_ - 1));
        const bool is_inside = Type::kValues == kColumns || column < columns_;
        fours_[side][run] = is_inside ? four : Four{four.codes, 0};
      }
    }
  }

  // Multiplies the unpacked strip. `own` is that of the lane's row, and the others are those of the
  // two rows whose results it gets.
  INLINE void multiply(Terms& terms, const Strip& own, const Strip& first,
                       const Strip& second) const {
    constexpr int kRuns = Type::kGroup / 16;
    alignas(16) unsigned codes[kStripRuns];
    alignas(16) float sums[2][kStripRuns];
    load(codes, own.codes[lane_part()]);
    if constexpr (Type::kHasOffsets) load(sums[0], first.sums), load(sums[1], second.sums);
#pragma unroll
    for (int run = 0; run < kStripRuns; run += kRuns) {
      const Four *upper = fours_[0] + run, *lower = fours_[1] + run;
      int dots[4];
      if constexpr (kRuns == 1) {
        multiply_bytes(dots, kStartBits, upper->codes, lower->codes, codes[run]);
      } else {
        multiply_bytes(dots, kStartBits, uint2{upper[0].codes, upper[1].codes},
                       {lower[0].codes, lower[1].codes}, {codes[run], codes[run + 1]});
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const Four& four = i < 2 ? *upper : *lower;
        const float dot = __int_as_float(dots[i]);
        float& term = terms[run / 2][i];
        term = run % 2 ? fmaf(dot - kStart, four.scale, term) : scaled(dot, four.scale);
        if constexpr (Type::kHasOffsets) {
          const float* sum = sums[i % 2] + run;
          term = fmaf(four.offset, kRuns == 2 ? sum[0] + sum[1] : sum[0], term);
        }
      }
    }
  }

 private:
  // An integer sum that starts from the bits of this float needs no conversion, which is slow.
  static constexpr int kStartBits = 0x4b400000;
  static constexpr float kStart = 12582912;

  // kStart times a scale is exact, unless that is a float32 from a plane.
  static INLINE float scaled(float dot, float scale) {
    return Type::kHasPlanes ? (dot - kStart) * scale : fmaf(dot, scale, -kStart * scale);
  }

  const int columns_;
  const RowPlanes<Type> planes_[2];
  Four fours_[2][kStripRuns];
};
