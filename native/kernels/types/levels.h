// IQ4 and MXFP4, whose 4-bit codes each pick one of 16 uneven levels.
#pragma once

#include <type_traits>

#include "codebooks.h"
#include "kernels/types/unpacked.h"

namespace ouzel {

// The levels of a codebook as codes of kBits bits: raised by kRaise, unless those are signed.
template <class Book, int kBits, int kRaise>
struct Levels {
  static constexpr ByteTable kTable = byte_table([](int i) { return Book::kLevels[i] + kRaise; });

  // 16 bytes, with the first 16 codes in their low nibbles.
  template <class Isa>
  static OUZEL_INLINE auto unpack(Rows rows, size_t at, typename Isa::F32 scale) {
    Codes<Isa, kBits, 1, kRaise != 0> out;
    out.scale[0] = scale;
    out.offset[0] = scale * -float(kRaise);
    typename Isa::U32 packed[4];
    gather_words<Isa, 4>(rows, at, packed);
    OUZEL_UNROLL
    for (int i = 0; i < 8; ++i) {
      out.words[i] = Isa::look_up_bytes(&kTable, bits_of_bytes<4>(packed[i % 4], i / 4 * 4));
    }
    return out;
  }
};

// IQ4's levels need all 8 bits: signed or not, whichever the instruction set multiplies fastest.
template <class Isa>
using WideLevels =
    std::conditional_t<Isa::kTakesUnsignedBytes, Levels<codebooks::IQ4_NL, kUnsignedByte, 128>,
                       Levels<codebooks::IQ4_NL, 8, 0>>;

struct IQ4_NL {  // scale, 32 codes
  static constexpr std::string_view kName = "IQ4_NL";
  static constexpr size_t kValues = 32, kBytes = 18;
  using Input = Int8Block;

  template <class Isa>
  static OUZEL_INLINE void unpack(Rows rows, size_t at, auto emit) {
    const auto scale = Isa::low_halves(Isa::gather(rows, at));
    emit(WideLevels<Isa>::template unpack<Isa>(rows, at + 2, scale));
  }
};

// Scale; eight 6-bit scales, centred on 32, as their high bit pairs and their nibbles; 256 codes.
struct IQ4_XS {
  static constexpr std::string_view kName = "IQ4_XS";
  static constexpr size_t kValues = 256, kBytes = 136;
  using Input = Int8Block;

  template <class Isa>
  static OUZEL_INLINE void unpack(Rows rows, size_t at, auto emit) {
    typename Isa::U32 header[4];
    gather_words<Isa, 4>(rows, at, header);
    const auto scale = Isa::low_halves(header[0]);
    auto high = header[0] >> 12, low = header[1];
    OUZEL_ROLLED
    for (size_t part = 0; part < 8; ++part, high >>= 2, low >>= 4) {
      const auto factor = to_floats<Isa>(typename Isa::I32((high & 48) | (low & 15)) - 32);
      emit(WideLevels<Isa>::template unpack<Isa>(rows, at + 8 + 16 * part, scale * factor));
    }
  }
};

struct MXFP4 {  // a byte e for the scale 2^(e - 128), and 32 codes
  static constexpr std::string_view kName = "MXFP4";
  static constexpr size_t kValues = 32, kBytes = 17;
  using Input = Int8Block;

  template <class Isa>
  static OUZEL_INLINE void unpack(Rows rows, size_t at, auto emit) {
    const auto e = typename Isa::I32(Isa::gather(rows, at) & 255);
    const auto scale = typename Isa::F32(e < 2 ? (e + 1) << 21 : (e - 1) << 23);
    emit(Levels<codebooks::MXFP4, 5, 12>::unpack<Isa>(rows, at + 1, scale));
  }
};

}  // namespace ouzel
