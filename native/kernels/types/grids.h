// The IQ1 to IQ3 types, whose codes each pick 4 or 8 weights from a grid (a codebook), with a
// further bit for each weight's sign or shift.
//
// An entry of a grid is a word with the index of each weight's level. Byte i has that of weight i
// from bit 1 on, and that of weight i + 4, if there is one, from bit 3 on.
#pragma once

#include <array>
#include <bit>

#include "codebooks.h"
#include "kernels/types/unpacked.h"

namespace ouzel {

// A weight is its level, negated if its bit is set.
template <class Grid>
struct Mirrored : Grid {
  static constexpr int weight(int level, bool bit) { return bit ? -level : level; }
};

// In eighths: a weight is an eighth above its level, or below it if its bit is set.
struct Shifted : codebooks::IQ1_S {
  static constexpr int weight(int level, bool bit) { return 8 * level + (bit ? -1 : 1); }
};

// The entries, folded into 16 bits each.
template <class Grid>
alignas(64) constexpr auto kFoldedEntries = [] {
  std::array<uint16_t, Grid::kCodes> folded;
  for (int i = 0; i < Grid::kCodes; ++i)
    folded[i] = Grid::kEntries[i] >> 1 | Grid::kEntries[i] >> 13;
  return folded;
}();

// The entries for two codes, one in each half of a lane. Some instruction sets hold a small grid
// in registers, and so need no load for each lane.
template <class Isa, class Grid>
OUZEL_INLINE void find_entries(const typename Isa::U32& codes, typename Isa::U32* entries) {
  if constexpr (requires { Isa::template look_up_halves<Grid::kCodes>(nullptr, codes); }) {
    const auto both =
        Isa::template look_up_halves<Grid::kCodes>(kFoldedEntries<Grid>.data(), codes);
    constexpr uint32_t kUsed = Grid::kWeights == 4 ? 0x0e0e0e0e : ~0u;
    entries[0] = ((both & 0xffff) << 1 | both << 13) & kUsed;
    entries[1] = (both >> 15 | (both & 0xffff0000) >> 3) & kUsed;
  } else {
    Isa::look_up_words(Grid::kEntries, codes, entries);
  }
}

// What the grid types share. `Type::split` finds the picks and scales of a block's eight parts.
template <class Type, class Grid, size_t kGroups>
struct GridType {
  static constexpr size_t kValues = 256;
  using Input = Int8Block;

  static constexpr int kLevelCount = sizeof Grid::kLevels;
  static constexpr unsigned kLargest = Grid::weight(Grid::kLevels[kLevelCount - 1], false);
  static constexpr int kBits = std::bit_width(kLargest) + 1;
  template <class Isa>
  using Block = Codes<Isa, kBits, kGroups>;

  // What picks 32 weights: the codes, one in each half of a lane, and a bit for each weight.
  template <class Isa>
  struct Picks {
    typename Isa::U32 codes[16 / Grid::kWeights], bits;
  };

  // `expand` is long, so the kernels call one copy of it and read its results back.
  template <class Isa>
  static OUZEL_INLINE void unpack(const auto& rows, size_t at, auto emit) {
    Block<Isa> parts[8];
    expand<Isa>(rows, at, parts);
    OUZEL_ROLLED
    for (const Block<Isa>& part : parts) emit(part);
  }

 protected:
  // Four codes. Each has its low eight bits in a byte of `low`, and kHighBits more in `high`,
  // where they are kStride bits apart.
  template <int kHighBits = 0, int kStride = kHighBits, class U32>
  static OUZEL_INLINE void set_codes(U32* codes, U32 low, U32 high = U32{}) {
    constexpr uint32_t kHigh = ((1 << kHighBits) - 1) << 8;
    OUZEL_UNROLL
    for (int i = 0; i < 2; ++i, low >>= 16, high >>= 2 * kStride) {
      codes[i] = (low & 0xff) | (low << 8 & 0xff0000) | (high << 8 & kHigh) |
                 (high << (24 - kStride) & kHigh << 16);
    }
  }

  // A group's scale is an odd multiple of the block's.
  template <class Isa>
  static OUZEL_INLINE void set_scale(Block<Isa>& part, size_t group, typename Isa::F32 scale,
                                     typename Isa::U32 factor) {
    part.scale[group] = scale * to_floats<Isa>(typename Isa::I32(factor + factor + 1));
  }

 private:
  // All codes are stored before the first is looked up, since a CPU is slow to load a lane of a
  // vector that it has only just stored.
  template <class Isa>
  static OUZEL_NOINLINE void expand(auto rows, size_t at, Block<Isa>* parts) {
    Picks<Isa> picks[8];
    Type::template split<Isa>(rows, at, picks, parts);
    OUZEL_ROLLED
    for (int i = 0; i < 8; ++i) look_up<Isa>(picks[i], parts[i].words);
  }

