// What a weight type unpacks into.
//
// A lane of a vector is a row of the matrix. So a type decodes kLanes rows at once, scales and all,
// with plain integer operators, and a dot product needs no sum across lanes.
//
// A type is a struct with kName, kValues and kBytes (of one stored block), the `Input` block that
// it multiplies, and unpack(rows, at, emit), which emits the block at byte `at` in column order.
#pragma once

#include "kernels/simd.h"

namespace ouzel {

// 32 columns of quantized weights: weight = scale * code + offset, in kGroups equal groups.
template <class Isa, int kBits, size_t kGroups = 1>
struct Codes {
  static constexpr bool kHasOffset = kBits < 8;  // codes of 8 bits are signed instead
  typename Isa::U32 words[8];                    // word i holds columns 4i to 4i + 3
  typename Isa::F32 scale[kGroups];
  typename Isa::F32 offset[kGroups];
};

// 8 columns of float weights.
template <class Isa>
struct Floats {
  typename Isa::F32 columns[8];
};

// The first byte of the row that each lane reads.
using Rows = const uint8_t* const*;

// kCount bits of every byte, from bit `first`.
template <int kCount, class U32>
OUZEL_INLINE U32 bits_of_bytes(U32 word, int first) {
  return word >> first & 0x01010101u * ((1 << kCount) - 1);
}

// Bits `from` and up of every byte, kCount of them, moved to bit 4: the top of a 5- or 6-bit code.
template <int kCount, class U32>
OUZEL_INLINE U32 high_bits(U32 word, int from) {
  return (from < 4 ? word << (4 - from) : word >> (from - 4)) & 0x10101010u * ((1 << kCount) - 1);
}

// kWords consecutive words of every row.
template <class Isa, size_t kWords>
OUZEL_INLINE void gather_words(Rows rows, size_t at, typename Isa::U32* out) {
  OUZEL_UNROLL
  for (size_t i = 0; i < kWords; i += 4) Isa::gather4(rows, at + 4 * i, out + i);
}

}  // namespace ouzel
