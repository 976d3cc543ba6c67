// Bands: 16 rows of weights, interleaved so that one load gives each SIMD lane a word of its row.
//
// A stored block is a run of four-byte words, and may have a shorter scale before or after them.
// Whatever lies at byte `at` of a row lies at byte 16 * at of a band, once for each row in turn.
// So a band takes the very bytes that its rows did. Weights that stay in memory are interleaved
// once, in place. The others are interleaved into a small buffer, a chunk at a time.
#pragma once

#include "kernels/simd.h"

namespace ouzel {

// The rows of a band that a vector holds: those from `first` on.
template <class Isa>
struct BandLanes {
  const uint8_t* band;
  size_t first;

  OUZEL_INLINE typename Isa::U32 word(size_t at) const {
    return load<typename Isa::U32>(band + at * kBandRows + 4 * first);
  }
  OUZEL_INLINE typename Isa::F32 half(size_t at) const {
    return Isa::load_halves(reinterpret_cast<const uint16_t*>(band + at * kBandRows + 2 * first));
  }
  OUZEL_INLINE typename Isa::U32 byte(size_t at) const {
    return Isa::load_bytes(band + at * kBandRows + first);
  }
};

// The address of each lane's row, in a matrix of `count` rows. Spare lanes repeat the last row.
template <class Isa>
struct RowAddresses {
  OUZEL_INLINE RowAddresses(const uint8_t* data, size_t stride, size_t first, size_t count) {
    OUZEL_UNROLL
    for (size_t i = 0; i < Isa::kLanes; ++i)
      rows[i] = data + at_most(first + i, count - 1) * stride;
  }

  const uint8_t* rows[Isa::kLanes];
};

template <class Type>
OUZEL_INLINE size_t row_bytes(size_t columns) {
  return columns * Type::kBytes / Type::kValues;
}

template <class Isa, class Type>
class Interleaver {
 public:
  // Interleaves `bytes` of each of `count` rows, which are `stride` apart, into a band at `out`.
  // If the rows end inside a block, zeros fill it.
  static OUZEL_NOINLINE void copy(const uint8_t* rows, size_t stride, size_t count, size_t bytes,
                                  uint8_t* out) {
    const size_t whole = bytes - bytes % kBytes;
    for (size_t first = 0; first < kBandRows; first += Isa::kLanes) {
      const RowAddresses<Isa> lanes(rows, stride, first, count);
      for (size_t at = 0; at < whole; at += kBytes) copy_block(lanes.rows, at, first, out);
    }
    if constexpr (Type::kValues < Int8Block::kValues) {
      if (whole == bytes) return;
      uint8_t last[kBandRows][kBytes] = {};
      for (size_t i = 0; i < count; ++i)
        std::memcpy(last[i], rows + i * stride + whole, bytes - whole);
      copy(last[0], kBytes, count, kBytes, out + whole * kBandRows);
    }
  }

  static void interleave(uint8_t* data, size_t rows, size_t columns) {
    if (columns % Type::kValues) return;
    const size_t bytes = row_bytes<Type>(columns);
    for (size_t band = 0; band < rows / kBandRows; ++band) {
      interleave_band(data + band * kBandRows * bytes, bytes);
    }
  }

  // Whether a row lies in a band. Rows that do not fill one, or that end inside a block, never do.
  static OUZEL_INLINE bool is_in_band(const WeightRows& weights, size_t row) {
    return weights.is_interleaved && weights.columns % Type::kValues == 0 &&
           row / kBandRows < weights.count / kBandRows;
  }

  static void extract(WeightRows weights, size_t row, uint8_t* out) {
    const size_t bytes = row_bytes<Type>(weights.columns), lane = row % kBandRows;
    if (!is_in_band(weights, row)) return void(std::memcpy(out, weights.data + row * bytes, bytes));
    const uint8_t* band = weights.data + (row - lane) * bytes;
    for (size_t at = 0, size; at < bytes; at += size) {
      size = kScaleBytes > 0 && at % kBytes == kScaleAt ? kScaleBytes : 4;
      std::memcpy(out + at, band + at * kBandRows + lane * size, size);
    }
  }

 private:
  static constexpr size_t kBytes = Type::kBytes, kScaleBytes = kBytes % 4;
  static constexpr size_t kWordBytes = kBytes - kScaleBytes;
  static constexpr size_t kScaleAt = requires { Type::kEndsWithScale; } ? kWordBytes : 0;
  static constexpr size_t kWordsAt = kScaleAt ? 0 : kScaleBytes;

  static OUZEL_INLINE void copy_block(const uint8_t* const* rows, size_t at, size_t first,
                                      uint8_t* band) {
    constexpr size_t kRun = at_most(kWordBytes, 16);
    OUZEL_ROLLED
    for (size_t done = 0; done < kWordBytes; done += 16) {
      const size_t from = at + kWordsAt + at_most(done, kWordBytes - kRun);  // the last may overlap
      typename Isa::U32 words[4];
      Isa::gather4(rows, from, words);
      OUZEL_UNROLL
      for (size_t i = 0; i < kRun; i += 4)
        store(band + (from + i) * kBandRows + 4 * first, words[i / 4]);
    }
    uint8_t* scales = band + (at + kScaleAt) * kBandRows + first * kScaleBytes;
    OUZEL_UNROLL
    for (size_t i = 0; i < Isa::kLanes; ++i) {
      std::memcpy(scales + i * kScaleBytes, rows[i] + at + kScaleAt, kScaleBytes);
    }
  }

  // Long rows go part by part: what is left of them moves up, to make room for each part in front.
  static void interleave_band(uint8_t* rows, size_t bytes) {
    constexpr size_t kMostBytes = 4096 / kBytes * kBytes;
    alignas(64) uint8_t buffer[kBandRows * kMostBytes];
    while (bytes > 0) {
      const size_t part = at_most(bytes, kMostBytes), rest = bytes - part;
      copy(rows, bytes, kBandRows, part, buffer);
      for (size_t i = kBandRows; rest > 0 && i-- > 0;) {
        std::memmove(rows + kBandRows * part + i * rest, rows + i * bytes + part, rest);
      }
      std::memcpy(rows, buffer, kBandRows * part);
      rows += kBandRows * part, bytes = rest;
    }
  }
};

// Some columns of a band. They start on a block.
struct Chunk {
  const uint8_t* data;
  size_t first_row, first_column, end_column;
};

// Finds chunks of at most kColumns columns, and interleaves those that are not in a band yet.
template <class Isa, class Type, size_t kColumns>
class ChunkReader {
 public:
  // The chunk is valid until the next call.
  OUZEL_INLINE Chunk read(const WeightRows& weights, size_t first_row, size_t first_column) {
    const size_t end = at_most(first_column + kColumns, weights.columns);
    const size_t stride = row_bytes<Type>(weights.columns), at = row_bytes<Type>(first_column);
    const uint8_t* rows = weights.data + first_row * stride;
    if (Interleaver<Isa, Type>::is_in_band(weights, first_row)) {
      return {rows + at * kBandRows, first_row, first_column, end};
    }
    Interleaver<Isa, Type>::copy(rows + at, stride, at_most(weights.count - first_row, kBandRows),
                                 row_bytes<Type>(end) - at, buffer_);
    return {buffer_, first_row, first_column, end};
  }

 private:
  alignas(64) uint8_t buffer_[kBandRows * kColumns / Type::kValues * Type::kBytes];
};

}  // namespace ouzel
