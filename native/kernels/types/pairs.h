// Codes of two bits, four neighbours to a byte, and GGUF's Q2_0, which has them under one scale.
#pragma once

#include "kernels/types/unpacked.h"

namespace ouzel {

// Splits two words into 32 codes, in the order of a ByFoursBlock.
template <class U32>
OUZEL_INLINE void unpack_bit_pairs(U32 first, U32 second, U32 (&words)[8]) {
  OUZEL_UNROLL
  for (int i = 0; i < 8; ++i) words[i] = bits_of_bytes<2>(i < 4 ? first : second, i % 4 * 2);
}

struct Q2_0 {  // scale, 64 codes centred on 1
  static constexpr std::string_view kName = "Q2_0";
  static constexpr size_t kValues = 64, kBytes = 18;
  using Input = ByFoursBlock;
  template <class Isa>
  using Block = Codes<Isa, 2>;

  // A block's centre is 2, and code - 1 is the opposite of (3 - code) - 2.
  template <class Isa>
  static OUZEL_INLINE void unpack(const auto& rows, size_t at, auto emit) {
    Block<Isa> out;
    out.scale[0] = -rows.half(at);
    OUZEL_UNROLL
    for (size_t from = 2; from < kBytes; from += 8) {
      unpack_bit_pairs(~rows.word(at + from), ~rows.word(at + from + 4), out.words);
      emit(out);
    }
  }

  template <class Isa>
  static OUZEL_INLINE void decode_row(const WeightRows& row, float* __restrict out) {
    const uint8_t* block = row.data;
    for (size_t column = 0; column < row.columns; column += kValues, block += kBytes) {
      const float scale = Isa::low_halves(typename Isa::U32{} + load<uint16_t>(block))[0];
      OUZEL_ROLLED
      for (size_t at = 2; at < kBytes; ++at) {
        for (int shift = 0; shift < 8; shift += 2) *out++ = scale * ((block[at] >> shift & 3) - 1);
      }
    }
  }
};

}  // namespace ouzel
