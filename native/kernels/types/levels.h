// IQ4 and MXFP4, whose 4-bit codes each pick one of 16 uneven levels.
#pragma once

#include "codebooks.h"
#include "kernels/types/unpacked.h"

namespace ouzel {

// What these types share. The levels of their codebook become codes of kBits bits.
template <class Book, int kBits>
struct Levels {
  using Input = Int8Block;
  template <class Isa>
  using Block = Codes<Isa, kBits>;

  // 16 bytes, with the first 16 codes in their low nibbles.
  template <class Isa>
  static OUZEL_INLINE Block<Isa> look_up(const auto& rows, size_t at, typename Isa::F32 scale) {
    static constexpr ByteTable kTable =
        byte_table([](int i) { return Book::kLevels[i] + Block<Isa>::kCentre; });
    Block<Isa> out;
    out.scale[0] = scale;
    unpack_nibbles(rows, at, out.words);
    OUZEL_UNROLL
    for (auto& word : out.words) word = Isa::look_up_bytes(&kTable, word);
    return out;
  }
};

struct IQ4_NL : Levels<codebooks::IQ4_NL, 8> {  // scale, 32 codes
  static constexpr std::string_view kName = "IQ4_NL";
  static constexpr size_t kValues = 32, kBytes = 18;

  template <class Isa>
  static OUZEL_INLINE void unpack(const auto& rows, size_t at, auto emit) {
    emit(look_up<Isa>(rows, at + 2, rows.half(at)));
  }
};

// Scale; eight 6-bit scales, centred on 32, as their high bit pairs and their nibbles; 256 codes.
struct IQ4_XS : Levels<codebooks::IQ4_NL, 8> {
  static constexpr std::string_view kName = "IQ4_XS";
  static constexpr size_t kValues = 256, kBytes = 136;

  template <class Isa>
  static OUZEL_INLINE void unpack(const auto& rows, size_t at, auto emit) {
    const auto scale = Isa::low_halves(rows.word(at));
    auto high = rows.word(at) >> 12, low = rows.word(at + 4);
    OUZEL_ROLLED
    for (size_t part = 0; part < 8; ++part, high >>= 2, low >>= 4) {
      const auto factor = to_floats<Isa>(typename Isa::I32((high & 48) | (low & 15)) - 32);
      emit(look_up<Isa>(rows, at + 8 + 16 * part, scale * factor));
    }
  }
};

struct MXFP4 : Levels<codebooks::MXFP4, 5> {  // a byte e for the scale 2^(e - 128), and 32 codes
  static constexpr std::string_view kName = "MXFP4";
  static constexpr size_t kValues = 32, kBytes = 17;

  template <class Isa>
  static OUZEL_INLINE void unpack(const auto& rows, size_t at, auto emit) {
    const auto e = typename Isa::I32(rows.byte(at));
    emit(look_up<Isa>(rows, at + 1, typename Isa::F32(e < 2 ? (e + 1) << 21 : (e - 1) << 23)));
  }
};

}  // namespace ouzel
