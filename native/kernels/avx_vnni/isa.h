// AVX2 with the dot product of AVX-VNNI. portable/isa.h and vnni.h say what each operation does.
#pragma once

#include "kernels/avx2/isa.h"
#include "kernels/vnni.h"

namespace ouzel {

struct AvxVnni : Avx2 {
  static constexpr std::string_view kName = "avx-vnni";
  static constexpr bool kTakesUnsignedBytes = true;

  template <int kBits, size_t kWords>
  static OUZEL_INLINE I32 dot(const U32* codes, const int8_t* x) {
    return vnni_dot<AvxVnni, kBits, kWords>(codes, x);
  }

  static OUZEL_INLINE I32 dot_bytes(I32 sum, U32 a, U32 b) {
    return I32(_mm256_dpbusd_avx_epi32(__m256i(sum), __m256i(a), __m256i(b)));
  }

  static OUZEL_INLINE U32 splat16(const void* from) {
    return U32(_mm256_broadcastsi128_si256(load<__m128i>(from)));
  }

  template <int kOrder>
  static OUZEL_INLINE I32 shuffle(I32 x) {
    return I32(_mm256_shuffle_epi32(__m256i(x), kOrder));
  }
};

}  // namespace ouzel
