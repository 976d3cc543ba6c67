// What a weight type unpacks into.
//
// Each SIMD lane holds one row of the matrix, and so computes one output. A type decodes kLanes
// rows at once, scales and all, with plain integer operators, and needs no horizontal sums.
//
// A type is a struct with kName, kValues and kBytes (of one stored block), the `Input` block that
// it multiplies, the `Block` that it unpacks into, and unpack(rows, at, emit), which emits the
// stored block at byte `at` in column order. `rows` is a BandLanes, or acts like one. A type whose
// scales lie apart has unpack_planes instead, which emits a whole chunk, and decode_row.
#pragma once

#include "kernels/simd.h"

namespace ouzel {

template <class... Types>
struct TypeList {};

// 32 columns of quantized weights, in kGroups equal groups:
// weight = scale * (code - kCentre) - minimum
template <class Isa, int kBits, size_t kGroups = 1, bool kHasMinimum = false>
struct Codes {
  // Codes have no sign, except those of 8 bits if the instruction set multiplies them so.
  static constexpr int kCentre =
      kBits == 8 ? (Isa::kTakesUnsignedBytes ? 128 : 0) : (kHasMinimum ? 0 : 1 << (kBits - 1));

  typename Isa::U32 words[8];  // word i holds columns 4i to 4i + 3
  typename Isa::F32 scale[kGroups];
  typename Isa::F32 minimum[kHasMinimum ? kGroups : 0];
};

// 8 columns of float weights.
template <class Isa>
struct Floats {
  typename Isa::F32 columns[8];
};

// 8 columns that share a scale. It is cheaper to scale their sum than each of them.
template <class Isa>
struct ScaledFloats {
  Floats<Isa> values;
  typename Isa::F32 scale;
};

template <class Type>
concept HasPlanes = requires { Type::kHasPlanes; };

// kCount bits of every byte, from bit `first`.
template <int kCount, class U32>
OUZEL_INLINE U32 bits_of_bytes(U32 word, int first) {
  typedef uint8_t U8 __attribute__((vector_size(sizeof word)));
  if (sizeof word == 16 && first + kCount == 8) return U32(U8(word) >> first);  // one step on NEON
  return word >> first & 0x01010101u * ((1 << kCount) - 1);
}

// Bits `from` and up of every byte, kCount of them, moved to bit kTo: the top of a longer code.
template <int kCount, int kTo = 4, class U32>
OUZEL_INLINE U32 high_bits(U32 word, int from) {
  const U32 moved = from < kTo ? word << (kTo - from) : word >> (from - kTo);
  return moved & (0x01010101u << kTo) * ((1 << kCount) - 1);
}

// One byte of each lane, as a float.
template <class Isa>
OUZEL_INLINE typename Isa::F32 byte_as_float(typename Isa::U32 word, int index) {
  return to_floats<Isa>(typename Isa::I32(word >> 8 * index & 0xff));
}

// Unpacks 16 bytes that have the first 16 codes in their low nibbles.
template <class U32>
OUZEL_INLINE void unpack_nibbles(const auto& rows, size_t at, U32 (&words)[8]) {
  OUZEL_UNROLL
  for (int i = 0; i < 8; ++i) words[i] = bits_of_bytes<4>(rows.word(at + i % 4 * 4), i / 4 * 4);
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

}  // namespace ouzel
