// NVFP4: E2M1 codes, with an E4M3 scale for each 16. The tensor's own factor is not applied here.
#pragma once

#include "kernels/types/minifloats.h"

namespace ouzel {

// Half the magnitude of the E4M3 in one byte of each lane. Read as if it were normal, a subnormal
// is 2^-8 more than half its value, and only there is the corrected reading the smaller one.
template <class Isa>
OUZEL_INLINE typename Isa::F32 halved_e4m3(typename Isa::U32 word, int index) {
  const auto moved = index < 3 ? word << (20 - 8 * index) : word >> 4;
  const auto normal = typename Isa::F32((moved & 0x7f << 20) + (119 << 23));
  return Isa::min(normal, Isa::fma(normal, Isa::splat(2), Isa::splat(-0x1p-7f)));
}

// As GGUF has it: four scales, and then for each 8 bytes, with its first 8 codes in their low
// nibbles. A scale has no sign, and its NaN reads as zero.
struct NVFP4 {
  static constexpr std::string_view kName = "NVFP4";
  static constexpr size_t kValues = 64, kBytes = 36;
  using Input = Int8Block;
  template <class Isa>
  using Block = Codes<Isa, 5, 2>;

  template <class Isa>
  static OUZEL_INLINE void unpack(const auto& rows, size_t at, auto emit) {
    using U32 = typename Isa::U32;
    typedef uint8_t U8 __attribute__((vector_size(sizeof(U32))));
    U32 scales = rows.word(at);
    scales &= ~U32(U8(scales) == 0x7f);
    OUZEL_ROLLED
    for (size_t from = at + 4; from < at + kBytes; from += 16, scales >>= 16) {
      Block<Isa> out;
      out.scale[0] = halved_e4m3<Isa>(scales, 0), out.scale[1] = halved_e4m3<Isa>(scales, 1);
      OUZEL_UNROLL
      for (int i = 0; i < 8; ++i) {
        const U32 packed = rows.word(from + i / 4 * 8 + i % 2 * 4);
        out.words[i] = Isa::look_up_bytes(Fp4::kCodes, bits_of_bytes<4>(packed, i / 2 % 2 * 4));
      }
      emit(out);
    }
  }
};

// As safetensors have it: the codes of Fp4, and a plane of scales.
struct Fp4By16 {
  static constexpr std::string_view kName = "FP4_16";
  static constexpr size_t kValues = 32, kBytes = 16;
  static constexpr bool kHasPlanes = true;
  using Input = EvenOddBlock;
  template <class Isa>
  using Block = Codes<Isa, 5, 2>;

  template <class Isa>
  static OUZEL_INLINE void unpack_planes(const WeightRows& weights, const Chunk& chunk,
                                         const BandLanes<Isa>& rows, auto emit) {
    const size_t row_bytes = weights.columns / kGroupValues;
    const RowAddresses<Isa> plane(weights.scales + chunk.first_column / kGroupValues, row_bytes,
                                  chunk.first_row + rows.first, weights.count);
    const size_t blocks = (chunk.end_column - chunk.first_column) / kValues;
    for (size_t first = 0; first < blocks; first += 8) {
      OUZEL_UNROLL
      for (const uint8_t* row : plane.rows) {
        __builtin_prefetch(row + 2 * first + 2 * kBandRows * row_bytes);
      }
      typename Isa::U32 gathered[4];
      Isa::gather4(plane.rows, 2 * first, gathered);
      const size_t count = at_most(8, blocks - first);
      OUZEL_ROLLED
      for (size_t i = 0; i < count; ++i) {
        const auto scales = gathered[i / 2] >> uint32_t(i % 2 * 16);
        Block<Isa> out;
        out.scale[0] = halved_scale<Isa>(scales, 0), out.scale[1] = halved_scale<Isa>(scales, 1);
        Fp4::look_up<Isa>(rows, (first + i) * kBytes, out.words);
        emit(out);
      }
    }
  }

  template <class Isa>
  static OUZEL_INLINE void decode_row(const WeightRows& row, float* out) {
    for (size_t column = 0; column < row.columns; column += kValues) {
      const auto scales = typename Isa::U32{} + load<uint16_t>(row.scales + column / kGroupValues);
      uint16_t halves[kValues];
      Fp4::widen_to_halves(row.data + column / 2, halves);
      OUZEL_UNROLL
      for (size_t i = 0; i < kValues; i += Isa::kLanes) {
        const auto scale = halved_scale<Isa>(scales, i / kGroupValues) * (2 * Fp4::kPerHalf);
        store(out + column + i, Isa::load_halves(halves + i) * scale);
      }
    }
  }

 private:
  static constexpr size_t kGroupValues = 16;

  template <class Isa>
  static OUZEL_INLINE typename Isa::F32 halved_scale(typename Isa::U32 word, int index) {
    const auto sign = word << (24 - 8 * index) & 0x80000000;
    return typename Isa::F32(typename Isa::U32(halved_e4m3<Isa>(word, index)) | sign);
  }
};

}  // namespace ouzel
