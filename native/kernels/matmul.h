// Weights of any type times a panel of activations. accumulate.h has the arithmetic, and these are
// the loops around it: one for a single row, which is bound by RAM, and one for many.
#pragma once

#include <type_traits>

#include "kernels/accumulate.h"
#include "kernels/bands.h"

namespace ouzel {

// Prefetches the weights that are further on, a little with each block, so that RAM stays busy.
struct Prefetcher {
  const uint8_t* next;

  OUZEL_INLINE void advance(size_t bytes) {
    for (size_t i = 0; i < bytes; i += 64) __builtin_prefetch(next + i);
    next += bytes;
  }
};

// What the columns of one block of activations take in `rows` rows of weights.
template <class Type>
constexpr size_t block_bytes(size_t rows) {
  return rows * Type::kBytes * Type::Input::kValues / Type::kValues;
}

// Emits the blocks of a chunk, for its rows from `lane` on.
template <class Isa, class Type>
OUZEL_INLINE void unpack(const WeightRows& weights, const Chunk& chunk, size_t lane, auto emit) {
  const BandLanes<Isa> rows = {chunk.data, lane};
  if constexpr (HasPlanes<Type>) {
    Type::template unpack_planes<Isa>(weights, chunk, rows, emit);
  } else {
    const size_t bytes = row_bytes<Type>(chunk.end_column - chunk.first_column);
    for (size_t at = 0; at < bytes; at += Type::kBytes) Type::template unpack<Isa>(rows, at, emit);
  }
}

// RAM serves several streams of reads faster than one. So interleaved rows are cut into kStreams
// parts, and a band of each is multiplied at once. The bands that are left go one by one.
template <class Isa, class Type>
class RowProduct {
 public:
  static void run(WeightRows weights, const void* panel, float* out) {
    const auto* x = static_cast<const Input*>(panel);
    const bool is_cut = !HasPlanes<Type> && Interleaver<Isa, Type>::is_in_band(weights, 0);
    const size_t part = is_cut ? weights.count / (kStreams * kBandRows) * kBandRows : 0;
    for (size_t first = 0; first < part; first += kBandRows) {
      multiply_bands(weights, first, kStreams, part, x, out);
    }
    for (size_t first = kStreams * part; first < weights.count; first += kBandRows) {
      multiply_bands(weights, first, 1, 0, x, out);
    }
  }

 private:
  using F32 = typename Isa::F32;
  using Input = typename Type::Input;
  static constexpr size_t kVectors = kBandRows / Isa::kLanes;
  static constexpr bool kHasSuperblocks = Type::kValues > Input::kValues;
  // How many streams there are, and how many columns each takes in its turn. Tuned on Zen 3.
  static constexpr size_t kStreams = kHasSuperblocks ? 2 : 4;
  static constexpr size_t kTurnColumns = Type::kValues * (kHasSuperblocks ? 1 : 2);
  static constexpr size_t kChunkBytes = 1024;  // of each row, for a lone band
  static constexpr size_t kColumns = kChunkBytes / Type::kBytes * Type::kValues;
  // How far ahead to prefetch. The first vector to cross a chunk, or a block, needs all of it.
  static constexpr size_t kLeadBytes =
      4096 / kStreams + (kBandRows - Isa::kLanes) * (HasPlanes<Type> ? kChunkBytes : Type::kBytes);

  // Multiplies `count` bands, which start at row `first` and are `apart` rows from each other.
  static OUZEL_NOINLINE void multiply_bands(const WeightRows& weights, size_t first, size_t count,
                                            size_t apart, const Input* x, float* out) {
    const size_t stride = row_bytes<Type>(weights.columns);
    // Rows that are not interleaved are read side by side, so all of the next band must come.
    const size_t lead = weights.is_interleaved ? kLeadBytes : kBandRows * stride;
    const size_t step = count > 1 ? kTurnColumns : kColumns;
    ChunkReader<Isa, Type, kColumns> reader;
    F32 sums[kStreams][kVectors] = {};
    for (size_t column = 0; column < weights.columns; column += step) {
      const uint8_t* place = weights.data + first * stride + row_bytes<Type>(column) * kBandRows;
      Chunk chunk = count == 1
                        ? reader.read(weights, first, column)
                        : Chunk{place, first, column, at_most(column + step, weights.columns)};
      OUZEL_ROLLED
      for (size_t i = 0; i < count; ++i, chunk.data += apart * stride, place += apart * stride) {
        add(weights, chunk, x + column / Input::kValues, {place + lead}, sums[i]);
      }
    }
    for (size_t i = 0; i < count; ++i) {
      OUZEL_UNROLL
      for (size_t v = 0; v < kVectors; ++v) {
        const size_t row = first + i * apart + v * Isa::kLanes;
        if (row < weights.count) store_some<Isa>(out + row, weights.count - row, sums[i][v]);
      }
    }
  }

