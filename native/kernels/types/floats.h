// Float weights, eight columns at a time.
#pragma once

#include "kernels/types/unpacked.h"

namespace ouzel {

struct Float32 {
  static constexpr std::string_view kName = "F32";
  static constexpr size_t kValues = 8, kBytes = 32;
  using Input = FloatBlock;

  template <class Isa>
  static OUZEL_INLINE void unpack(Rows rows, size_t at, auto emit) {
    typename Isa::U32 words[8];
    gather_words<Isa, 8>(rows, at, words);
    Floats<Isa> out;
    OUZEL_UNROLL
    for (int i = 0; i < 8; ++i) out.columns[i] = typename Isa::F32(words[i]);
    emit(out);
  }
};

template <bool kBrain>
struct Float16 {
  static constexpr std::string_view kName = kBrain ? "BF16" : "F16";
  static constexpr size_t kValues = 8, kBytes = 16;
  using Input = FloatBlock;

  template <class Isa>
  static OUZEL_INLINE void unpack(Rows rows, size_t at, auto emit) {
    using F32 = typename Isa::F32;
    typename Isa::U32 words[4];
    gather_words<Isa, 4>(rows, at, words);
    Floats<Isa> out;
    OUZEL_UNROLL
    for (int i = 0; i < 4; ++i) {
      out.columns[2 * i] = kBrain ? F32(words[i] << 16) : Isa::low_halves(words[i]);
      out.columns[2 * i + 1] =
          kBrain ? F32(words[i] & 0xffff0000) : Isa::low_halves(words[i] >> 16);
    }
    emit(out);
  }
};

using F16 = Float16<false>;
using BF16 = Float16<true>;

}  // namespace ouzel
