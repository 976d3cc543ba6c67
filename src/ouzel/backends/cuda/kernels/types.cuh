// The weight types. `ouzel.formats` defines each, and says how its block is laid out.
//
// A quantized type unpacks the four weights from 16 * run + 4 * part on. A float type gives the
// value of the lowest bits of a word.
#pragma once

#include "bytes.cuh"
#include "generated.cuh"  // kCodebook: the signed bytes of the type at hand

// Four unpacked weights: weight = scale * code + offset
struct Four {
  unsigned codes;  // signed bytes
  float scale, offset = 0;
};

// The traits of a type. kGroup weights share a scale. With kHasPlanes, further scales lie apart.
template <int kBlockValues, int kBlockBytes, int kGroupValues = 32, bool kOffsets = false,
          bool kPlanes = false>
struct Quantized {
  static constexpr int kValues = kBlockValues, kBytes = kBlockBytes, kGroup = kGroupValues;
  static constexpr bool kIsFloat = false, kHasOffsets = kOffsets, kHasPlanes = kPlanes;
};

template <int kValueBytes, bool kPlanes = false>
struct Floating {
  static constexpr int kValues = 1, kBytes = kValueBytes;
  static constexpr bool kIsFloat = true, kHasOffsets = false, kHasPlanes = kPlanes;
};

INLINE unsigned centred(unsigned codes, int middle) {
  return (codes + (128 - middle) * kOnes) ^ 128 * kOnes;
}

// These make a byte of each of the lowest four bits, or fields.
INLINE unsigned spread_bits(unsigned bits) { return (bits & 15) * 0x00204081 & kOnes; }
template <int kBits>
INLINE unsigned spread(unsigned bits) {
  constexpr unsigned kEven = ((1 << kBits) - 1) * 0x10001;
  const unsigned pairs = __byte_perm(bits, bits >> 2 * kBits, 0x5410);
  return (pairs & kEven) | (pairs << (8 - kBits) & kEven << 8);
}

// A lane's four codes, from one stream of bits that starts with the lowest.
template <int kBits>
INLINE unsigned streamed(Bytes b, int offset, int run, int part) {
  const int skipped = 4 * kBits * part;
  return spread<kBits>(b.word(offset + 2 * kBits * run + skipped / 8) >> skipped % 8);
}

INLINE unsigned five_bits(Bytes b, int offset, int run, int part) {
  const unsigned high = spread_bits(b.word(offset) >> (16 * run + 4 * part));
  return high << 4 | b.fields<4, 16>(offset + 4, run, part);
}

// The 6-bit scale and minimum of Q4_K and Q5_K.
INLINE Four in_group(unsigned codes, Bytes b, int group) {
  const auto factor = [&](int which) {
    const unsigned first = b.byte(4 + 4 * which + group % 4);
    return group < 4 ? first & 63 : first >> 6 << 4 | b.field<4, 4>(12, 4 * which + group % 4);
  };
  return {codes, b.half(0) * factor(0), -b.half(2) * factor(1)};
}

// Looks up four codes in a codebook of 16. A permutation chooses among 8 bytes, so this takes
// three.
INLINE unsigned levels(unsigned codes) {
  const unsigned nibbles = __byte_perm(codes | codes >> 4, 0, 0x4420), within = nibbles & 0x7777;
  return __byte_perm(__byte_perm(kCodebook[0], kCodebook[1], within),
                     __byte_perm(kCodebook[2], kCodebook[3], within),
                     0x3210 | (nibbles & 0x8888) >> 1);
}

// `signs` are those of eight weights. No entry of these codebooks is 0, so nothing carries.
INLINE unsigned with_signs(unsigned entry, unsigned signs, int part) {
  const unsigned negative = spread_bits(signs >> 4 * (part & 1));
  return (entry ^ negative * 255) + negative;
}

INLINE unsigned half_entry(unsigned code, int part) { return kCodebook[2 * code + (part & 1)]; }
INLINE unsigned even_signs(unsigned bits) { return (bits & 127) | __popc(bits & 127) << 7; }
INLINE float odd(unsigned factor) { return 2 * factor + 1; }
INLINE int eight(int run, int part) { return 2 * run + (part >> 1); }  // which eight weights

