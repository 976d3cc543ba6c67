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
  static OUZEL_INLINE void unpack(Rows rows, size_t at, auto emit) {
    using I32 = typename Isa::I32;
    typename Isa::U32 scales[4], packed[8] = {};
    gather_words<Isa, 4>(rows, at, scales);
    const auto tail = Isa::gather(rows, at + 80);
    const auto scale = Isa::low_halves(tail), minimum = -Isa::low_halves(tail >> 16);

    OUZEL_ROLLED
    for (int part = 0; part < 8; ++part) {
      if (part % 4 == 0) gather_words<Isa, 8>(rows, at + 16 + 8 * part, packed);
      const auto bytes = I32(scales[part / 2] >> part % 2 * 16);
      Codes<Isa, 2, 2> out;
      OUZEL_UNROLL
      for (int group = 0; group < 2; ++group) {
        out.scale[group] = scale * to_floats<Isa>(bytes >> 8 * group & 15);
        out.offset[group] = minimum * to_floats<Isa>(bytes >> (8 * group + 4) & 15);
      }
      OUZEL_UNROLL
      for (int i = 0; i < 8; ++i) out.words[i] = bits_of_bytes<2>(packed[i], 0), packed[i] >>= 2;
      emit(out);
    }
  }
};

// 32 bytes of third bits; the low bit pairs, as in Q2_K; sixteen 6-bit scales in 12 bytes; the
// float16 scale. Codes are centred on 4, and scales on 32.
struct Q3_K {
  static constexpr std::string_view kName = "Q3_K";
  static constexpr size_t kValues = 256, kBytes = 110;
  using Input = Int8Block;

  template <class Isa>
  static OUZEL_INLINE void unpack(Rows rows, size_t at, auto emit) {
    typename Isa::U32 tail[4], third[8], packed[8];
    gather_words<Isa, 4>(rows, at + 96, tail);
    gather_words<Isa, 8>(rows, at, third);
    const auto scale = Isa::low_halves(tail[3]);

    OUZEL_ROLLED
    for (int half = 0; half < 2; ++half) {
      gather_words<Isa, 8>(rows, at + 32 + 32 * half, packed);
      OUZEL_UNROLL
      for (int part = 0; part < 4; ++part) {
        const auto scales = bits_of_bytes<4>(tail[part / 2], 0) | high_bits<2>(tail[2], part & 2);
        Codes<Isa, 3, 2> out;
        OUZEL_UNROLL
        for (int group = 0; group < 2; ++group) {
          const auto byte = typename Isa::I32(scales >> (part % 2 * 16 + group * 8) & 0xff);
          out.scale[group] = scale * to_floats<Isa>(byte - 32);
          out.offset[group] = out.scale[group] * -4.f;
        }
        OUZEL_UNROLL
        for (int i = 0; i < 8; ++i) {
          out.words[i] = bits_of_bytes<2>(packed[i], 2 * part) | high_bits<1, 2>(third[i], part);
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
  static OUZEL_INLINE void unpack(Rows rows, size_t at, auto emit) {
    using U32 = typename Isa::U32;
    U32 header[4], fifth[8], packed[8];
    gather_words<Isa, 4>(rows, at, header);
    if constexpr (kBits == 5) gather_words<Isa, 8>(rows, at + 16, fifth);
    const auto scale = Isa::low_halves(header[0]), minimum = -Isa::low_halves(header[0] >> 16);
    // One byte for each 32 weights.
    const U32 scales[2] = {bits_of_bytes<6>(header[1], 0),
                           bits_of_bytes<4>(header[3], 0) | high_bits<2>(header[1], 6)};
    const U32 minimums[2] = {bits_of_bytes<6>(header[2], 0),
                             bits_of_bytes<4>(header[3], 4) | high_bits<2>(header[2], 6)};

    OUZEL_UNROLL
    for (int part = 0; part < 8; ++part) {
      if (part % 2 == 0) gather_words<Isa, 8>(rows, at + kBytes - 128 + 16 * part, packed);
      const auto byte = [&](const U32* words) OUZEL_INLINE_LAMBDA {
        return to_floats<Isa>(typename Isa::I32(words[part / 4] >> part % 4 * 8 & 0xff));
      };
      Codes<Isa, kBits> out;
      out.scale[0] = scale * byte(scales);
      out.offset[0] = minimum * byte(minimums);
      OUZEL_UNROLL
      for (int i = 0; i < 8; ++i) {
        out.words[i] = bits_of_bytes<4>(packed[i], part % 2 * 4);
        if constexpr (kBits == 5) out.words[i] |= high_bits<1>(fifth[i], part);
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
  using Input = Int8Block;

  template <class Isa>
  static OUZEL_INLINE void unpack(Rows rows, size_t at, auto emit) {
    typename Isa::U32 scales[4], low[16], high[8];
    gather_words<Isa, 4>(rows, at + 192, scales);
    const auto scale = Isa::low_halves(Isa::gather(rows, at + 208));

    for (int half = 0; half < 2; ++half) {
      gather_words<Isa, 16>(rows, at + 64 * half, low);
      gather_words<Isa, 8>(rows, at + 128 + 32 * half, high);
      OUZEL_UNROLL
      for (int part = 0; part < 4; ++part) {
        Codes<Isa, 6, 2> out;
        OUZEL_UNROLL
        for (int group = 0; group < 2; ++group) {
          const auto on_top = scales[2 * half + part / 2] << (24 - part % 2 * 16 - group * 8);
          out.scale[group] = scale * to_floats<Isa>(typename Isa::I32(on_top) >> 24);
          out.offset[group] = out.scale[group] * -32.f;
        }
        OUZEL_UNROLL
        for (int i = 0; i < 8; ++i) {
          out.words[i] = bits_of_bytes<4>(low[part % 2 * 8 + i], part / 2 * 4) |
                         high_bits<2>(high[i], 2 * part);
        }
        emit(out);
      }
    }
  }
};

}  // namespace ouzel
