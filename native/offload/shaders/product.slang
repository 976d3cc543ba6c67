// Quantized weights times a panel, with the arithmetic of native/kernels/accumulate.h.
//
// The threads take four blocks of columns at a time: each unpacks one for one row of weights, and
// loads one of the panel. These go through shared memory, and a thread adds up 4 x 4 results.

// A piece is the codes that one load from shared memory gives. Their dot product is exact.
#ifdef INTEGER_DOT
typealias Piece = uint4;
typealias Dot = int;
static const uint kPieces = 2;        // in a block
static const uint kSharedBlocks = 4;  // that fit in shared memory

Piece piece_of(uint words[8], uint i) {
  return uint4(words[4 * i], words[4 * i + 1], words[4 * i + 2], words[4 * i + 3]);
}

Dot add_dot(Piece a, Piece b, Dot sum) {
  [ForceUnroll] for (uint i = 0; i < 4; ++i) sum = dot4add_i8packed(a[i], b[i], sum);
  return sum;
}
#else
typealias Piece = float4;
typealias Dot = float;
static const uint kPieces = 8, kSharedBlocks = 1;

Piece piece_of(uint words[8], uint i) {
  return float4(int4(uint4(words[i]) << uint4(24, 16, 8, 0)) >> 24);
}

Dot add_dot(Piece a, Piece b, Dot sum) {
  [ForceUnroll] for (uint i = 0; i < 4; ++i) sum = fma(a[i], b[i], sum);
  return sum;
}
#endif

static const uint kSide = kTaskOutputs;  // and as many rows in a panel
static const uint kLoadedBlocks = kGroupThreads / kSide;
static const uint kInt8BlockBytes = 48;

groupshared Piece weight_pieces[kSharedBlocks * kPieces * kSide];
groupshared Piece input_pieces[kSharedBlocks * kPieces * kSide];
groupshared float4 weight_factors[kSharedBlocks * kSide];  // two scales, and two minimums
groupshared float4 input_factors[kSharedBlocks * kSide];   // the scale, and three negated sums

struct Input {
  uint words[8];
  float4 factors;
};

Block unpack(ProductTask task, uint output, uint index) {
  const Stored row = Stored(task, output);
  const GpuType type = GpuType(task.type);
  switch (type) {
    case GpuType.Q8_0:
      return unpack_q8_0(row.skip(index * 34));
    case GpuType.Q4_0:
    case GpuType.Q4_1:
      return unpack_nibbles(row, index, 4, type == GpuType.Q4_1);
    case GpuType.Q5_0:
    case GpuType.Q5_1:
      return unpack_nibbles(row, index, 5, type == GpuType.Q5_1);
    case GpuType.Q2_0:
      return unpack_q2_0(row.skip(index / 2 * 18), index % 2);
    case GpuType.Q2_K:
      return unpack_q2_k(row.skip(index / 8 * 84), index % 8);
    case GpuType.Q3_K:
      return unpack_q3_k(row.skip(index / 8 * 110), index % 8);
    case GpuType.Q4_K:
    case GpuType.Q5_K:
      return unpack_nibbles_k(row, index, type == GpuType.Q4_K ? 4 : 5);
    case GpuType.Q6_K:
      return unpack_q6_k(row.skip(index / 8 * 210), index % 8);
    case GpuType.IQ4_NL:
    case GpuType.IQ4_XS:
    case GpuType.MXFP4:
      return unpack_levels(row, index, type, (uint*)task.codebook);
    case GpuType.NVFP4:
    case GpuType.FP4_16:
      return unpack_nvfp4(task, row, output, index);
    case GpuType.AFFINE2:
    case GpuType.AFFINE3:
    case GpuType.AFFINE4:
    case GpuType.AFFINE5:
    case GpuType.AFFINE6:
    case GpuType.AFFINE8:
    case GpuType.FP4:
      return unpack_planar(task, row, output, index);
    default:
      return unpack_grid(row, index, type, (uint*)task.codebook);
  }
}

// Whether each 16 weights have a scale of their own.
bool has_two_groups(GpuType type) {
  return type == GpuType.Q2_K || type == GpuType.Q3_K || type == GpuType.Q6_K ||
         type == GpuType.IQ2_XS || type == GpuType.IQ2_S || type == GpuType.IQ1_M ||
         type == GpuType.NVFP4 || type == GpuType.FP4_16;
}

