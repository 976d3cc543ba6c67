// Stands in for the compiler's header, so that the VNNI kernels run, unchanged, on AVX2.
#pragma once
#pragma GCC system_header

#include_next <immintrin.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>

namespace {

// Not inlined: thousands of copies of SIMDe's would take minutes to compile.
[[gnu::noinline]] __m256i emulated_dpbusd(__m256i sum, __m256i a, __m256i b) {
  return simde_mm256_dpbusd_epi32(sum, a, b);
}

[[gnu::noinline]] __m512i emulated_dpbusd(__m512i sum, __m512i a, __m512i b) {
  return simde_mm512_dpbusd_epi32(sum, a, b);
}

[[gnu::noinline]] __m512i emulated_insert(__m512i all, __m128i part, int index) {
  return simde_mm512_inserti32x4(all, part, index);
}

// SIMDe 0.7.4 lacks the rest.

__m512 emulated_cvtph_ps(__m256i halves) {
  simde__m512_private out;
  out.m256[0] = _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 0));
  out.m256[1] = _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1));
  return simde__m512_from_private(out);
}

template <int kRounding>
__m256i emulated_cvtps_ph(__m512 floats) {
  const simde__m512_private in = simde__m512_to_private(floats);
  return _mm256_set_m128i(_mm256_cvtps_ph(in.m256[1], kRounding),
                          _mm256_cvtps_ph(in.m256[0], kRounding));
}

__m256i emulated_cvtepi32_epi16(__m512i words) {
  using Shorts = int16_t __attribute__((vector_size(32)));
  return __m256i(__builtin_convertvector(simde__m512i_to_private(words).i32, Shorts));
}

__m512i emulated_cvtepu8_epi32(__m128i bytes) {
  simde__m512i_private out;
  out.m256i[0] = _mm256_cvtepu8_epi32(bytes);
  out.m256i[1] = _mm256_cvtepu8_epi32(_mm_srli_si128(bytes, 8));
  return simde__m512i_from_private(out);
}

__m512i emulated_gather(__m512i indices, const uint32_t* table, int) {
  simde__m512i_private words = simde__m512i_to_private(indices);
  for (size_t i = 0; i < 16; ++i) words.u32[i] = table[words.u32[i]];
  return simde__m512i_from_private(words);
}

void emulated_stream_ps(float* to, __m512 floats) {
  if (reinterpret_cast<uintptr_t>(to) % sizeof floats) std::abort();  // as the instruction faults
  std::memcpy(to, &floats, sizeof floats);
}

}  // namespace

#undef _mm256_dpbusd_avx_epi32
#undef _mm512_dpbusd_epi32
#undef _mm512_inserti32x4
#undef _mm512_cvtph_ps
#undef _mm512_cvtps_ph
#undef _mm512_cvtepi32_epi16
#undef _mm512_cvtepu8_epi32
#undef _mm512_i32gather_epi32
#undef _mm512_stream_ps
#define _mm256_dpbusd_avx_epi32 emulated_dpbusd
#define _mm512_dpbusd_epi32 emulated_dpbusd
#define _mm512_inserti32x4 emulated_insert
#define _mm512_cvtph_ps emulated_cvtph_ps
#define _mm512_cvtps_ph(floats, rounding) emulated_cvtps_ph<rounding>(floats)
#define _mm512_cvtepi32_epi16 emulated_cvtepi32_epi16
#define _mm512_cvtepu8_epi32 emulated_cvtepu8_epi32
#define _mm512_i32gather_epi32 emulated_gather
#define _mm512_stream_ps emulated_stream_ps
