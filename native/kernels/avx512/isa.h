// AVX-512 with VNNI. portable/isa.h says what each operation does.
#pragma once

// GCC 12 warns of the vectors that its own intrinsics leave undefined.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

#include "kernels/avx2/isa.h"

namespace ouzel {

struct Avx512 {
  static constexpr std::string_view kName = "avx512-vnni";
  static constexpr size_t kLanes = 16, kRegisters = 32, kDotWords = 1;
  static constexpr bool kHasFma = true, kTakesUnsignedBytes = true;
  using F32 = float __attribute__((vector_size(64)));
  using I32 = int32_t __attribute__((vector_size(64)));
  using U32 = uint32_t __attribute__((vector_size(64)));

  static OUZEL_INLINE F32 splat(float x) { return _mm512_set1_ps(x); }
  static OUZEL_INLINE F32 fma(F32 a, F32 b, F32 c) { return _mm512_fmadd_ps(a, b, c); }
  static OUZEL_INLINE F32 max(F32 a, F32 b) { return _mm512_max_ps(a, b); }
  static OUZEL_INLINE F32 min(F32 a, F32 b) { return _mm512_min_ps(a, b); }
  static OUZEL_INLINE float add_lanes(F32 x) { return Avx2::add_lanes(lower(x) + upper(x)); }
  static OUZEL_INLINE float max_lane(F32 x) {
    return Avx2::max_lane(Avx2::max(lower(x), upper(x)));
  }

  static OUZEL_INLINE void stream(float* to, F32 x) { _mm512_stream_ps(to, x); }
  static OUZEL_INLINE void end_streams() { _mm_sfence(); }

  static OUZEL_INLINE I32 splat_word(const void* from) {
    return I32(_mm512_set1_epi32(load<int32_t>(from)));
  }

  static OUZEL_INLINE U32 load_bytes(const uint8_t* from) {
    return U32(_mm512_cvtepu8_epi32(load<__m128i>(from)));
  }

  static OUZEL_INLINE void gather4(const uint8_t* const* rows, size_t at, U32* out) {
    const auto quad = [&](int i) OUZEL_INLINE_LAMBDA {
      __m512i all = _mm512_castsi128_si512(load<__m128i>(rows[i] + at));
      all = _mm512_inserti32x4(all, load<__m128i>(rows[i + 4] + at), 1);
      all = _mm512_inserti32x4(all, load<__m128i>(rows[i + 8] + at), 2);
      return _mm512_inserti32x4(all, load<__m128i>(rows[i + 12] + at), 3);
    };
    const __m512i a = quad(0), b = quad(1), c = quad(2), d = quad(3);
    const __m512i ab_low = _mm512_unpacklo_epi32(a, b), ab_high = _mm512_unpackhi_epi32(a, b);
    const __m512i cd_low = _mm512_unpacklo_epi32(c, d), cd_high = _mm512_unpackhi_epi32(c, d);
    out[0] = U32(_mm512_unpacklo_epi64(ab_low, cd_low));
    out[1] = U32(_mm512_unpackhi_epi64(ab_low, cd_low));
    out[2] = U32(_mm512_unpacklo_epi64(ab_high, cd_high));
    out[3] = U32(_mm512_unpackhi_epi64(ab_high, cd_high));
  }

  static OUZEL_INLINE U32 look_up_bytes(const void* table, U32 indices) {
    return U32(_mm512_shuffle_epi8(_mm512_broadcast_i32x4(load<__m128i>(table)), __m512i(indices)));
  }

  static OUZEL_INLINE void look_up_words(const uint32_t* table, U32 indices, U32* out) {
    out[0] = U32(_mm512_i32gather_epi32(__m512i(indices & 0xffff), table, sizeof *table));
    out[1] = U32(_mm512_i32gather_epi32(__m512i(indices >> 16), table, sizeof *table));
  }

  // Replaces each half of a lane with that entry of the table. One permutation looks in 64 entries,
  // and each higher bit of an index chooses between two.
  template <size_t kCount>
    requires(kCount <= 1024)
  static OUZEL_INLINE U32 look_up_halves(const uint16_t* table, U32 indices) {
    const auto i = __m512i(indices);
    if constexpr (kCount == 64) {
      return U32(_mm512_permutex2var_epi16(load<__m512i>(table), i, load<__m512i>(table + 32)));
    } else {
      constexpr size_t kHalf = kCount / 2;
      const U32 low = look_up_halves<kHalf>(table, indices);
      const U32 high = look_up_halves<kHalf>(table + kHalf, indices);
      const auto is_high = _mm512_test_epi16_mask(i, _mm512_set1_epi16(kHalf));
      return U32(_mm512_mask_blend_epi16(is_high, __m512i(low), __m512i(high)));
    }
  }

  static OUZEL_INLINE U32 spread_bits(U32 x, int first) {
    const U32 places = U32{0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12} + first / 8;
    const U32 bytes = U32(_mm512_shuffle_epi8(__m512i(x), __m512i(places * 0x01010101)));
    return U32(_mm512_min_epu8(__m512i(bytes & 0x08040201u << first % 8), _mm512_set1_epi8(1)));
  }

  static OUZEL_INLINE F32 low_halves(U32 x) {
    return _mm512_cvtph_ps(_mm512_cvtepi32_epi16(__m512i(x)));
  }

  static OUZEL_INLINE F32 load_halves(const uint16_t* from) {
    return _mm512_cvtph_ps(load<__m256i>(from));
  }

  static OUZEL_INLINE void store_halves(uint16_t* to, F32 x) {
    store(to, _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
  }

  static OUZEL_INLINE void store_bytes(int8_t* to, const I32* codes) {
    store(to, _mm512_cvtsepi32_epi8(__m512i(codes[0])));
    store(to + 16, _mm512_cvtsepi32_epi8(__m512i(codes[1])));
  }

  template <int kBits>
  static constexpr size_t kRunWords = 8;

  template <int kBits>
  static OUZEL_INLINE I32 dot(I32 run, const U32* codes, const int8_t* x) {
    return I32(_mm512_dpbusd_epi32(__m512i(run), __m512i(*codes), __m512i(splat_word(x))));
  }

  static OUZEL_INLINE I32 end_run(I32 run) { return run; }

 private:
  static OUZEL_INLINE Avx2::F32 lower(F32 x) { return _mm512_castps512_ps256(x); }
  static OUZEL_INLINE Avx2::F32 upper(F32 x) {
    return Avx2::F32(_mm512_extractf64x4_pd(__m512d(x), 1));
  }
};

}  // namespace ouzel
