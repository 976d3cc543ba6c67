// Unpacking the IQ1 to IQ3 types, whose codes pick weights from a grid: see
// native/kernels/types/grids.h.

// What picks 32 weights.
struct Picks {
  uint4 codes;       // each of eight weights, or else two of four, one in each half
  uint bits;         // for each weight: its sign, or the direction of its shift
  float scale;       // of the superblock
  uint2 factors;     // a scale is `scale` times twice its factor plus one
};

uint4 bytes_of(uint word) { return uint4(word, word >> 8, word >> 16, word >> 24) & 255; }

// Four fields of `count` bits, `stride` bits apart.
uint4 fields_of(uint word, uint count, uint stride) {
  return uint4(word) >> uint4(0, 1, 2, 3) * stride & (1u << count) - 1;
}

// Eight codes of one byte, as the halves of four words.
uint4 paired_codes(uint first, uint second) {
  const uint4 pairs = uint4(first, first >> 16, second, second >> 16);
  return pairs & 255 | (pairs & 0xff00) << 8;
}

// From four times seven signs. The eighth makes the negative ones even in number.
uint complete_signs(uint4 sevens) {
  const uint4 signs = sevens | (countbits(sevens) & 1) << 7;
  return signs.x | signs.y << 8 | signs.z << 16 | signs.w << 24;
}

Picks read_picks(Stored row, uint index, GpuType type) {
  const uint superblock = index / 8, part = index % 8;
  const uint word_at = part / 4 * 4, byte_shift = part % 4 * 8;  // of a byte for each part
  Picks picks;
  switch (type) {
    case GpuType.IQ3_XXS: {
      const Stored stored = row.skip(superblock * 98);
      const uint signs = stored.word(66 + 4 * part);
      picks.codes = paired_codes(stored.word(2 + 8 * part), stored.word(6 + 8 * part));
      picks.bits = complete_signs(fields_of(signs, 7, 7));
      picks.scale = stored.scale(0) * 0.25;
      picks.factors = signs >> 28;
      return picks;
    }
    case GpuType.IQ3_S: {
      const Stored stored = row.skip(superblock * 110);
      const uint high = stored.word(66 + word_at) >> byte_shift;
      picks.codes = paired_codes(stored.word(2 + 8 * part), stored.word(6 + 8 * part)) |
                    fields_of(high, 1, 2) << 8 | fields_of(high >> 1, 1, 2) << 24;
      picks.bits = stored.word(74 + 4 * part);
      picks.scale = stored.scale(0);
      picks.factors = stored.word(106) >> 4 * part & 15;
      return picks;
    }
    case GpuType.IQ2_S: {
      const Stored stored = row.skip(superblock * 82);
      const uint high = stored.word(66 + word_at) >> byte_shift;
      picks.codes = bytes_of(stored.word(2 + 4 * part)) | fields_of(high, 2, 2) << 8;
      picks.bits = stored.word(34 + 4 * part);
      picks.scale = stored.scale(0) * 0.125;
      picks.factors = fields_of(stored.word(74 + word_at) >> byte_shift, 4, 4).xy;
      return picks;
    }
    case GpuType.IQ2_XS: {
      const Stored stored = row.skip(superblock * 74);
      const uint first = stored.word(2 + 8 * part), second = stored.word(6 + 8 * part);
      const uint4 halves = uint4(first, first >> 16, second, second >> 16);
      picks.codes = halves & 511;
      picks.bits = complete_signs(halves >> 9 & 127);
      picks.scale = stored.scale(0) * 0.125;
      picks.factors = fields_of(stored.word(66 + word_at) >> byte_shift, 4, 4).xy;
      return picks;
    }
    case GpuType.IQ2_XXS: {
      const Stored stored = row.skip(superblock * 66);
      const uint signs = stored.word(6 + 8 * part);
      picks.codes = bytes_of(stored.word(2 + 8 * part));
      picks.bits = complete_signs(fields_of(signs, 7, 7));
      picks.scale = stored.scale(0) * 0.125;
      picks.factors = signs >> 28;
      return picks;
    }
    case GpuType.IQ1_M: {
      const Stored stored = row.skip(superblock * 56);
      const uint high = stored.word(32 + part / 2 * 4) >> part % 2 * 16;
      const uint nibbles = stored.word(48) >> 12 & 0xf000f | stored.word(52) >> 4 & 0xf000f00;
      const uint4 shifts = fields_of(high >> 3, 1, 4) * 255;
      const uint factors = stored.word(48 + word_at) >> part / 2 % 2 * 16 + part % 2 * 6;
      picks.codes = bytes_of(stored.word(4 * part)) | fields_of(high, 3, 4) << 8;
      picks.bits = shifts.x | shifts.y << 8 | shifts.z << 16 | shifts.w << 24;
      picks.scale = safe_half(nibbles | nibbles >> 12) * 0.125;
      picks.factors = fields_of(factors, 3, 3).xy;
      return picks;
    }
    default: {  // IQ1_S
      const Stored stored = row.skip(superblock * 50);
      const uint high = stored.word(34 + part / 2 * 4) >> part % 2 * 16;
      picks.codes = bytes_of(stored.word(2 + 4 * part)) | fields_of(high, 3, 3) << 8;
      picks.bits = 0 - (high >> 15 & 1);
      picks.scale = stored.scale(0) * 0.125;
      picks.factors = high >> 12 & 7;
      return picks;
    }
  }
}

Block unpack_grid(Stored row, uint index, GpuType type, uint* grid) {
  const Picks picks = read_picks(row, index, type);
  const bool picks_fours = type == GpuType.IQ3_XXS || type == GpuType.IQ3_S;
  const bool is_shifted = type == GpuType.IQ1_S || type == GpuType.IQ1_M;
  Block block = {};
  block.scale = picks.scale * float2(2 * picks.factors + 1);
  [ForceUnroll] for (uint i = 0; i < 8; ++i) {
    const uint code = picks.codes[i / 2], bits = spread_bits(picks.bits, 4 * i);
    const uint levels = grid[picks_fours ? code >> i % 2 * 16 & 0xffff : 2 * code + i % 2];
    if (is_shifted) {  // levels of -1, 0 and 1 become 8 * level + 1, or 8 * level - 1
      const uint raised = bits_of_bytes(bits_of_bytes(levels, 0, 2) + 0x01010101, 0, 2);
      block.words[i] = centred(8 * raised + 2 * (bits ^ 0x01010101), 9);
    } else {  // no level is zero, so negating one carries nothing into the next
      block.words[i] = (levels ^ bits * 255) + bits;
    }
  }
  return block;
}
