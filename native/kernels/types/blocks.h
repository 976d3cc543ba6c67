// GGUF's legacy types, which store 32 weights under one float16 scale.
#pragma once

#include "kernels/types/unpacked.h"

namespace ouzel {

struct Q8_0 {  // scale, 32 signed bytes
  static constexpr std::string_view kName = "Q8_0";
  static constexpr size_t kValues = 32, kBytes = 34;
  using Input = Int8Block;
  template <class Isa>
  using Block = Codes<Isa, 8>;

  template <class Isa>
  static OUZEL_INLINE void unpack(const auto& rows, size_t at, auto emit) {
    Block<Isa> out;
    out.scale[0] = rows.half(at);
    OUZEL_UNROLL
    for (int i = 0; i < 8; ++i)
      out.words[i] = rows.word(at + 2 + 4 * i) ^ out.kCentre * 0x01010101u;
    emit(out);
  }
};

// Scale; an offset, or else the codes are centred; 32 fifth bits, if kBits is 5; then 16 bytes,
// with the first 16 codes in their low nibbles.
template <int kBits, bool kStoresOffset>
struct Nibbles {
  static constexpr std::string_view kName =
      kBits == 4 ? (kStoresOffset ? "Q4_1" : "Q4_0") : (kStoresOffset ? "Q5_1" : "Q5_0");
  static constexpr size_t kValues = 32, kBytes = (kStoresOffset ? 4 : 2) + 4 * kBits;
  using Input = Int8Block;
  template <class Isa>
  using Block = Codes<Isa, kBits, 1, kStoresOffset>;

  template <class Isa>
  static OUZEL_INLINE void unpack(const auto& rows, size_t at, auto emit) {
    Block<Isa> out;
    if constexpr (kStoresOffset) {
      out.scale[0] = Isa::low_halves(rows.word(at));
      out.minimum[0] = -Isa::low_halves(rows.word(at) >> 16);
    } else {
      out.scale[0] = rows.half(at);
    }
    unpack_nibbles(rows, at + kBytes - 16, out.words);

    if constexpr (kBits == 5) {
      const auto fifth = rows.word(at + kBytes - 20);
      OUZEL_UNROLL
      for (int i = 0; i < 8; ++i) {  // the product spreads four bits over four bytes
        out.words[i] |= (fifth >> 4 * i & 15) * 0x02040810 & 0x10101010;
      }
    }
    emit(out);
  }
};

using Q4_0 = Nibbles<4, false>;
using Q4_1 = Nibbles<4, true>;
using Q5_0 = Nibbles<5, false>;
using Q5_1 = Nibbles<5, true>;

}  // namespace ouzel
