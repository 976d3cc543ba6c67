// Float weights, eight columns at a time.
#pragma once

#include "kernels/types/unpacked.h"

namespace ouzel {

// Loads kLanes neighbouring floats of any type.
template <class Isa, FloatType kType>
OUZEL_INLINE typename Isa::F32 load_floats(const uint8_t* from) {
  using F32 = typename Isa::F32;
  if constexpr (kType == FloatType::kF32) return load<F32>(from);
  uint16_t halves[Isa::kLanes];
  std::memcpy(halves, from, sizeof halves);
  if constexpr (kType == FloatType::kF16) return Isa::load_halves(halves);
  uint32_t words[Isa::kLanes];
  for (size_t i = 0; i < Isa::kLanes; ++i) words[i] = uint32_t(halves[i]) << 16;
  return load<F32>(words);
}

template <FloatType kType>
struct PlainFloats {
  using enum FloatType;
  static constexpr std::string_view kName = kType == kF32 ? "F32" : kType == kF16 ? "F16" : "BF16";
  static constexpr size_t kValues = 8, kBytes = kType == kF32 ? 32 : 16;
  using Input = FloatBlock;
  template <class Isa>
  using Block = Floats<Isa>;

  template <class Isa>
  static OUZEL_INLINE void unpack(const auto& rows, size_t at, auto emit) {
    using F32 = typename Isa::F32;
    Floats<Isa> out;
    OUZEL_UNROLL
    for (int i = 0; i < 8; ++i) {
      const auto word = rows.word(at + 4 * (kType == kF32 ? i : i / 2));
      if constexpr (kType == kF32) out.columns[i] = F32(word);
      if constexpr (kType == kF16) out.columns[i] = Isa::low_halves(i % 2 ? word >> 16 : word);
      if constexpr (kType == kBF16) out.columns[i] = F32(i % 2 ? word & 0xffff0000 : word << 16);
    }
    emit(out);
  }

  template <class Isa>
  static OUZEL_INLINE void decode_row(const WeightRows& row, float* out) {
    constexpr size_t kValueBytes = kBytes / kValues;
    const size_t whole = row.columns - row.columns % Isa::kLanes, rest = row.columns - whole;
    for (size_t i = 0; i < whole; i += Isa::kLanes) {
      store(out + i, load_floats<Isa, kType>(row.data + i * kValueBytes));
    }
    uint8_t last[Isa::kLanes * kValueBytes] = {};
    std::memcpy(last, row.data + whole * kValueBytes, rest * kValueBytes);
    store_some<Isa>(out + whole, rest, load_floats<Isa, kType>(last));
  }
};

using Float32 = PlainFloats<FloatType::kF32>;
using F16 = PlainFloats<FloatType::kF16>;
using BF16 = PlainFloats<FloatType::kBF16>;

}  // namespace ouzel
