// Decoding one row of weights into floats.
#pragma once

#include "kernels/bands.h"
#include "kernels/types/unpacked.h"

namespace ouzel {

// Acts like BandLanes, with the same row in every lane.
template <class Isa>
struct RepeatedRow {
  using U32 = typename Isa::U32;
  const uint8_t* row;

  OUZEL_INLINE U32 word(size_t at) const { return U32{} + load<uint32_t>(row + at); }
  OUZEL_INLINE U32 byte(size_t at) const { return U32{} + row[at]; }
  OUZEL_INLINE typename Isa::F32 half(size_t at) const {
    return Isa::low_halves(U32{} + load<uint16_t>(row + at));
  }
};

// Decodes 32 weights of a row that every lane holds. Each lane extracts the code of one column.
template <class Isa, int kBits, size_t kGroups, bool kHasMinimum>
OUZEL_INLINE void store_columns(const Codes<Isa, kBits, kGroups, kHasMinimum>& w, float* out) {
  using I32 = typename Isa::I32;
  using U32 = typename Isa::U32;
  static constexpr uint32_t kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const U32 lanes = load<U32>(kNumbers);
  OUZEL_UNROLL
  for (size_t column = 0; column < 32; column += Isa::kLanes) {
    U32 words = w.words[column / 4];
    OUZEL_UNROLL
    for (uint32_t i = 1; i < Isa::kLanes / 4; ++i) {
      words = lanes / 4 == i ? w.words[column / 4 + i] : words;
    }
    const U32 on_top = words << (24 - lanes % 4 * 8);
    const I32 codes = w.kCentre ? I32(on_top >> 24) - w.kCentre : I32(on_top) >> 24;
    const size_t group = column * kGroups / 32;
    auto values = w.scale[group] * to_floats<Isa>(codes);
    if constexpr (kHasMinimum) values -= w.minimum[group];
    store(out + column, values);
  }
}

template <class Isa, class Type>
void decode(WeightRows one_row, float* out) {
  if constexpr (requires { Type::template decode_row<Isa>(one_row, out); }) {
    Type::template decode_row<Isa>(one_row, out);
  } else {
    const RepeatedRow<Isa> row = {one_row.data};
    for (size_t at = 0; at < row_bytes<Type>(one_row.columns); at += Type::kBytes) {
      Type::template unpack<Isa>(row, at, [&](const auto& w) OUZEL_INLINE_LAMBDA {
        store_columns(w, out);
        out += Int8Block::kValues;
      });
    }
  }
}

}  // namespace ouzel
