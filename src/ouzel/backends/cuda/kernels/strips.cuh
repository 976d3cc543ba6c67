// Activations in the form that products take: strips of 128 columns, padded with zeros.
#pragma once

#include "columns.cuh"

constexpr int kStripColumns = 128, kStripRuns = kStripColumns / 16, kStripBlocks = kStripRuns / 2;

// For quantized weights: activations in 8 bits, with a scale for each 32. They are rounded as
// native/kernels/pack.h rounds them.
struct alignas(16) ByteStrip {
  unsigned codes[4][kStripRuns];  // by a lane's part
  float scales[kStripBlocks];
  float sums[kStripRuns];  // of each 16 codes
};

// For float weights: activations as two float16s each, under one scale.
struct alignas(16) HalfStrip {
  unsigned high[kStripColumns / 2], low[kStripColumns / 2];
  float scales[kStripBlocks];  // all the same
  float unused[12];            // so that neighbours in shared memory lie in different banks
};

// The bits of the largest magnitude. Bits sort as magnitudes do, with NaN last, so it is not lost.
template <int kLanes>
INLINE unsigned largest_bits(const float (&x)[4]) {
  unsigned bits = 0;
#pragma unroll
  for (float value : x) bits = max(bits, __float_as_uint(fabsf(value)));
  return max_lanes<kLanes>(bits);
}

// A warp packs a strip, four columns to a lane.
INLINE void pack_strip(const float (&x)[4], ByteStrip& strip) {
  const float largest = __uint_as_float(largest_bits<8>(x));
  const float scale = largest * (1 / 127.f), inverse = largest > 1e-30f ? 127 / largest : 0;
  unsigned codes = 0;
  float sum = 0;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const float code = rintf(x[i] * inverse);
    codes |= (int(code) & 255u) << 8 * i;
    sum += code;
  }
  strip.codes[lane_part()][lane_row()] = codes;
  sum = sum_lanes<4>(sum);
  if (lane() % 4 == 0) strip.sums[lane() / 4] = sum;
  if (lane() % 8 == 0) strip.scales[lane() / 8] = scale;
}

// A power of two brings the largest value to just under float16's limit.
INLINE void pack_strip(const float (&x)[4], HalfStrip& strip) {
  const unsigned exponent = max(largest_bits<kWarp>(x) >> 23, 15u) - 14;
  const float inverse = __uint_as_float((254 - exponent) << 23);
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    const float first = x[2 * i] * inverse, second = x[2 * i + 1] * inverse;
    strip.high[2 * lane() + i] = to_halves(first, second);
    strip.low[2 * lane() + i] = to_halves(beyond_half(first), beyond_half(second));
  }
  if (lane() < kStripBlocks) strip.scales[lane()] = __uint_as_float(exponent << 23);
}

// Packs a row, whose heads each start a strip. four(head, column) gives four values, with
// zeros past the head's end. This is `thread` among the `threads` that do it.
template <class Function>
INLINE void pack(int heads, int size, int thread, int threads, bool for_floats, float* out,
                 Function four) {
  const int strips = (size + kStripColumns - 1) / kStripColumns;
#pragma unroll 4
  for (int done = 0; done < heads * strips; done += threads / kWarp) {
    const int strip = done + thread / kWarp;
    if (done + threads / kWarp > heads * strips && strip >= heads * strips) break;
    const int head = heads == 1 ? 0 : strip / strips;
    const Columns<4> x = four(head, (strip - head * strips) * kStripColumns + 4 * lane());
    if (for_floats) {
      pack_strip(x.values, reinterpret_cast<HalfStrip*>(out)[strip]);
    } else {
      pack_strip(x.values, reinterpret_cast<ByteStrip*>(out)[strip]);
    }
  }
}
