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

// E4M3. Its values span 18 bits, which no 8-bit product holds, so it takes float activations. The
// two codes for NaN, which no quantizer writes, read as 480 and -480.
struct Fp8 {
  static constexpr std::string_view kName = "FP8";
  static constexpr size_t kValues = 16, kBytes = 16;
  static constexpr bool kHasPlanes = true;
  static constexpr float kPerHalf = 0x1p8f;
  using Input = FloatBlock;
  template <class Isa>
  using Block = ScaledFloats<Isa>;

  template <class Isa>
  static OUZEL_INLINE void unpack_planes(const WeightRows& weights, const Chunk& chunk,
                                         const BandLanes<Isa>& rows, auto emit) {
    const size_t columns = chunk.end_column - chunk.first_column;
    for_each_scaled<Isa, kValues>(
        weights, chunk, rows.first, [&](size_t column, auto scale, auto) OUZEL_INLINE_LAMBDA {
          unpack<Isa>(rows, column, [&](const Floats<Isa>& block) OUZEL_INLINE_LAMBDA {
            if (column < columns) emit(Block<Isa>{block, scale * kPerHalf});
            column += Input::kValues;
          });
        });
  }

  // Emits 16 columns as the float16s with the same bits, which are kPerHalf times too small.
  template <class Isa>
  static OUZEL_INLINE void unpack(const auto& rows, size_t at, auto emit) {
    OUZEL_UNROLL
    for (int block = 0; block < 2; ++block) {
      Floats<Isa> out;
      OUZEL_UNROLL
      for (int i = 0; i < 8; ++i) {
        const auto word = rows.word(at + 8 * block + i / 4 * 4);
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
  using Block = Codes<Isa, 5>;

  template <class Isa>
  static OUZEL_INLINE void unpack_planes(const WeightRows& weights, const Chunk& chunk,
                                         const BandLanes<Isa>& rows, auto emit) {
    for_each_scaled<Isa, kValues>(weights, chunk, rows.first,
                                  [&](size_t column, auto scale, auto) OUZEL_INLINE_LAMBDA {
                                    Block<Isa> out;
                                    out.scale[0] = scale * 0.5f;
                                    look_up<Isa>(rows, column / 2, out.words);
                                    emit(out);
                                  });
  }

  template <class Isa>
  static OUZEL_INLINE void look_up(const auto& rows, size_t at, typename Isa::U32 (&words)[8]) {
    OUZEL_UNROLL
    for (int i = 0; i < 8; ++i) {
      words[i] = Isa::look_up_bytes(kCodes, bits_of_bytes<4>(rows.word(at + i / 2 * 4), i % 2 * 4));
    }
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

  // Twice the value, plus the centre.
  static constexpr uint8_t kCodes[] = {16, 17, 18, 19, 20, 22, 24, 28,
                                       16, 15, 14, 13, 12, 10, 8,  4};
};

}  // namespace ouzel
