// Unpacking 32 weights of one row. native/kernels/types has the formats.

// weight = scale * code - minimum, with a scale and a minimum for each 16 weights, or for all.
struct Block {
  uint words[8];  // of signed bytes
  float2 scale, minimum;
};

// Bytes at any alignment. Up to seven after them are read too.
struct Bytes {
  uint* words;
  uint skipped;

  __init(uint64_t address) {
    skipped = uint(address) & 3;
    words = (uint*)(address - skipped);
  }

  uint word(uint at) {
    at += skipped;
    const uint low = words[at / 4], shift = at % 4 * 8;
    return shift == 0 ? low : low >> shift | words[at / 4 + 1] << 32 - shift;
  }
};

// A stored block, whose row may be interleaved with 15 others: see native/kernels/bands.h.
struct Stored {
  Bytes bytes;
  uint start, spread, lane;

  __init(ProductTask task, uint output) {
    const bool is_banded = output < task.banded_outputs;
    bytes = Bytes(task.weights);
    spread = is_banded ? 16 : 1;
    lane = is_banded ? output % 16 : 0;
    start = (output - lane) * task.row_bytes;
  }

  Stored skip(uint count) {
    Stored rest = this;
    rest.start += count * spread;
    return rest;
  }

  uint word(uint at) { return bytes.word(start + at * spread + 4 * lane); }
  float scale(uint at) { return safe_half(bytes.word(start + at * spread + 2 * lane)); }
  uint byte(uint at) { return bytes.word(start + at * spread + lane) & 255; }
};

uint bits_of_bytes(uint word, uint first, uint count) {
  return word >> first & 0x01010101 * ((1u << count) - 1);
}

// Four bits, from `first` on, as the lowest bits of four bytes.
uint spread_bits(uint bits, uint first) { return (bits >> first & 15) * 0x00204081 & 0x01010101; }

uint byte_of(uint word, uint index) { return word >> 8 * index & 255; }

// Subtracts from each byte, which is below 128.
uint centred(uint word, uint centre) {
  return (word | 0x80808080) - centre * 0x01010101 ^ 0x80808080;
}

void centre(inout Block block, uint by) {
  [ForceUnroll] for (uint i = 0; i < 8; ++i) block.words[i] = centred(block.words[i], by);
}

// 16 bytes, with the first 16 codes in their low nibbles.
Block split_nibbles(Stored stored, uint at) {
  Block block = {};
  [ForceUnroll] for (uint i = 0; i < 4; ++i) {
    const uint word = stored.word(at + 4 * i);
    block.words[i] = bits_of_bytes(word, 0, 4);
    block.words[i + 4] = bits_of_bytes(word, 4, 4);
  }
  return block;
}

// 16 bytes of two neighbours each, in the order of an EvenOddBlock.
Block paired_nibbles(Stored stored) {
  Block block = {};
  [ForceUnroll] for (uint i = 0; i < 4; ++i) {
    const uint word = stored.word(4 * i);
    block.words[2 * i] = bits_of_bytes(word, 0, 4);
    block.words[2 * i + 1] = bits_of_bytes(word, 4, 4);
  }
  return block;
}

// 8 bytes of four neighbours each, in the order of a ByFoursBlock.
Block bit_pairs(Stored stored, uint at) {
  Block block = {};
  const uint2 words = uint2(stored.word(at), stored.word(at + 4));
  [ForceUnroll] for (uint i = 0; i < 8; ++i) {
    block.words[i] = bits_of_bytes(words[i / 4], i % 4 * 2, 2);
  }
  return block;
}

// Replaces each code with one of 16 levels.
void look_up_levels(inout Block block, uint* levels) {
  [ForceUnroll] for (uint i = 0; i < 8; ++i) {
    uint word = 0;
    [ForceUnroll] for (uint j = 0; j < 4; ++j) {
      const uint code = byte_of(block.words[i], j);
      word |= byte_of(levels[code / 4], code % 4) << 8 * j;
    }
    block.words[i] = word;
  }
}

// Quantizers give a block of zeros the smallest power of two, which is no hazard there.
float power_scale(Block block, uint bits) {
  uint any_code = 0;
  [ForceUnroll] for (uint i = 0; i < 8; ++i) any_code |= block.words[i];
  return safe_float(any_code != 0 || is_outside(bits, -127, 128) ? bits : 0);  // 0 * inf is NaN
}

Block unpack_q8_0(Stored stored) {
  Block block = {};
  block.scale = stored.scale(0);
  [ForceUnroll] for (uint i = 0; i < 8; ++i) block.words[i] = stored.word(2 + 4 * i);
  return block;
}

// Q4_0, Q4_1, Q5_0 and Q5_1.
Block unpack_nibbles(Stored row, uint index, uint bits, bool has_offset) {
  const uint size = (has_offset ? 4 : 2) + 4 * bits;
  const Stored stored = row.skip(index * size);
  Block block = split_nibbles(stored, size - 16);
  if (bits == 5) {
    const uint fifth = stored.word(size - 20);
    [ForceUnroll] for (uint i = 0; i < 8; ++i) block.words[i] |= spread_bits(fifth, 4 * i) << 4;
  }
  if (has_offset) {
    block.scale = safe_half(stored.word(0));
    block.minimum = -safe_half(stored.word(0) >> 16);
  } else {
    block.scale = stored.scale(0);
    centre(block, 1 << bits - 1);
  }
  return block;
}