  static OUZEL_INLINE void add(const WeightRows& weights, const Chunk& chunk, const Input* x,
                               Prefetcher prefetcher, F32 (&sums)[kVectors]) {
    // Takes each vector through the same columns, which `unpack_for(lane, emit)` emits.
    const auto add_in_turn = [&](auto unpack_for) OUZEL_INLINE_LAMBDA {
      OUZEL_ROLLED
      for (size_t v = 0; v < kVectors; ++v) {
        F32 sum = sums[v];
        const Input* next = x;
        // Hides that each vector reads the same activations. The compiler would load them only
        // once, and spill them to the stack, which is a quarter slower.
        asm volatile("" : "+r"(next));
        unpack_for(v * Isa::kLanes, [&](const auto& w) OUZEL_INLINE_LAMBDA {
          prefetcher.advance(block_bytes<Type>(Isa::kLanes));
          accumulate<1, 1>(&w, next++, &sum);
        });
        sums[v] = sum;
      }
    };
    if constexpr (HasPlanes<Type>) {
      add_in_turn([&](size_t lane, auto emit)
                      OUZEL_INLINE_LAMBDA { unpack<Isa, Type>(weights, chunk, lane, emit); });
    } else {
      const size_t bytes = row_bytes<Type>(chunk.end_column - chunk.first_column);
      for (size_t at = 0; at < bytes; at += Type::kBytes, x += Type::kValues / Input::kValues) {
        const auto unpack_for = [&](size_t lane, auto emit) OUZEL_INLINE_LAMBDA {
          Type::template unpack<Isa>(BandLanes<Isa>{chunk.data + at * kBandRows, lane}, 0, emit);
        };
        if constexpr (kHasSuperblocks) {
          add_in_turn(unpack_for);
        } else {  // the code is short enough to repeat, and the vectors then share what they load
          prefetcher.advance(block_bytes<Type>(kBandRows));
          OUZEL_UNROLL
          for (size_t v = 0; v < kVectors; ++v) {
            unpack_for(v * Isa::kLanes, [&](const auto& w) OUZEL_INLINE_LAMBDA {
              accumulate<1, 1>(&w, x, sums + v);
            });
          }
        }
      }
    }
  }
};

// Copies a block vector by vector, which lets it go to and from registers.
template <class Isa, class Block>
OUZEL_INLINE void copy_block(const Block& from, Block& to) {
  using F32 = typename Isa::F32;
  OUZEL_UNROLL
  for (size_t at = 0; at < sizeof(Block); at += sizeof(F32)) {
    store(reinterpret_cast<char*>(&to) + at, load<F32>(reinterpret_cast<const char*>(&from) + at));
  }
}

// The inner loop for many rows. It keeps a tile of results in registers, kRows rows of the panel by
// kVectors vectors of weights, and adds some unpacked blocks to it. Types that unpack alike share
// it.
template <class Isa, class Block, class Input>
struct Sweep {
  using F32 = typename Isa::F32;
  static constexpr bool kIsQuantized = !std::is_same_v<Input, FloatBlock>;
  static constexpr size_t kVectors = 2, kRows = kIsQuantized || Isa::kRegisters >= 32 ? 4 : 3;

  static OUZEL_NOINLINE void run(const Block (*blocks)[kVectors], size_t block_count,
                                 const Input* x, size_t count, F32* __restrict sums,
                                 const uint8_t* ahead, size_t ahead_bytes) {
    Prefetcher prefetcher = {ahead};
    const size_t bytes_each = ceil_div(ahead_bytes, ceil_div(count, kRows));
    for (size_t i = 0; i < count; i += kRows) {
      prefetcher.advance(bytes_each);
      add<kRows>(blocks, block_count, x + i, count, count - i, sums + i * kVectors);
    }
  }

