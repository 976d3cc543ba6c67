// Plain codes, lowest bits first. Each group of them has a float scale and offset, which lie apart
// in planes of their own.
#pragma once

#include <type_traits>

#include "kernels/types/floats.h"

namespace ouzel {

template <int kBits>
struct Affine {
  static constexpr std::string_view kName = kBits == 4 ? "AFFINE4" : "AFFINE8";
  static constexpr size_t kValues = 32, kBytes = 4 * kBits;
  static constexpr bool kHasPlanes = true;
  // A byte holds two neighbours. It is cheaper to reorder the activations than the weights.
  using Input = std::conditional_t<kBits == 4, EvenOddBlock, Int8Block>;

  template <class Isa>
  static OUZEL_INLINE void unpack_planes(const WeightRows& weights, Spread spread, Rows rows,
                                         auto emit) {
    const size_t groups = weights.columns / weights.groups.values;
    const size_t group_bytes = weights.groups.values / kValues * kBytes;
    const size_t plane_row_bytes = groups * weights.groups.value_bytes();
    const Lanes<Isa> scale_rows(weights.scales, plane_row_bytes, spread, weights.count);
    const Lanes<Isa> offset_rows(weights.offsets, plane_row_bytes, spread, weights.count);
    const size_t ahead =
        plane_row_bytes * (spread.step > 1 ? 1 : Isa::kLanes);  // a lane's next row

    for (size_t group = 0, at = 0; group < groups; group += FloatBlock::kValues) {
      const Floats<Isa> scales = widen(scale_rows, ahead, group, weights.groups);
      const Floats<Isa> offsets = widen(offset_rows, ahead, group, weights.groups);
      for (size_t i = 0; i < at_most(groups - group, FloatBlock::kValues); ++i) {
        for (const size_t end = at + group_bytes; at < end; at += kBytes) {
          emit(unpack<Isa>(rows, at, scales.columns[i], offsets.columns[i]));
        }
      }
    }
  }

 private:
  // The scales or offsets of eight groups.
  template <class Isa>
  static OUZEL_INLINE Floats<Isa> widen(const Lanes<Isa>& lanes, size_t ahead, size_t group,
                                        Groups groups) {
    const size_t at = group * groups.value_bytes();
    OUZEL_UNROLL
    for (const uint8_t* row : lanes.rows) __builtin_prefetch(row + at + ahead);

    Floats<Isa> out;
    const auto keep = [&](const Floats<Isa>& values) OUZEL_INLINE_LAMBDA { out = values; };
    if (groups.type == FloatType::kBF16) {
      BF16::unpack<Isa>(lanes.rows, at, keep);
    } else if (groups.type == FloatType::kF16) {
      F16::unpack<Isa>(lanes.rows, at, keep);
    } else {
      Float32::unpack<Isa>(lanes.rows, at, keep);
    }
    return out;
  }

  template <class Isa>
  static OUZEL_INLINE auto unpack(Rows rows, size_t at, typename Isa::F32 scale,
                                  typename Isa::F32 offset) {
    typename Isa::U32 packed[kBits];
    gather_words<Isa, kBits>(rows, at, packed);
    Codes<Isa, kBits, 1, true> out;
    out.scale[0] = scale;
    out.offset[0] = kBits == 4 ? offset : offset + scale * 128.f;  // 8-bit codes become signed
    OUZEL_UNROLL
    for (int i = 0; i < 8; ++i) {
      if constexpr (kBits == 4) {
        out.words[i] = bits_of_bytes<4>(packed[i / 2], i % 2 * 4);
      } else {
        out.words[i] = packed[i] ^ 0x80808080;
      }
    }
    return out;
  }
};

}  // namespace ouzel
