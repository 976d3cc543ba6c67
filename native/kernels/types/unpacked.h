// What a weight type unpacks into.
//
// Each SIMD lane holds one row of the matrix, and so computes one output. A type decodes kLanes
// rows at once, scales and all, with plain integer operators, and needs no horizontal sums.
//
// A type is a struct with kName, kValues and kBytes (of one stored block), the `Input` block that
// it multiplies, and unpack(rows, at, emit), which emits the block at byte `at` in column order. A
// type whose scales lie apart has unpack_planes instead, which emits whole rows, and decode_row.
#pragma once

#include "kernels/simd.h"

namespace ouzel {

template <class... Types>
struct TypeList {};

// 32 columns of quantized weights: weight = scale * code + offset, in kGroups equal groups.
// Codes of 8 bits are signed, and so seldom need an offset.
template <class Isa, int kBits, size_t kGroups = 1, bool kHasOffset = (kBits != 8)>
struct Codes {
  typename Isa::U32 words[8];  // word i holds columns 4i to 4i + 3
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

// Lane i reads row first + i * step.
struct Spread {
  size_t first, step;
};

// The address of each lane's row, in a matrix of `count` rows. Spare lanes repeat the last row.
template <class Isa>
struct Lanes {
  OUZEL_INLINE Lanes(const uint8_t* data, size_t row_bytes, Spread spread, size_t count) {
    OUZEL_UNROLL
    for (size_t i = 0; i < Isa::kLanes; ++i) {
      rows[i] = data + at_most(spread.first + i * spread.step, count - 1) * row_bytes;
    }
  }

  const uint8_t* rows[Isa::kLanes];
};

// kCount bits of every byte, from bit `first`.
template <int kCount, class U32>
OUZEL_INLINE U32 bits_of_bytes(U32 word, int first) {
  return word >> first & 0x01010101u * ((1 << kCount) - 1);
}

// Bits `from` and up of every byte, kCount of them, moved to bit kTo: the top of a longer code.
template <int kCount, int kTo = 4, class U32>
OUZEL_INLINE U32 high_bits(U32 word, int from) {
  const U32 moved = from < kTo ? word << (kTo - from) : word >> (from - kTo);
  return moved & (0x01010101u << kTo) * ((1 << kCount) - 1);
}

// For Isa::look_up_bytes.
struct ByteTable {
  uint8_t bytes[16];
};

consteval ByteTable byte_table(auto entry) {
  ByteTable table{};
  for (int i = 0; i < 16; ++i) table.bytes[i] = uint8_t(entry(i));
  return table;
}

// kWords consecutive words of every row.
template <class Isa, size_t kWords>
OUZEL_INLINE void gather_words(Rows rows, size_t at, typename Isa::U32* out) {
  OUZEL_UNROLL
  for (size_t i = 0; i < kWords; i += 4) Isa::gather4(rows, at + 4 * i, out + i);
}

}  // namespace ouzel
