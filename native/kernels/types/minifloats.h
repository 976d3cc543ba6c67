// Floats of 8 and of 4 bits, times scales that lie apart.
//
// A minifloat whose bits are moved to their places in a float16 is that float16 times a power of
// two, even if it is subnormal. So the CPU's conversion of halves decodes it.
#pragma once

#include "kernels/types/scales.h"

namespace ouzel {

// Decodes a row of a type that has widen_to_halves and kPerHalf, with a column in each lane.
template <class Isa, class Type>
OUZEL_INLINE void decode_minifloats(const WeightRows& row, float* out) {
  constexpr size_t kStep = 32;
  for (size_t group = 0, column = 0; column < row.columns; ++group) {
    const auto scale = splat_group<Isa>(row.scales, group, row.groups) * Type::kPerHalf;
    const size_t end = at_most(column + row.groups.values, row.columns);
    for (; column < end; column += kStep) {
      uint16_t halves[kStep];
      Type::widen_to_halves(row.data + column * Type::kBytes / Type::kValues, halves);
      for (size_t i = 0; i < at_most(kStep, end - column); i += Isa::kLanes) {
        store_some<Isa>(out + column + i, end - column - i, Isa::load_halves(halves + i) * scale);
      }
    }
  }
}

// 8 columns that share a scale. It is cheaper to scale their sum than each of them.
template <class Isa>
struct ScaledFloats {
  Floats<Isa> values;
  typename Isa::F32 scale;
};

template <class Isa>
OUZEL_INLINE typename Isa::F32 accumulate(const ScaledFloats<Isa>& w, const FloatBlock& x,
                                          typename Isa::F32 sum) {
  auto dot = w.values.columns[0] * x.values[0];
  OUZEL_UNROLL
  for (size_t i = 1; i < 8; ++i) dot = Isa::fma(w.values.columns[i], Isa::splat(x.values[i]), dot);
  return Isa::fma(dot, w.scale, sum);
}

// E4M3. Its values span 18 bits, which no 8-bit product holds, so it takes float activations. The
// two codes for NaN, which no quantizer writes, read as 480 and -480.
struct Fp8 {
  static constexpr std::string_view kName = "FP8";
  static constexpr size_t kValues = 1, kBytes = 1;
  static constexpr bool kHasPlanes = true;
  static constexpr float kPerHalf = 0x1p8f;
  using Input = FloatBlock;

  // Past a row's end the codes are finite, whatever they are, and are multiplied by zeros.
  template <class Isa>
  static OUZEL_INLINE void unpack_planes(const WeightRows& weights, Spread spread, Rows rows,
                                         auto emit) {
    for_each_scaled<Isa, 16>(weights, spread, [&](size_t column, auto scale) OUZEL_INLINE_LAMBDA {
      unpack<Isa>(rows, column, [&](const Floats<Isa>& block) OUZEL_INLINE_LAMBDA {
        if (column < weights.columns) emit(ScaledFloats<Isa>{block, scale * kPerHalf});
        column += Input::kValues;
      });
    });
  }

  // Emits 16 columns as the float16s with the same bits, which are kPerHalf times too small.
  template <class Isa>
  static OUZEL_INLINE void unpack(Rows rows, size_t at, auto emit) {
    typename Isa::U32 words[4];
    gather_words<Isa, 4>(rows, at, words);
    OUZEL_UNROLL
    for (int block = 0; block < 2; ++block) {
      Floats<Isa> out;
      OUZEL_UNROLL
      for (int i = 0; i < 8; ++i) {
        const auto word = words[2 * block + i / 4];
        const auto halves = halves_of_odd_bytes(i % 2 ? word : word << 8);
        out.columns[i] = Isa::low_halves(i & 2 ? halves >> 16 : halves);
      }
      emit(out);
    }
  }

  template <class Isa>
  static OUZEL_INLINE void decode_row(const WeightRows& row, float* out) {
    decode_minifloats<Isa, Fp8>(row, out);
  }

  static OUZEL_INLINE void widen_to_halves(const uint8_t* codes, uint16_t (&halves)[32]) {
    for (size_t i = 0; i < 32; ++i) halves[i] = int8_t(codes[i]) << 7 & kHalfBits;
  }

 private:
  static constexpr uint16_t kHalfBits = 0xbf80;  // all but the top bit of the exponent

  // Bytes 1 and 3 of each lane, as two halves.
  template <class U32>
  static OUZEL_INLINE U32 halves_of_odd_bytes(U32 word) {
    typedef int16_t I16 __attribute__((vector_size(sizeof word)));
    return U32(I16(word) >> 1 & int16_t(kHalfBits));
  }
};

// E2M1, lowest nibble first. Twice its values are integers, which is how they are multiplied.
struct Fp4 {
  static constexpr std::string_view kName = "FP4";
  static constexpr size_t kValues = 32, kBytes = 16;
  static constexpr bool kHasPlanes = true;
  static constexpr float kPerHalf = 0x1p14f;
  using Input = EvenOddBlock;

  template <class Isa>
  static OUZEL_INLINE void unpack_planes(const WeightRows& weights, Spread spread, Rows rows,
                                         auto emit) {
    for_each_scaled<Isa, 32>(weights, spread, [&](size_t column, auto scale) OUZEL_INLINE_LAMBDA {
      typename Isa::U32 packed[4];
      gather_words<Isa, 4>(rows, column / 2, packed);
      Codes<Isa, 5> out;
      out.scale[0] = scale * 0.5f;
      out.offset[0] = scale * -6.f;
      OUZEL_UNROLL
      for (int i = 0; i < 8; ++i) {
        out.words[i] = Isa::look_up_bytes(kCodes, bits_of_bytes<4>(packed[i / 2], i % 2 * 4));
      }
      emit(out);
    });
  }

  template <class Isa>
  static OUZEL_INLINE void decode_row(const WeightRows& row, float* out) {
    decode_minifloats<Isa, Fp4>(row, out);
  }

  static OUZEL_INLINE void widen_to_halves(const uint8_t* codes, uint16_t (&halves)[32]) {
    uint32_t pairs[kBytes];
    for (size_t i = 0; i < kBytes; ++i) {
      const uint32_t nibbles = codes[i] | codes[i] << 12;  // at bits 0 and 16
      pairs[i] = (nibbles & 0x70007) << 9 | (nibbles & 0x80008) << 12;
    }
    std::memcpy(halves, pairs, sizeof pairs);
  }

 private:
  // 2 * value + 12, since codes without a sign are cheaper to multiply.
  static constexpr uint8_t kCodes[] = {12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0};
};

}  // namespace ouzel