// IQ1's weights, times eight. Each is an eighth above or below its entry.
INLINE unsigned shifted(unsigned code, bool is_down, int part) {
  const unsigned biased = (half_entry(code, part) << 3 & 0xf8 * kOnes) ^ 128 * kOnes;
  return (is_down ? biased - kOnes : biased + kOnes) ^ 128 * kOnes;
}

#define UNPACK static INLINE Four unpack(Bytes b, int run, int part)
#define VALUE static INLINE float value(unsigned bits)

struct F32 : Floating<4> {
  VALUE { return __uint_as_float(bits); }
};

struct F16 : Floating<2> {
  VALUE { return from_half(bits); }
};

struct BF16 : Floating<2> {
  VALUE { return __uint_as_float(bits << 16); }
};

struct FP8 : Floating<1, true> {
  VALUE { return from_e4m3(bits); }
};

struct Q8_0 : Quantized<32, 34> {
  UNPACK { return {b.word(2 + 16 * run, part), b.half(0)}; }
};

struct Q4_0 : Quantized<32, 18> {
  UNPACK {  // a code in the high nibble needs no shift to get its sign
    return {(b.word(2, part) << 4 * (1 - run) & 240 * kOnes) ^ 128 * kOnes, b.half(0) * 0.0625f};
  }
};

struct Q4_1 : Quantized<32, 20, 32, true> {
  UNPACK { return {b.fields<4, 16>(4, run, part), b.half(0), b.half(2)}; }
};

struct Q5_0 : Quantized<32, 22> {
  UNPACK { return {centred(five_bits(b, 2, run, part), 16), b.half(0)}; }
};

struct Q5_1 : Quantized<32, 24, 32, true> {
  UNPACK { return {five_bits(b, 4, run, part), b.half(0), b.half(2)}; }
};

struct Q2_0 : Quantized<64, 18> {
  UNPACK { return {centred(spread<2>(b.word(2 + 4 * run) >> 8 * part), 1), b.half(0)}; }
};

struct Q2_K : Quantized<256, 84, 16, true> {
  UNPACK {
    const unsigned factors = b.byte(run), codes = b.fields<2, 32>(16, run, part);
    return {codes, b.half(80) * (factors & 15), -b.half(82) * (factors >> 4)};
  }
};

struct Q3_K : Quantized<256, 110, 16> {
  UNPACK {
    const unsigned codes = b.fields<1, 32>(0, run, part) << 2 | b.fields<2, 32>(32, run, part);
    const int factor = b.field<2, 4>(104, run) << 4 | b.field<4, 8>(96, run);
    return {centred(codes, 4), b.half(108) * (factor - 32)};
  }
};

struct Q4_K : Quantized<256, 144, 32, true> {
  UNPACK { return in_group(b.fields<4, 32>(16, run, part), b, run / 2); }
};

struct Q5_K : Quantized<256, 176, 32, true> {
  UNPACK {
    const unsigned codes = b.fields<1, 32>(16, run, part) << 4 | b.fields<4, 32>(48, run, part);
    return in_group(codes, b, run / 2);
  }
};

struct Q6_K : Quantized<256, 210, 16> {
  UNPACK {
    const unsigned codes = b.fields<2, 32>(128, run, part) << 4 | b.fields<4, 64>(0, run, part);
    return {centred(codes, 32), b.half(208) * (signed char)b.byte(192 + run)};
  }
};

struct IQ4_NL : Quantized<32, 18> {
  UNPACK { return {levels(b.fields<4, 16>(2, run, part)), b.half(0)}; }
};

struct IQ4_XS : Quantized<256, 136> {
  UNPACK {
    const int factor = b.field<2>(2, run / 2) << 4 | b.field<4>(4, run / 2);
    return {levels(b.fields<4, 16>(8, run, part)), b.half(0) * (factor - 32)};
  }
};

struct MXFP4 : Quantized<32, 17> {
  UNPACK {
    const unsigned exponent = b.byte(0);
    const unsigned bits = exponent < 2 ? 1 << (21 + exponent) : (exponent - 1) << 23;
    return {levels(b.fields<4, 16>(1, run, part)), __uint_as_float(bits)};
  }
};