  template <class Isa>
  static OUZEL_INLINE void look_up(const Picks<Isa>& picks, typename Isa::U32* words) {
    constexpr int kWords = Grid::kWeights / 2;  // of two codes
    typename Isa::U32 entries[2];
    OUZEL_UNROLL
    for (int i = 0; i < 8; ++i) {
      if (i % kWords == 0) find_entries<Isa, Grid>(picks.codes[i / kWords], entries);
      const auto levels =
          kWords == 2 ? entries[i % 2] : entries[i / 2 % 2] >> i % 2 * 2 & 0x06060606;
      words[i] = Isa::look_up_bytes(&kTable, levels | Isa::spread_bits(picks.bits, 4 * i));
    }
  }

  // The weights plus their centre, indexed by twice the index of a level, plus the weight's bit.
  static constexpr ByteTable kTable = byte_table([](int i) {
    return Grid::weight(Grid::kLevels[i / 2 % kLevelCount], i % 2) + (1 << (kBits - 1));
  });
};

// Each byte holds seven signs. The eighth is the one that makes the negative ones even in number.
template <class Isa>
OUZEL_INLINE typename Isa::U32 complete_signs(typename Isa::U32 signs) {
  static constexpr ByteTable kParity =
      byte_table([](unsigned nibble) { return std::popcount(nibble) % 2 << 7; });
  return signs | Isa::look_up_bytes(&kParity, bits_of_bytes<4>(signs ^ signs >> 4, 0));
}

// Like complete_signs, from four times seven signs in the low 28 bits.
template <class Isa>
OUZEL_INLINE typename Isa::U32 complete_packed_signs(typename Isa::U32 packed) {
  const auto halves = (packed & 0x3fff) | (packed << 2 & 0x3fff0000);
  return complete_signs<Isa>(halves + (halves & 0x3f803f80));
}

// Scale; 64 codes; for each 32 weights, 28 signs under a 4-bit scale.
struct IQ3_XXS : GridType<IQ3_XXS, Mirrored<codebooks::IQ3_XXS>, 1> {
  static constexpr std::string_view kName = "IQ3_XXS";
  static constexpr size_t kBytes = 98;

  template <class Isa>
  static OUZEL_INLINE void split(const auto& rows, size_t at, Picks<Isa>* picks,
                                 Block<Isa>* parts) {
    const auto word = [&](size_t i) OUZEL_INLINE_LAMBDA { return rows.word(at + 2 + 4 * i); };
    const auto scale = rows.half(at) * 0.25f;
    OUZEL_ROLLED
    for (int i = 0; i < 8; ++i) {
      set_codes(picks[i].codes, word(2 * i));
      set_codes(picks[i].codes + 2, word(2 * i + 1));
      picks[i].bits = complete_packed_signs<Isa>(word(16 + i));
      set_scale<Isa>(parts[i], 0, scale, word(16 + i) >> 28);
    }
  }
};

// Scale; the low bytes of 64 codes; their ninth bits; 256 signs; eight 4-bit scales.
struct IQ3_S : GridType<IQ3_S, Mirrored<codebooks::IQ3_S>, 1> {
  static constexpr std::string_view kName = "IQ3_S";
  static constexpr size_t kBytes = 110;

  template <class Isa>
  static OUZEL_INLINE void split(const auto& rows, size_t at, Picks<Isa>* picks,
                                 Block<Isa>* parts) {
    const auto word = [&](size_t i) OUZEL_INLINE_LAMBDA { return rows.word(at + 2 + 4 * i); };
    const auto scale = rows.half(at);
    OUZEL_ROLLED
    for (int i = 0; i < 8; ++i) {
      const auto high = word(16 + i / 4) >> i % 4 * 8;
      set_codes<1>(picks[i].codes, word(2 * i), high);
      set_codes<1>(picks[i].codes + 2, word(2 * i + 1), high >> 4);
      picks[i].bits = word(18 + i);
      set_scale<Isa>(parts[i], 0, scale, word(26) >> 4 * i & 15);
    }
  }
};

// Scale; the low bytes of 32 codes; 256 signs; the codes' high bit pairs; sixteen 4-bit scales.
struct IQ2_S : GridType<IQ2_S, Mirrored<codebooks::IQ2_S>, 2> {
  static constexpr std::string_view kName = "IQ2_S";
  static constexpr size_t kBytes = 82;

  template <class Isa>
  static OUZEL_INLINE void split(const auto& rows, size_t at, Picks<Isa>* picks,
                                 Block<Isa>* parts) {
    const auto word = [&](size_t i) OUZEL_INLINE_LAMBDA { return rows.word(at + 2 + 4 * i); };
    const auto scale = rows.half(at) * 0.125f;
    OUZEL_ROLLED
    for (int i = 0; i < 8; ++i) {
      const auto high = word(16 + i / 4) >> i % 4 * 8, factors = word(18 + i / 4) >> i % 4 * 8;
      set_codes<2>(picks[i].codes, word(i), high);
      picks[i].bits = word(8 + i);
      set_scale<Isa>(parts[i], 0, scale, factors & 15);
      set_scale<Isa>(parts[i], 1, scale, factors >> 4 & 15);
    }
  }
};

// Scale; 32 times a 9-bit code under seven signs; sixteen 4-bit scales.
struct IQ2_XS : GridType<IQ2_XS, Mirrored<codebooks::IQ2_XS>, 2> {
  static constexpr std::string_view kName = "IQ2_XS";
  static constexpr size_t kBytes = 74;

