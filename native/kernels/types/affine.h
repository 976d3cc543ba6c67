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
  using Block = Codes<Isa, kBits, 1, true>;

  template <class Isa>
  static OUZEL_INLINE void unpack_planes(const WeightRows& weights, const Chunk& chunk,
                                         const BandLanes<Isa>& rows, auto emit) {
    for_each_scaled<Isa, kValues, true>(
        weights, chunk, rows.first,
        [&](size_t column, auto scale, auto offset) OUZEL_INLINE_LAMBDA {
          emit(unpack<Isa>(rows, column / kValues * kBytes, scale, offset));
        });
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
  static OUZEL_INLINE Block<Isa> unpack(const auto& rows, size_t at, typename Isa::F32 scale,
                                        typename Isa::F32 offset) {
    Block<Isa> out;
    out.scale[0] = scale;
    out.minimum[0] = -(kBits == 4 ? offset : offset + scale * 128.f);  // 8-bit codes get a centre
    OUZEL_UNROLL
    for (int i = 0; i < 8; ++i) {
      if constexpr (kBits == 4) {
        out.words[i] = bits_of_bytes<4>(rows.word(at + i / 2 * 4), i % 2 * 4);
      } else {
        out.words[i] = rows.word(at + 4 * i) ^ (out.kCentre ? 0 : 0x80808080);
      }
    }
    return out;
  }
};

}  // namespace ouzel
