// AVX2 with FMA and F16C. portable/isa.h says what each operation does.
#pragma once

#include <immintrin.h>

#include "kernels/simd.h"

namespace ouzel {

struct Avx2 {
  static constexpr std::string_view kName = "avx2";
  static constexpr size_t kLanes = 8, kRegisters = 16, kDotWords = 1;
  static constexpr bool kHasFma = true, kTakesUnsignedBytes = false;
  using F32 = float __attribute__((vector_size(32)));
  using I32 = int32_t __attribute__((vector_size(32)));
  using U32 = uint32_t __attribute__((vector_size(32)));

  static OUZEL_INLINE F32 splat(float x) { return _mm256_set1_ps(x); }
  static OUZEL_INLINE F32 fma(F32 a, F32 b, F32 c) { return _mm256_fmadd_ps(a, b, c); }
  static OUZEL_INLINE F32 max(F32 a, F32 b) { return _mm256_max_ps(a, b); }
  static OUZEL_INLINE F32 min(F32 a, F32 b) { return _mm256_min_ps(a, b); }

  static OUZEL_INLINE float add_lanes(F32 x) {
    __m128 half = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
    half += _mm_movehl_ps(half, half);
    return half[0] + half[1];
  }

  static OUZEL_INLINE float max_lane(F32 x) {
    __m128 half = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    half = _mm_max_ps(half, _mm_movehl_ps(half, half));
    return _mm_max_ss(half, _mm_movehdup_ps(half))[0];
  }

  static OUZEL_INLINE void stream(float* to, F32 x) { _mm256_stream_ps(to, x); }
  static OUZEL_INLINE void end_streams() { _mm_sfence(); }

  static OUZEL_INLINE I32 splat_word(const void* from) {
    return I32(_mm256_set1_epi32(load<int32_t>(from)));
  }

  static OUZEL_INLINE U32 load_bytes(const uint8_t* from) {
    return U32(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(load<int64_t>(from))));
  }

  static OUZEL_INLINE void gather4(const uint8_t* const* rows, size_t at, U32* out) {
    const auto pair = [&](int i) OUZEL_INLINE_LAMBDA {
      return _mm256_set_m128i(load<__m128i>(rows[i + 4] + at), load<__m128i>(rows[i] + at));
    };
    const __m256i a = pair(0), b = pair(1), c = pair(2), d = pair(3);
    const __m256i ab_low = _mm256_unpacklo_epi32(a, b), ab_high = _mm256_unpackhi_epi32(a, b);
    const __m256i cd_low = _mm256_unpacklo_epi32(c, d), cd_high = _mm256_unpackhi_epi32(c, d);
    out[0] = U32(_mm256_unpacklo_epi64(ab_low, cd_low));
    out[1] = U32(_mm256_unpackhi_epi64(ab_low, cd_low));
    out[2] = U32(_mm256_unpacklo_epi64(ab_high, cd_high));
    out[3] = U32(_mm256_unpackhi_epi64(ab_high, cd_high));
  }

  static OUZEL_INLINE U32 look_up_bytes(const void* table, U32 indices) {
    const __m256i both = _mm256_broadcastsi128_si256(load<__m128i>(table));
    return U32(_mm256_shuffle_epi8(both, __m256i(indices)));
  }

  // `indices` should be in memory: loading one is cheaper than extracting it from a register.
  static OUZEL_INLINE void look_up_words(const uint32_t* table, const U32& indices, U32* out) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(&indices);
    OUZEL_UNROLL
    for (size_t half = 0; half < 2; ++half) {
      const uint8_t* entries[kLanes];
      OUZEL_UNROLL
      for (size_t i = 0; i < kLanes; ++i) {
        const uint16_t index = load<uint16_t>(bytes + 4 * i + 2 * half);
        entries[i] = reinterpret_cast<const uint8_t*>(table + index);
      }
      out[half] = gather(entries);
    }
  }

  static OUZEL_INLINE U32 spread_bits(U32 x, int first) {
    const U32 places = U32{0, 4, 8, 12, 0, 4, 8, 12} + first / 8;
    const U32 bytes = U32(_mm256_shuffle_epi8(__m256i(x), __m256i(places * 0x01010101)));
    return U32(_mm256_min_epu8(__m256i(bytes & 0x08040201u << first % 8), _mm256_set1_epi8(1)));
  }

  static OUZEL_INLINE F32 low_halves(U32 x) {
    const __m256i packed = _mm256_shuffle_epi8(__m256i(x), _mm256_set1_epi64x(0x0d0c090805040100));
    return _mm256_cvtph_ps(_mm256_castsi256_si128(_mm256_permute4x64_epi64(packed, 0x08)));
  }

  static OUZEL_INLINE F32 load_halves(const uint16_t* from) {
    return _mm256_cvtph_ps(load<__m128i>(from));
  }

  static OUZEL_INLINE void store_halves(uint16_t* to, F32 x) {
    store(to, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
  }

  static OUZEL_INLINE void store_bytes(int8_t* to, const I32* codes) {
    const __m256i bytes =
        _mm256_packs_epi16(_mm256_packs_epi32(__m256i(codes[0]), __m256i(codes[1])),
                           _mm256_packs_epi32(__m256i(codes[2]), __m256i(codes[3])));
    store(to, _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
  }

  // A lane holds two sums of 16 bits, which eight words of 4-bit codes cannot overflow.
  template <int kBits>
  static constexpr size_t kRunWords = kBits == 8 ? 1 : 128 >> kBits;

  template <int kBits>
  static OUZEL_INLINE I32 dot(I32 run, const U32* codes, const int8_t* x) {
    __m256i weights = __m256i(*codes), word = __m256i(splat_word(x));
    if constexpr (kBits == 8) {  // the instruction takes one side without a sign
      word = _mm256_sign_epi8(word, weights);
      weights = _mm256_abs_epi8(weights);
    }
    __m256i sums = _mm256_add_epi16(__m256i(run), _mm256_maddubs_epi16(weights, word));
    asm("" : "+x"(sums));  // or the compiler regroups the sums, and each waits for its product
    return I32(sums);
  }

  static OUZEL_INLINE I32 end_run(I32 run) {
    return I32(_mm256_madd_epi16(__m256i(run), _mm256_set1_epi16(1)));
  }

 private:
  // Broadcast loads and blends beat the gather instruction, which is microcoded on many CPUs.
  static OUZEL_INLINE U32 gather(const uint8_t* const* words) {
    const auto pair = [&](int i) OUZEL_INLINE_LAMBDA {
      return _mm256_blend_epi32(__m256i(splat_word(words[i])), __m256i(splat_word(words[i + 1])),
                                0xaa);
    };
    return U32(_mm256_blend_epi32(_mm256_blend_epi32(pair(0), pair(2), 0xcc),
                                  _mm256_blend_epi32(pair(4), pair(6), 0xcc), 0xf0));
  }
};

}  // namespace ouzel