 private:
  template <size_t kTileRows>
  static OUZEL_INLINE void add(const Block (*blocks)[kVectors], size_t block_count, const Input* x,
                               size_t stride, size_t rows, F32* sums) {
    if constexpr (kTileRows > 1) {
      if (rows < kTileRows) return add<kTileRows - 1>(blocks, block_count, x, stride, rows, sums);
    }
#ifdef __clang__
    // The tile does not fit beside the partial sums, and Clang spills it badly. So it stays put.
    if constexpr (Isa::kRegisters < 32) {
      OUZEL_ROLLED
      for (size_t block = 0; block < block_count; ++block, x += stride) {
        asm volatile("" : "+r"(sums));
        accumulate<kTileRows, kVectors>(blocks[block], x, sums);
      }
      return;
    }
#endif
    F32 tile[kTileRows * kVectors];
    OUZEL_UNROLL
    for (size_t i = 0; i < kTileRows * kVectors; ++i) tile[i] = sums[i];
    OUZEL_ROLLED
    for (size_t block = 0; block < block_count; ++block, x += stride) {
      accumulate<kTileRows, kVectors>(blocks[block], x, tile);
    }
    OUZEL_UNROLL
    for (size_t i = 0; i < kTileRows * kVectors; ++i) sums[i] = tile[i];
  }
};

template <class Isa, class Type>
class PanelProduct {
 public:
  static void run(WeightRows weights, const void* panel, size_t count, float* out, size_t stride) {
    const uint8_t* ahead = weights.data + kRows * row_bytes<Type>(weights.columns);
    ChunkReader<Isa, Type, kColumns> readers[kBands];
    const size_t last_band = (weights.count - 1) / kBandRows * kBandRows;
    for (size_t first = 0; first < weights.count; first += kRows) {
      F32 sums[kRows / kSweptRows][kPanelRows * kVectors];
      for (F32* own : sums) std::memset(own, 0, count * kVectors * sizeof(F32));

      for (size_t column = 0; column < weights.columns; column += kColumns) {
        Chunk chunks[kBands];
        for (size_t i = 0; i < kBands; ++i) {
          chunks[i] = readers[i].read(weights, at_most(first + i * kBandRows, last_band), column);
        }
        const Input* x = static_cast<const Input*>(panel) + column / Input::kValues * count;
        for (size_t row = 0; row < at_most(kRows, weights.count - first); row += kSweptRows) {
          Block blocks[kBlocks][kVectors];
          const size_t block_count = unpack_all(weights, chunks, row, blocks);
          const size_t bytes = block_count * block_bytes<Type>(kSweptRows);
          Inner::run(blocks, block_count, x, count, sums[row / kSweptRows], ahead, bytes);
          ahead += bytes;
        }
      }

      for (size_t row = 0; row < at_most(kRows, weights.count - first); row += Isa::kLanes) {
        const F32* own = sums[row / kSweptRows] + row % kSweptRows / Isa::kLanes;
        for (size_t i = 0; i < count; ++i) {
          store_some<Isa>(out + i * stride + first + row, weights.count - first - row,
                          own[i * kVectors]);
        }
      }
    }
  }

 private:
  using F32 = typename Isa::F32;
  using Input = typename Type::Input;
  using Block = typename Type::template Block<Isa>;
  // The order of a block's columns is nothing to a sweep.
  using Inner =
      Sweep<Isa, Block, std::conditional_t<std::is_base_of_v<Int8Block, Input>, Int8Block, Input>>;
  static constexpr size_t kVectors = Inner::kVectors, kSweptRows = kVectors * Isa::kLanes;
  static constexpr size_t kBands = ceil_div(kSweptRows, kBandRows), kRows = kBands * kBandRows;
  static constexpr size_t kBlocks = 8, kColumns = kBlocks * Input::kValues;

  // Unpacks the chunks' rows from `first` on, as many as one sweep takes. Returns how many blocks.
  static OUZEL_INLINE size_t unpack_all(const WeightRows& weights, const Chunk* chunks,
                                        size_t first, Block (*blocks)[kVectors]) {
    size_t count = 0;
    OUZEL_ROLLED
    for (size_t v = 0, row = first; v < kVectors; ++v, row += Isa::kLanes) {
      count = 0;
      unpack<Isa, Type>(weights, chunks[row / kBandRows], row % kBandRows,
                        [&](const Block& w)
                            OUZEL_INLINE_LAMBDA { copy_block<Isa>(w, blocks[count++][v]); });
    }
    return count;
  }
};

template <class Isa, class Type>
void multiply(WeightRows weights, const void* panel, size_t count, float* out, size_t stride) {
  if (count == 1) return RowProduct<Isa, Type>::run(weights, panel, out);
  PanelProduct<Isa, Type>::run(weights, panel, count, out, stride);
}

}  // namespace ouzel
