// A band of weights times eight rows of activations, on float16 tensor cores. It serves the float
// types, and any matrix that is stored as [inputs, outputs]. quantized.cuh explains the methods.
#pragma once

#include "strips.cuh"
#include "weights.cuh"

template <class Type, bool kIsTransposed>
class FloatBand {
 public:
  using Strip = HalfStrip;
  static constexpr int kStrips = 1, kColumns = kStripColumns;
  static constexpr int kBytes = kIsTransposed ? 0 : kColumns * Type::kBytes;

  INLINE FloatBand(const Band& band)
      : band_(band),
        planes_{{band.places, band.groups, band.own_row(0)},
                {band.places, band.groups, band.own_row(1)}} {}

  INLINE void unpack(const Byte* const (&starts)[2], int turn, int) {
    alignas(16) unsigned words[2 * kStripBlocks][kWords];
    if constexpr (!kIsTransposed) read(words, starts, turn);
    const bool is_whole = (turn + 1) * kColumns <= band_.columns;
#pragma unroll
    for (int i = 0; i < 2 * kStripBlocks; ++i) {
      const int block = i / 2, side = i % 2, first = turn * kColumns + in_turn(block);
      float values[8];
#pragma unroll
      for (int j = 0; j < 8; ++j) {
        if constexpr (kIsTransposed) {
          values[j] = transposed(min(first + j, band_.columns - 1), band_.own_row(side));
        } else {
          values[j] = Type::value(words[i][j * Type::kBytes / 4] >> j * Type::kBytes % 4 * 8);
        }
        if (!is_whole && first + j >= band_.columns) values[j] = 0;
      }
      halves_[block][side] = split(values, kLowScale);
      if constexpr (kHasScales) {
        scales_[block][side] = planes_[side].scale(min(first, band_.columns - 1));
      }
    }
  }

  INLINE void multiply(Terms& terms, const Strip& own, const Strip&, const Strip&) const {
#pragma unroll
    for (int block = 0; block < kStripBlocks; ++block) {
      const auto [upper, lower] = halves_[block];
      const uint4 high = reinterpret_cast<const uint4*>(own.high)[4 * block + lane_part()];
      const uint4 low = reinterpret_cast<const uint4*>(own.low)[4 * block + lane_part()];
      float dots[4] = {}, rest[4] = {};
      multiply_halves(dots, upper.high, lower.high, low);
      multiply_halves(dots, upper.high, lower.high, high);
      if constexpr (kHasLow) multiply_halves(rest, upper.low, lower.low, high);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float dot = kHasLow ? fmaf(rest[i], 1 / kLowScale, dots[i]) : dots[i];
        terms[block][i] = kHasScales ? dot * scales_[block][i / 2] : dot;
      }
    }
  }

 private:
  static constexpr int kWords = kIsTransposed ? 1 : 2 * Type::kBytes;  // of a lane's eight weights
  static constexpr bool kHasScales = Type::kHasPlanes && !kIsTransposed;
  // Weights with more bits than a float16 have a low half, scaled up so that it does not underflow.
  static constexpr bool kHasLow = Type::kBytes > 2 || (Type::kHasPlanes && kIsTransposed);
  static constexpr float kLowScale = 2048;

  static INLINE int in_turn(int block) { return 32 * block + 8 * lane_part(); }

  // Without a branch among them, the loads of a whole strip overlap.
  INLINE void read(unsigned (&words)[2 * kStripBlocks][kWords], const Byte* const (&starts)[2],
                   int turn) const {
    const auto start = [&](int i) {
      const bool is_inside = turn * kColumns + in_turn(i / 2) < band_.columns;
      return starts[i % 2] + is_inside * in_turn(i / 2) * Type::kBytes;
    };
    if (kWords >= 4 && (lead_of(band_.places.planes[0]) | band_.columns % 8) == 0) {
#pragma unroll
      for (int i = 0; i < 2 * kStripBlocks; ++i) {
        load(words[i], reinterpret_cast<const unsigned*>(start(i)));
      }
    } else {
#pragma unroll
      for (int i = 0; i < 2 * kStripBlocks * kWords; ++i) {
        words[i / kWords][i % kWords] = Bytes::at(start(i / kWords)).word(0, i % kWords);
      }
    }
  }

  INLINE float transposed(int input, int output) const {
    const Byte* row = band_.places.planes[0] + input * row_bytes<Type>(band_.outputs);
    return weight_at<Type>(row, {band_.places, band_.groups, input}, output);
  }

  const Band& band_;
  const RowPlanes<Type> planes_[2];
  Halves halves_[kStripBlocks][2];
  float scales_[kStripBlocks][2];
};