struct IQ3_XXS : Quantized<256, 98> {
  UNPACK {
    const unsigned rest = b.word(66 + run / 2 * 4), entry = kCodebook[b.byte(2 + 4 * run + part)];
    const unsigned signs = even_signs(rest >> 7 * eight(run % 2, part));
    return {with_signs(entry, signs, part), b.half(0) * 0.25f * odd(rest >> 28)};
  }
};

struct IQ3_S : Quantized<256, 110> {
  UNPACK {
    const unsigned code = b.byte(2 + 4 * run + part) | (b.field<4>(66, run) >> part & 1) << 8;
    const unsigned codes = with_signs(kCodebook[code], b.byte(74 + eight(run, part)), part);
    return {codes, b.half(0) * odd(b.field<4>(106, run / 2))};
  }
};

struct IQ2_S : Quantized<256, 82, 16> {
  UNPACK {
    const int index = eight(run, part);
    const unsigned entry = half_entry(b.byte(2 + index) | b.field<2>(66, index) << 8, part);
    const float scale = b.half(0) * 0.125f * odd(b.field<4>(74, run));
    return {with_signs(entry, b.byte(34 + index), part), scale};
  }
};

struct IQ2_XS : Quantized<256, 74, 16> {
  UNPACK {
    const unsigned bits = b.pair(2 + 2 * eight(run, part));
    const float scale = b.half(0) * 0.125f * odd(b.field<4>(66, run));
    return {with_signs(half_entry(bits & 511, part), even_signs(bits >> 9), part), scale};
  }
};

struct IQ2_XXS : Quantized<256, 66> {
  UNPACK {
    const int index = eight(run % 2, part);
    const unsigned entry = half_entry(b.byte(2 + run / 2 * 8 + index), part);
    const unsigned rest = b.word(6 + run / 2 * 8), signs = even_signs(rest >> 7 * index);
    return {with_signs(entry, signs, part), b.half(0) * 0.125f * odd(rest >> 28)};
  }
};

struct IQ1_S : Quantized<256, 50> {
  UNPACK {
    const unsigned rest = b.pair(34 + run / 2 * 2), high = rest >> 3 * eight(run % 2, part) & 7;
    const unsigned codes = shifted(b.byte(2 + eight(run, part)) | high << 8, rest >> 15, part);
    return {codes, b.half(0) * odd(rest >> 12 & 7) * 0.125f};
  }
};

struct IQ1_M : Quantized<256, 56, 16> {
  UNPACK {
    const unsigned rest = b.field<4>(32, eight(run, part));
    const unsigned codes = shifted(b.byte(eight(run, part)) | (rest & 7) << 8, rest >> 3, part);
    const unsigned scale =
        b.byte(49) >> 4 | (b.byte(51) & 240) | b.byte(53) >> 4 << 8 | b.byte(55) >> 4 << 12;
    return {codes, from_half(scale) * odd(b.pair(48 + run / 4 * 2) >> run % 4 * 3 & 7) * 0.125f};
  }
};

template <int kBits>
struct Affine : Quantized<32, 4 * kBits, 32, true, true> {
  UNPACK { return {streamed<kBits>(b, 0, run, part), 1}; }
};

using AFFINE2 = Affine<2>;
using AFFINE3 = Affine<3>;
using AFFINE4 = Affine<4>;
using AFFINE5 = Affine<5>;
using AFFINE6 = Affine<6>;

struct AFFINE8 : Quantized<32, 32, 32, true, true> {
  UNPACK { return {b.word(16 * run, part) ^ 128 * kOnes, 1, 128}; }
};

template <int kGroup>
struct Fp4 : Quantized<32, 16, kGroup, false, true> {
  UNPACK { return {levels(streamed<4>(b, 0, run, part)), 0.5f}; }
};

using FP4 = Fp4<32>;
using FP4_16 = Fp4<16>;

struct NVFP4 : Quantized<64, 36, 16> {
  UNPACK {
    const unsigned codes = b.word(4 + 8 * run, part % 2) >> part / 2 * 4 & 15 * kOnes;
    return {levels(codes), b.byte(run) == 127 ? 0 : from_e4m3(b.byte(run) & 127) * 0.5f};
  }
};
