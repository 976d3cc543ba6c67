// The K-quants: superblocks of 256 weights, whose small integer scales share a float16 one.
#pragma once

#include "kernels/types/unpacked.h"

namespace ouzel {

// Sixteen bytes with a scale under a minimum; two runs of 32 bytes, each with four times 32 codes;
// the float16 scale and minimum.
struct Q2_K {
  static constexpr std::string_view kName = "Q2_K";
  static constexpr size_t kValues = 256, kBytes = 84;
  using Input = Int8Block;
  template <class Isa>
  using Block = Codes<Isa, 2, 2, true>;

  template <class Isa>
  static OUZEL_INLINE void unpack(const auto& rows, size_t at, auto emit) {
    const auto tail = rows.word(at + 80);
    const auto scale = Isa::low_halves(tail), minimum = Isa::low_halves(tail >> 16);

    OUZEL_ROLLED
    for (size_t half = 0; half < 2; ++half) {
      OUZEL_UNROLL
      for (int part = 0; part < 4; ++part) {
        const auto bytes = typename Isa::I32(rows.word(at + 8 * half + part / 2 * 4));
        Block<Isa> out;
        OUZEL_UNROLL
        for (int group = 0; group < 2; ++group) {
          const int bit = part % 2 * 16 + group * 8;
          out.scale[group] = scale * to_floats<Isa>(bytes >> bit & 15);
          out.minimum[group] = minimum * to_floats<Isa>(bytes >> (bit + 4) & 15);
        }
        OUZEL_UNROLL
        for (int i = 0; i < 8; ++i) {
          out.words[i] = bits_of_bytes<2>(rows.word(at + 16 + 32 * half + 4 * i), 2 * part);
        }
        emit(out);
      }
    }
  }
};

// 32 bytes of third bits; the low bit pairs, as in Q2_K; sixteen 6-bit scales in 12 bytes; the
// float16 scale. Codes are centred on 4, and scales on 32.
struct Q3_K {
  static constexpr std::string_view kName = "Q3_K";
  static constexpr size_t kValues = 256, kBytes = 110;
  static constexpr bool kEndsWithScale = true;
  using Input = Int8Block;
  template <class Isa>
  using Block = Codes<Isa, 3, 2>;

  template <class Isa>
  static OUZEL_INLINE void unpack(const auto& rows, size_t at, auto emit) {
    typename Isa::U32 tail[3], third[8];
    OUZEL_UNROLL
    for (int i = 0; i < 3; ++i) tail[i] = rows.word(at + 96 + 4 * i);
    OUZEL_UNROLL
    for (int i = 0; i < 8; ++i) third[i] = rows.word(at + 4 * i);
    const auto scale = rows.half(at + 108);

    OUZEL_ROLLED
    for (size_t half = 0; half < 2; ++half) {
      OUZEL_UNROLL
      for (int part = 0; part < 4; ++part) {
        const auto scales = bits_of_bytes<4>(tail[part / 2], 0) | high_bits<2>(tail[2], part & 2);
        Block<Isa> out;
        OUZEL_UNROLL
        for (int group = 0; group < 2; ++group) {
          out.scale[group] = scale * (byte_as_float<Isa>(scales, part % 2 * 2 + group) - 32.f);
        }
        OUZEL_UNROLL
        for (int i = 0; i < 8; ++i) {
          out.words[i] = bits_of_bytes<2>(rows.word(at + 32 + 32 * half + 4 * i), 2 * part) |
                         high_bits<1, 2>(third[i], part);
        }
        emit(out);
      }
      for (auto& word : tail) word >>= 4;
      for (auto& word : third) word >>= 4;
    }
  }
};

// Scale and minimum; eight 6-bit scales and minimums in 12 bytes; 32 bytes of fifth bits, if kBits
// is 5; then four runs of 32 bytes, each with 32 codes in its low nibbles and 32 in its high ones.
template <int kBits>
struct NibblesK {
  static constexpr std::string_view kName = kBits == 4 ? "Q4_K" : "Q5_K";
  static constexpr size_t kValues = 256, kBytes = 16 + 32 * kBits;
  using Input = Int8Block;
  template <class Isa>
  using Block = Codes<Isa, kBits, 1, true>;

  template <class Isa>
  static OUZEL_INLINE void unpack(const auto& rows, size_t at, auto emit) {
    using U32 = typename Isa::U32;
    const U32 header[4] = {rows.word(at), rows.word(at + 4), rows.word(at + 8), rows.word(at + 12)};
    const auto scale = Isa::low_halves(header[0]), minimum = Isa::low_halves(header[0] >> 16);
    // One byte for each 32 weights.
    const U32 scales[2] = {bits_of_bytes<6>(header[1], 0),
                           bits_of_bytes<4>(header[3], 0) | high_bits<2>(header[1], 6)};
    const U32 minimums[2] = {bits_of_bytes<6>(header[2], 0),
                             bits_of_bytes<4>(header[3], 4) | high_bits<2>(header[2], 6)};

    OUZEL_UNROLL
    for (int part = 0; part < 8; ++part) {
      Block<Isa> out;
      out.scale[0] = scale * byte_as_float<Isa>(scales[part / 4], part % 4);
      out.minimum[0] = minimum * byte_as_float<Isa>(minimums[part / 4], part % 4);
      OUZEL_UNROLL
      for (int i = 0; i < 8; ++i) {
        const U32 packed = rows.word(at + kBytes - 128 + part / 2 * 32 + 4 * i);
        out.words[i] = bits_of_bytes<4>(packed, part % 2 * 4);
        if constexpr (kBits == 5) out.words[i] |= high_bits<1>(rows.word(at + 16 + 4 * i), part);
      }
      emit(out);
    }
  }
};

using Q4_K = NibblesK<4>;
using Q5_K = NibblesK<5>;

// 128 bytes of low nibbles; 64 bytes of high bit pairs; 16 signed scales; the float16 scale.
struct Q6_K {
  static constexpr std::string_view kName = "Q6_K";
  static constexpr size_t kValues = 256, kBytes = 210;
  static constexpr bool kEndsWithScale = true;
  using Input = Int8Block;
  template <class Isa>
  using Block = Codes<Isa, 6, 2>;

  template <class Isa>
  static OUZEL_INLINE void unpack(const auto& rows, size_t at, auto emit) {
    const auto scale = rows.half(at + 208);
    OUZEL_ROLLED
    for (size_t half = 0; half < 2; ++half) {
      OUZEL_UNROLL
      for (int part = 0; part < 4; ++part) {
        Block<Isa> out;
        const auto scales = rows.word(at + 192 + 8 * half + part / 2 * 4);
        OUZEL_UNROLL
        for (int group = 0; group < 2; ++group) {
          const auto on_top = scales << (24 - part % 2 * 16 - group * 8);
          out.scale[group] = scale * to_floats<Isa>(typename Isa::I32(on_top) >> 24);
        }
        OUZEL_UNROLL
        for (int i = 0; i < 8; ++i) {
          const auto low = rows.word(at + 64 * half + part % 2 * 32 + 4 * i);
          const auto high = rows.word(at + 128 + 32 * half + 4 * i);
          out.words[i] = bits_of_bytes<4>(low, part / 2 * 4) | high_bits<2>(high, 2 * part);
        }
        emit(out);
      }
    }
  }
};

}  // namespace ouzel