// 1 if a panel is of RefinedBlocks, whose two parts meet the same weights in turn, or else 0.
uint part_bits(GpuType type) { return type == GpuType.AFFINE6 ? 1 : 0; }

Input load_input(ProductTask task, uint row, uint index) {
  const uint bits = part_bits(GpuType(task.type));
  const uint place = (((index >> bits) * task.rows + row) << bits) + (index & bits);
  const uint64_t address = task.panel + place * kInt8BlockBytes;
  const uint4 low = load_words(address), high = load_words(address + 16);
  const uint4 factors = load_words(address + 32);
  return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w},
          float4(safe_float(factors.x), asfloat(factors.yzw))};
}

// Adds a block in shared memory to a thread's results, [row][output]. Its rows start at `row`, and
// its outputs lie a quarter of a side apart from `place` on. A minimum of zero changes no term.
void add_block<let kGroups : uint>(uint block, uint row, uint place, inout float4 sums[4]) {
  float4 terms[4] = {};
  [ForceUnroll] for (uint group = 0; group < kGroups; ++group) {
    Dot dots[4][4] = {};
    [ForceUnroll] for (uint i = 0; i < kPieces / kGroups; ++i) {
      const uint at = (block * kPieces + group * kPieces / kGroups + i) * kSide;
      Piece weights[4];
      [ForceUnroll] for (uint o = 0; o < 4; ++o) weights[o] = weight_pieces[at + place + 16 * o];
      [ForceUnroll] for (uint r = 0; r < 4; ++r) {
        const Piece inputs = input_pieces[at + row + r];
        [ForceUnroll] for (uint o = 0; o < 4; ++o) {
          dots[r][o] = add_dot(weights[o], inputs, dots[r][o]);
        }
      }
    }
    [ForceUnroll] for (uint o = 0; o < 4; ++o) {
      const float4 w = weight_factors[block * kSide + place + 16 * o];
      [ForceUnroll] for (uint r = 0; r < 4; ++r) {
        const float minus_sum = input_factors[block * kSide + row + r][kGroups + group];
        const float exact = float(dots[r][o]);
        const float term = group == 0 ? exact * w[0] : fma(exact, w[1], terms[r][o]);
        terms[r][o] = fma(w[2 + group], minus_sum, term);
      }
    }
  }
  [ForceUnroll] for (uint r = 0; r < 4; ++r) {
    sums[r] = fma(terms[r], float4(input_factors[block * kSide + row + r].x), sums[r]);
  }
}

void run_product(ProductTask task, uint thread) {
  const uint row = thread / 16 * 4, place = thread % 16;  // of its results
  const uint own = thread % kSide, own_block = thread / kSide;  // of what it loads
  const uint own_output = min(own % 16 * 4 + own / 16, task.outputs - 1);
  const bool has_results = row < task.rows && 4 * place < task.outputs;
  const bool is_halved = has_two_groups(GpuType(task.type));
  float4 sums[4] = {};

  const uint blocks = task.blocks << part_bits(GpuType(task.type));  // of the panel
  for (uint first = 0; first < blocks; first += kLoadedBlocks) {
    const uint count = min(kLoadedBlocks, blocks - first);
    const uint index = first + min(own_block, count - 1);
    const Input input = load_input(task, min(own, task.rows - 1), index);
    const Block weights = unpack(task, own_output, index >> part_bits(GpuType(task.type)));

    for (uint start = 0; start < count; start += kSharedBlocks) {
      GroupMemoryBarrierWithGroupSync();
      const uint block = own_block - start;
      if (block < kSharedBlocks) {
        [ForceUnroll] for (uint i = 0; i < kPieces; ++i) {
          weight_pieces[(block * kPieces + i) * kSide + own] = piece_of(weights.words, i);
          input_pieces[(block * kPieces + i) * kSide + own] = piece_of(input.words, i);
        }
        weight_factors[block * kSide + own] = float4(weights.scale, weights.minimum);
        input_factors[block * kSide + own] = input.factors;
      }
      GroupMemoryBarrierWithGroupSync();
      for (uint i = 0; has_results && i < min(kSharedBlocks, count - start); ++i) {
        if (is_halved) {
          add_block<2>(i, row, place, sums);
        } else {
          add_block<1>(i, row, place, sums);
        }
      }
    }
  }

  [ForceUnroll] for (uint r = 0; r < 4; ++r) {
    if (!has_results || row + r >= task.rows) continue;
    storeAligned<16>((float4*)task.out + (row + r) * (task.out_stride / 4) + place, sums[r]);
  }
}