Block unpack_q2_0(Stored stored, uint part) {
  Block block = bit_pairs(stored, 2 + 8 * part);
  block.scale = stored.scale(0);
  centre(block, 1);
  return block;
}

Block unpack_q2_k(Stored stored, uint part) {
  Block block;
  const uint tail = stored.word(80), pair = stored.word(part / 2 * 4) >> part % 2 * 16;
  block.scale = safe_half(tail) * float2(uint2(pair, pair >> 8) & 15);
  block.minimum = safe_half(tail >> 16) * float2(uint2(pair >> 4, pair >> 12) & 15);
  [ForceUnroll] for (uint i = 0; i < 8; ++i) {
    block.words[i] = bits_of_bytes(stored.word(16 + part / 4 * 32 + 4 * i), part % 4 * 2, 2);
  }
  return block;
}

Block unpack_q3_k(Stored stored, uint part) {
  Block block = {};
  const uint low = bits_of_bytes(stored.word(96 + part / 2 % 2 * 4), part / 4 * 4, 4);
  const uint pair = (low | bits_of_bytes(stored.word(104), part / 2 * 2, 2) << 4) >> part % 2 * 16;
  block.scale = stored.scale(108) * float2(int2(uint2(pair, pair >> 8) & 255) - 32);
  [ForceUnroll] for (uint i = 0; i < 8; ++i) {
    block.words[i] = bits_of_bytes(stored.word(32 + part / 4 * 32 + 4 * i), part % 4 * 2, 2) |
                     bits_of_bytes(stored.word(4 * i), part, 1) << 2;
  }
  centre(block, 4);
  return block;
}

// Q4_K and Q5_K.
Block unpack_nibbles_k(Stored row, uint index, uint bits) {
  const uint size = 16 + 32 * bits, part = index % 8;
  const Stored stored = row.skip(index / 8 * size);
  const uint head = stored.word(0), low = byte_of(stored.word(12), part % 4);
  uint2 factors = uint2(byte_of(stored.word(4), part % 4), byte_of(stored.word(8), part % 4));
  if (part < 4) {
    factors &= 63;
  } else {
    factors = uint2(low & 15, low >> 4) | factors >> 6 << 4;
  }
  Block block;
  block.scale = safe_half(head) * float(factors.x);
  block.minimum = safe_half(head >> 16) * float(factors.y);
  [ForceUnroll] for (uint i = 0; i < 8; ++i) {
    const uint packed = stored.word(size - 128 + part / 2 * 32 + 4 * i);
    block.words[i] = bits_of_bytes(packed, part % 2 * 4, 4);
    if (bits == 5) block.words[i] |= bits_of_bytes(stored.word(16 + 4 * i), part, 1) << 4;
  }
  return block;
}

Block unpack_q6_k(Stored stored, uint part) {
  Block block = {};
  const uint pair = stored.word(192 + part / 2 * 4) >> part % 2 * 16;
  block.scale = stored.scale(208) * float2(int2(uint2(pair << 24, pair << 16)) >> 24);
  [ForceUnroll] for (uint i = 0; i < 8; ++i) {
    const uint low = stored.word(part / 4 * 64 + part % 2 * 32 + 4 * i);
    const uint high = stored.word(128 + part / 4 * 32 + 4 * i);
    block.words[i] =
        bits_of_bytes(low, part / 2 % 2 * 4, 4) | bits_of_bytes(high, part % 4 * 2, 2) << 4;
  }
  centre(block, 32);
  return block;
}

// IQ4_NL, IQ4_XS and MXFP4.
Block unpack_levels(Stored row, uint index, GpuType type, uint* levels) {
  const uint part = index % 8;
  const bool is_superblock = type == GpuType.IQ4_XS;
  const uint size = is_superblock ? 136 : (type == GpuType.MXFP4 ? 17 : 18);
  const Stored stored = row.skip((is_superblock ? index / 8 : index) * size);
  Block block = split_nibbles(stored, is_superblock ? 8 + 16 * part : size - 16);
  look_up_levels(block, levels);
  if (is_superblock) {
    const uint head = stored.word(0);
    const uint factor = (head >> 16 + 2 * part & 3) << 4 | stored.word(4) >> 4 * part & 15;
    block.scale = safe_half(head) * float(int(factor) - 32);
  } else if (type == GpuType.MXFP4) {
    // The two lowest are subnormal, which a driver may flush before it is tested. All are hazards.
    block.scale = power_scale(block, max(stored.byte(0), 2u) - 1 << 23);
  } else {
    block.scale = stored.scale(0);
  }
  return block;
}

