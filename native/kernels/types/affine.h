// MLX's affine quantization: plain codes, lowest bits first. Each group of them has a float scale
// and offset, which lie apart in planes of their own.
#pragma once

#include <type_traits>

#include "kernels/types/scales.h"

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
    const PlaneLanes<Isa> scale_rows(weights.scales, weights, spread);
    const PlaneLanes<Isa> offset_rows(weights.offsets, weights, spread);

    for (size_t group = 0, at = 0; group < groups; group += scale_rows.kWidened) {
      const Floats<Isa> scales = scale_rows.widen(group), offsets = offset_rows.widen(group);
      for (size_t i = 0; i < at_most(groups - group, scale_rows.kWidened); ++i) {
        for (const size_t end = at + group_bytes; at < end; at += kBytes) {
          emit(unpack<Isa>(rows, at, scales.columns[i], offsets.columns[i]));
        }
      }
    }
  }

  template <class Isa>
  static OUZEL_INLINE void decode_row(const WeightRows& row, float* __restrict out) {
    const size_t group_bytes = row.groups.values / kValues * kBytes;
    for (size_t group = 0; group < row.columns / row.groups.values; ++group) {
      const float scale = splat_group<Isa>(row.scales, group, row.groups)[0];
      const float offset = splat_group<Isa>(row.offsets, group, row.groups)[0];
      const uint8_t* codes = row.data + group * group_bytes;
      for (size_t i = 0; i < group_bytes; ++i) {
        if constexpr (kBits == 4) {
          *out++ = scale * (codes[i] & 15) + offset;
          *out++ = scale * (codes[i] >> 4) + offset;
        } else {
          *out++ = scale * (codes[i] - 128) + (offset + scale * 128.f);  // as unpack has it
        }
      }
    }
  }

 private:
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
