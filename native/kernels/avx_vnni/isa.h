// AVX2 with the dot product of AVX-VNNI. portable/isa.h says what each operation does.
#pragma once

#include "kernels/avx2/isa.h"

namespace ouzel {

struct AvxVnni : Avx2 {
  static constexpr std::string_view kName = "avx-vnni";
  static constexpr bool kTakesUnsignedBytes = true;

  template <int kBits>
  static constexpr size_t kRunWords = 8;

  template <int kBits>
  static OUZEL_INLINE I32 dot(I32 run, const U32* codes, const int8_t* x) {
    return I32(_mm256_dpbusd_avx_epi32(__m256i(run), __m256i(*codes), __m256i(splat_word(x))));
  }

  static OUZEL_INLINE I32 end_run(I32 run) { return run; }
};

}  // namespace ouzel