  template <class Isa>
  static OUZEL_INLINE void split(const auto& rows, size_t at, Picks<Isa>* picks,
                                 Block<Isa>* parts) {
    const auto word = [&](size_t i) OUZEL_INLINE_LAMBDA { return rows.word(at + 2 + 4 * i); };
    const auto scale = rows.half(at) * 0.125f;
    OUZEL_ROLLED
    for (int i = 0; i < 8; ++i) {
      const auto first = word(2 * i), second = word(2 * i + 1);
      picks[i].codes[0] = first & 0x01ff01ff;
      picks[i].codes[1] = second & 0x01ff01ff;
      picks[i].bits = complete_signs<Isa>((first >> 9 & 0x7f) | (first >> 17 & 0x7f00) |
                                          (second << 7 & 0x7f0000) | (second >> 1 & 0x7f000000));
      const auto factors = word(16 + i / 4) >> i % 4 * 8;
      set_scale<Isa>(parts[i], 0, scale, factors & 15);
      set_scale<Isa>(parts[i], 1, scale, factors >> 4 & 15);
    }
  }
};

// Scale; for each 32 weights, four codes and then 28 signs under a 4-bit scale.
struct IQ2_XXS : GridType<IQ2_XXS, Mirrored<codebooks::IQ2_XXS>, 1> {
  static constexpr std::string_view kName = "IQ2_XXS";
  static constexpr size_t kBytes = 66;

  template <class Isa>
  static OUZEL_INLINE void split(const auto& rows, size_t at, Picks<Isa>* picks,
                                 Block<Isa>* parts) {
    const auto word = [&](size_t i) OUZEL_INLINE_LAMBDA { return rows.word(at + 2 + 4 * i); };
    const auto scale = rows.half(at) * 0.125f;
    OUZEL_ROLLED
    for (int i = 0; i < 8; ++i) {
      set_codes(picks[i].codes, word(2 * i));
      picks[i].bits = complete_packed_signs<Isa>(word(2 * i + 1));
      set_scale<Isa>(parts[i], 0, scale, word(2 * i + 1) >> 28);
    }
  }
};

// The low bytes of 32 codes; for each, three more bits under the bit of its eight weights; then
// four times 16 bits, each with four 3-bit scales under a nibble of the block's scale.
struct IQ1_M : GridType<IQ1_M, Shifted, 2> {
  static constexpr std::string_view kName = "IQ1_M";
  static constexpr size_t kBytes = 56;

  template <class Isa>
  static OUZEL_INLINE void split(const auto& rows, size_t at, Picks<Isa>* picks,
                                 Block<Isa>* parts) {
    const auto word = [&](size_t i) OUZEL_INLINE_LAMBDA { return rows.word(at + 4 * i); };
    const auto nibbles = (word(12) >> 12 & 0xf000f) | (word(13) >> 4 & 0xf000f00);
    const auto scale = Isa::low_halves(nibbles | nibbles >> 12) * 0.125f;
    OUZEL_ROLLED
    for (int i = 0; i < 8; ++i) {
      const auto high = word(8 + i / 2) >> i % 2 * 16;
      const auto tops = ((high & 0x88) | (high << 8 & 0x880000)) >> 3;
      const auto ones = (tops | tops << 4) & 0x01010101;
      set_codes<3, 4>(picks[i].codes, word(i), high);
      picks[i].bits = (ones << 8) - ones;
      const auto factors = word(12 + i / 4) >> (i / 2 % 2 * 16 + i % 2 * 6);
      set_scale<Isa>(parts[i], 0, scale, factors & 7);
      set_scale<Isa>(parts[i], 1, scale, factors >> 3 & 7);
    }
  }
};

// Scale; the low bytes of 32 codes; for each 32 weights 16 bits: three more of each code, a 3-bit
// scale, and the bit of all those weights.
struct IQ1_S : GridType<IQ1_S, Shifted, 1> {
  static constexpr std::string_view kName = "IQ1_S";
  static constexpr size_t kBytes = 50;

  template <class Isa>
  static OUZEL_INLINE void split(const auto& rows, size_t at, Picks<Isa>* picks,
                                 Block<Isa>* parts) {
    const auto word = [&](size_t i) OUZEL_INLINE_LAMBDA { return rows.word(at + 2 + 4 * i); };
    const auto scale = rows.half(at) * 0.125f;
    OUZEL_ROLLED
    for (int i = 0; i < 8; ++i) {
      const auto high = word(8 + i / 2) >> i % 2 * 16;
      set_codes<3>(picks[i].codes, word(i), high);
      picks[i].bits = -(high >> 15 & 1);
      set_scale<Isa>(parts[i], 0, scale, high >> 12 & 7);
    }
  }
};

}  // namespace ouzel
