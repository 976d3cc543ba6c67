// The instruction set of any CPU, and the definition of what the others must do.
// What another set inherits from it must be inlined: simd.h says why.
#pragma once

#include "kernels/simd.h"

namespace ouzel {

template <bool kFuses>
struct Portable {
  static constexpr std::string_view kName = "portable";
  static constexpr size_t kLanes = 4, kRegisters = 16;
  static constexpr size_t kDotWords = 4;  // how many `dot` takes at once
  static constexpr bool kHasFma = kFuses;
  static constexpr bool kTakesUnsignedBytes = false;  // whether `dot` does, for codes of 8 bits
  using F32 = float __attribute__((vector_size(16)));
  using I32 = int32_t __attribute__((vector_size(16)));
  using U32 = uint32_t __attribute__((vector_size(16)));

  static OUZEL_INLINE F32 splat(float x) { return F32{x, x, x, x}; }
  static OUZEL_INLINE I32 splat_word(const void* from) { return I32{} + load<int32_t>(from); }
  static F32 fma(F32 a, F32 b, F32 c) {
    const auto lane = [&](int i) OUZEL_INLINE_LAMBDA { return __builtin_fmaf(a[i], b[i], c[i]); };
    return kFuses ? F32{lane(0), lane(1), lane(2), lane(3)} : a * b + c;
  }
  static OUZEL_INLINE F32 max(F32 a, F32 b) { return a > b ? a : b; }  // b, if either is NaN
  static OUZEL_INLINE F32 min(F32 a, F32 b) { return a < b ? a : b; }
  // Adds the upper half of the lanes to the lower, until one is left.
  static OUZEL_INLINE float add_lanes(F32 x) { return (x[0] + x[2]) + (x[1] + x[3]); }
  static OUZEL_INLINE float max_lane(F32 x) {
    x = max(x, F32{x[2], x[3], x[0], x[1]});
    return x[0] > x[1] ? x[0] : x[1];
  }

  // Stores at an aligned address, past the caches if the CPU can. Other threads see what was
  // stored after end_streams().
  static OUZEL_INLINE void stream(float* to, F32 x) { store(to, x); }
  static OUZEL_INLINE void end_streams() {}

  // Widens a byte for each lane.
  static OUZEL_INLINE U32 load_bytes(const uint8_t* from) {
    return U32{from[0], from[1], from[2], from[3]};
  }

  // Transposes 16 bytes of each row: lane i of out[j] is the word at rows[i] + at + 4 * j.
  static void gather4(const uint8_t* const* rows, size_t at, U32* out) {
    for (size_t j = 0; j < 4; ++j) {
      const auto word = [&](size_t i) { return load<uint32_t>(rows[i] + at + 4 * j); };
      out[j] = U32{word(0), word(1), word(2), word(3)};
    }
  }

  // Replaces each byte, which must be below 16, with that byte of the table.
  static OUZEL_NOINLINE U32 look_up_bytes(const void* table, U32 indices) {
    using U8 = uint8_t __attribute__((vector_size(16)));
    U8 bytes = U8(indices);
    for (size_t i = 0; i < sizeof bytes; ++i) {
      bytes[i] = static_cast<const uint8_t*>(table)[bytes[i]];
    }
    return U32(bytes);
  }

  // Looks up the low half of each lane for out[0], and its high half for out[1].
  static OUZEL_INLINE void look_up_words(const uint32_t* table, U32 indices, U32* out) {
    const U32 low = indices & 0xffff, high = indices >> 16;
    out[0] = U32{table[low[0]], table[low[1]], table[low[2]], table[low[3]]};
    out[1] = U32{table[high[0]], table[high[1]], table[high[2]], table[high[3]]};
  }

  // Four bits of each lane, from a multiple of four on, as its four bytes.
  static OUZEL_INLINE U32 spread_bits(U32 x, int first) {
    return (x >> first & 15) * 0x00204081 & 0x01010101;
  }

  // The float16 in the low half of each lane.
  static F32 low_halves(U32 x) {
    const U32 magnitude = (x & 0x7fff) << 13;
    const U32 special = U32(magnitude >= 0x0f800000) & 0x7f800000;  // infinity and NaN
    return F32(U32(F32(magnitude) * 0x1p112f) | special | (x & 0x8000) << 16);
  }

  static F32 load_halves(const uint16_t* from) {
    uint16_t halves[kLanes];  // `from` need not be aligned
    std::memcpy(halves, static_cast<const void*>(from), sizeof halves);
    return low_halves(U32{halves[0], halves[1], halves[2], halves[3]});
  }

  // Rounds to the nearest float16, which must not be infinite.
  static void store_halves(uint16_t* to, F32 x) {
    const U32 magnitude = U32(x) & 0x7fffffff;
    const U32 normal = (magnitude - (112u << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    const U32 subnormal = U32(F32(magnitude) + 0.5f) - 0x3f000000;
    U32 bits = magnitude < (113u << 23) ? subnormal : normal;
    bits = (magnitude > 0x7f800000 ? U32{} + 0x7e00 : bits) | (U32(x) >> 16 & 0x8000);
    for (size_t i = 0; i < kLanes; ++i) to[i] = uint16_t(bits[i]);
  }

  // Stores the 32 / kLanes vectors at `codes` as 32 bytes.
  static void store_bytes(int8_t* to, const I32* codes) {
    for (size_t i = 0; i < 32; ++i) to[i] = int8_t(codes[i / kLanes][i % kLanes]);
  }

  // A run of dot products starts at zero, and takes at most this many words. Until end_run gives
  // their sum, an instruction set may hold them in any form.
  template <int kBits>
  static constexpr size_t kRunWords = 8;
  static OUZEL_INLINE I32 end_run(I32 run) { return run; }

  // Adds to each lane's run the exact dot product of 4 * kDotWords weight codes with as many from
  // `x`. A code has kBits bits and no sign, except that codes of 8 bits are signed.
  template <int kBits>
  static I32 dot(I32 sum, const U32* codes, const int8_t* x) {
    using I16 = int16_t __attribute__((vector_size(16)));
    using U16 = uint16_t __attribute__((vector_size(16)));
    const auto even = [](U32 bytes) { return I16(U16(bytes) << 8) >> 8; };
    const auto odd = [](U32 bytes) { return I16(bytes) >> 8; };
    OUZEL_UNROLL
    for (size_t i = 0; i < kDotWords; ++i) {
      const U32 word = U32{} + load<uint32_t>(x + 4 * i);
      const U32 pairs = U32(even(codes[i]) * even(word) + odd(codes[i]) * odd(word));
      sum += (I32(pairs << 16) >> 16) + (I32(pairs) >> 16);
    }
    return sum;
  }
};

}  // namespace ouzel
