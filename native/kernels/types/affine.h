// Plain codes, as MLX and compressed-tensors pack them: a row is one stream of bits, lowest first.
// Each group of codes has a scale and an offset, which lie apart in planes of their own.
#pragma once

#include <type_traits>

#include "kernels/types/pairs.h"
#include "kernels/types/scales.h"

namespace ouzel {

template <int kBits>
struct Affine {
  static constexpr char kLetters[] = {'A', 'F', 'F', 'I', 'N', 'E', '0' + kBits, 0};
  static constexpr std::string_view kName = kLetters;
  static constexpr size_t kValues = 32, kBytes = 4 * kBits;
  static constexpr bool kHasPlanes = true;
  // It is cheaper to reorder the activations than the weights.
  using ReorderedInput = std::conditional_t<kBits == 2, ByFoursBlock, EvenOddBlock>;
  using PlainInput = std::conditional_t<kBits == 6, RefinedBlock, Int8Block>;
  using Input = std::conditional_t<kBits <= 4, ReorderedInput, PlainInput>;
  template <class Isa>
  using Block = Codes<Isa, (kBits < 4 ? 4 : kBits), 1, true>;

  template <class Isa>
  static OUZEL_INLINE void unpack_planes(const WeightRows& weights, const Chunk& chunk,
                                         const BandLanes<Isa>& rows, auto emit) {
    for_each_scaled<Isa, kValues, kBits>(
        weights, chunk, rows.first,
        [&](size_t column, auto scale, auto offset) OUZEL_INLINE_LAMBDA {
          emit(unpack<Isa>(rows, column / kValues * kBytes, scale, offset));
        });
  }

  template <class Isa>
  static OUZEL_INLINE void decode_row(const WeightRows& row, float* __restrict out) {
    const size_t group_bytes = row.groups.values / kValues * kBytes;
    for (size_t group = 0; group < row.columns / row.groups.values; ++group) {
      const auto [scale, offset] = scale_and_offset<Isa>(row, group, kBits);
      const uint8_t* codes = row.data + group * group_bytes;
      if constexpr (kBits == 8) {  // as unpack has it
        for (size_t i = 0; i < group_bytes; ++i) {
          *out++ = scale * (codes[i] - 128) + (offset + scale * 128.f);
        }
      } else if constexpr (kBits == 4) {
        for (size_t i = 0; i < group_bytes; ++i) {
          *out++ = scale * (codes[i] & 15) + offset;
          *out++ = scale * (codes[i] >> 4) + offset;
        }
      } else {
        OUZEL_ROLLED
        for (size_t at = 0; at < group_bytes; at += kBits) {
          const uint64_t eight = load<uint64_t>(codes + at);
          for (int i = 0; i < 8; ++i) *out++ = scale * int(eight >> i * kBits & kMask) + offset;
        }
      }
    }
  }

 private:
  static constexpr uint32_t kMask = (1 << kBits) - 1;

  template <class Isa>
  static OUZEL_INLINE Block<Isa> unpack(const auto& rows, size_t at, typename Isa::F32 scale,
                                        typename Isa::F32 offset) {
    Block<Isa> out;
    out.scale[0] = scale;
    out.minimum[0] = -(kBits < 8 ? offset : offset + scale * 128.f);  // 8-bit codes get a centre
    if constexpr (kBits == 2) unpack_bit_pairs(rows.word(at), rows.word(at + 4), out.words);
    OUZEL_UNROLL
    for (int i = 0; i < 8; ++i) {
      if constexpr (kBits == 3) {  // six bits hold two neighbours
        out.words[i] = bits_of_bytes<3>(spread<6>(rows, at, i / 2), i % 2 * 3);
      } else if constexpr (kBits == 4) {
        out.words[i] = bits_of_bytes<4>(rows.word(at + i / 2 * 4), i % 2 * 4);
      } else if constexpr (kBits == 8) {
        out.words[i] = rows.word(at + 4 * i) ^ (out.kCentre ? 0 : 0x80808080);
      } else if constexpr (kBits != 2) {
        out.words[i] = spread<kBits>(rows, at, i);
      }
    }
    return out;
  }

  // The `index`th four fields of kWidth bits from byte `at` on, each in a byte of its own.
  template <int kWidth>
  static OUZEL_INLINE auto spread(const auto& rows, size_t at, int index) {
    const auto pair = [&](int first, int to) OUZEL_INLINE_LAMBDA {  // moved from bit to bit
      const int from = first % 32;
      const auto word = rows.word(at + first / 32 * 4);
      if (from + 2 * kWidth <= 32) return from < to ? word << (to - from) : word >> (from - to);
      return (word >> from | rows.word(at + first / 32 * 4 + 4) << (32 - from)) << to;
    };
    const int first = 4 * kWidth * index;
    const auto pairs = (pair(first, 0) & 0xffff) | (pair(first + 2 * kWidth, 16) & 0xffff0000);
    constexpr uint32_t kEven = ((1 << kWidth) - 1) * 0x10001;
    return (pairs & kEven) | (pairs << (8 - kWidth) & kEven << 8);
  }
};

}  // namespace ouzel
