// The dot product of both VNNI instruction sets, which differ only in width.
//
// It needs three more operations from Isa:
//   dot_bytes(sum, a, b)  adds to each lane the four products of unsigned `a` and signed `b`
//   splat16(from)         repeats 16 bytes over the vector
//   shuffle<kOrder>(x)    reorders each four lanes, by two bits of kOrder for each
#pragma once

#include "kernels/simd.h"

namespace ouzel {

template <class Isa, int kBits, size_t kWords>
OUZEL_INLINE typename Isa::I32 vnni_dot(const typename Isa::U32* codes, const int8_t* x) {
  using I32 = typename Isa::I32;
  using U32 = typename Isa::U32;
  static_assert(kWords % 4 == 0);
  // The instruction takes weights without a sign, so signed ones are raised by 128.
  constexpr uint32_t kRaise = kBits == 8 ? 0x80808080 : 0;

  I32 chains[kWords / 4] = {};  // short, so that the processor can overlap their latencies
  OUZEL_UNROLL
  for (size_t i = 0; i < kWords; ++i) {
    const U32 word = U32{} + load<uint32_t>(x + 4 * i);
    chains[i / 4] = Isa::dot_bytes(chains[i / 4], codes[i] ^ kRaise, word);
  }
  I32 sum{};
  OUZEL_UNROLL
  for (const I32& chain : chains) sum += chain;

  if constexpr (kBits == 8) {
    I32 excess{};  // 128 times the sum of x
    OUZEL_UNROLL
    for (size_t i = 0; i < kWords; i += 4) {
      excess = Isa::dot_bytes(excess, U32{} + kRaise, Isa::splat16(x + 4 * i));
    }
    excess += Isa::template shuffle<0b01'00'11'10>(excess);
    sum -= excess + Isa::template shuffle<0b10'11'00'01>(excess);
  }
  return sum;
}

}  // namespace ouzel