// Half the magnitude of an E4M3.
float halved_e4m3(uint code) {
  code &= 127;
  return code < 8 ? float(code) * asfloat(117 << 23) : asfloat((code << 20) + (119 << 23));
}

// NVFP4, as GGUF has it, and FP4_16, whose scales lie apart.
Block unpack_nvfp4(ProductTask task, Stored row, uint output, uint index) {
  Block block = {};
  if (GpuType(task.type) == GpuType.NVFP4) {
    const Stored stored = row.skip(index / 2 * 36);
    const uint scales = stored.word(0) >> index % 2 * 16;
    [ForceUnroll] for (uint group = 0; group < 2; ++group) {
      const uint code = byte_of(scales, group);
      block.scale[group] = code == 127 ? 0.0 : halved_e4m3(code);
      [ForceUnroll] for (uint i = 0; i < 2; ++i) {
        const uint word = stored.word(4 + index % 2 * 16 + 8 * group + 4 * i);
        block.words[4 * group + i] = bits_of_bytes(word, 0, 4);
        block.words[4 * group + i + 2] = bits_of_bytes(word, 4, 4);
      }
    }
  } else {
    block = paired_nibbles(row.skip(16 * index));
    const uint scales = Bytes(task.scales).word(output * task.plane_row_bytes + 2 * index);
    [ForceUnroll] for (uint group = 0; group < 2; ++group) {
      const uint code = byte_of(scales, group);
      block.scale[group] = asfloat(asuint(halved_e4m3(code)) | code >> 7 << 31);
    }
  }
  look_up_levels(block, (uint*)task.codebook);
  return block;
}

// The bits of a block's scale or offset as a float32, from a plane of them. In the types that have
// a kernel, rows share only their words of zero points, so each has scales of its own.
uint plane_bits(ProductTask task, uint64_t plane, uint output, uint index) {
  const uint kF32 = 0, kF16 = 1, kBF16 = 2, kE8M0 = 3;
  const uint type = task.scale_type, size = type == kF32 ? 4 : (type == kE8M0 ? 1 : 2);
  const uint start = (task.skipped_rows + output) * (task.plane_row_bytes >> task.group_row_shift);
  const uint word = Bytes(plane).word(start + index / task.group_blocks * size);
  if (type == kF16) return asuint(safe_half(word));
  return type == kF32 ? word : (type == kBF16 ? word << 16 : (word & 255) << 23);
}

// The code that stands for zero, where the offsets are not floats.
uint zero_point(ProductTask task, uint output, uint index, uint bits) {
  if (task.offsets == 0) return 1u << bits - 1;
  const uint row = task.skipped_rows + output;
  const uint groups = (task.blocks + task.group_blocks - 1) / task.group_blocks;
  const uint at = (row >> task.group_row_shift) * groups + index / task.group_blocks;
  return Bytes(task.offsets).word(4 * at) >> (row * bits & 31) & (1u << bits) - 1;
}

// 32 codes of 3, 5 or 6 bits, which cross words. Those of 3 take the order of an EvenOddBlock.
Block crossing_codes(Stored stored, uint bits) {
  Block block = {};
  [ForceUnroll] for (uint i = 0; i < 8; ++i) {
    const uint first = bits == 3 ? i / 2 * 24 + i % 2 * 3 : 4 * bits * i;
    const uint step = bits == 3 ? 6 : bits, shift = first % 32;
    uint four = stored.word(first / 32 * 4) >> shift;
    if (shift + 3 * step + bits > 32) four |= stored.word(first / 32 * 4 + 4) << 32 - shift;
    [ForceUnroll] for (uint j = 0; j < 4; ++j) {
      block.words[i] |= (four >> j * step & (1u << bits) - 1) << 8 * j;
    }
  }
  return block;
}

// The affine types, and FP4.
Block unpack_planar(ProductTask task, Stored row, uint output, uint index) {
  const uint bits = task.row_bytes / task.blocks / 4;
  const uint scale_bits = plane_bits(task, task.scales, output, index);
  const Stored stored = row.skip(4 * bits * index);
  Block block = {};
  if (bits == 8) {
    [ForceUnroll] for (uint i = 0; i < 8; ++i) block.words[i] = stored.word(4 * i) ^ 0x80808080;
  } else if (bits == 4) {
    block = paired_nibbles(stored);
  } else if (bits == 2) {
    block = bit_pairs(stored, 0);
  } else {
    block = crossing_codes(stored, bits);
  }
  if (GpuType(task.type) == GpuType.FP4) {
    look_up_levels(block, (uint*)task.codebook);
    block.scale = power_scale(block, scale_bits) * 0.5;
    return block;
  }
  const float scale = safe_float(scale_bits);
  float offset;
  if (task.offsets != 0 && task.group_row_shift == 0) {
    offset = safe_float(plane_bits(task, task.offsets, output, index));
  } else {
    offset = -(scale * float(zero_point(task, output, index, bits)));
  }
  block.scale = scale;
  block.minimum = bits == 8 ? -fma(scale, 128.0, offset) : -offset;
  return block;
}
