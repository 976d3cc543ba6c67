// Reading fields from weights that may lie at any address.
#pragma once

#include "common.cuh"

constexpr unsigned kOnes = 0x01010101;

// A view of unaligned bytes. With offsets known when compiling, a word costs two loads and a shift.
struct Bytes {
  const unsigned* words;
  int lead;  // bytes from `words` to the first byte, fewer than four
  int start = 0;

  static INLINE Bytes at(const Byte* address) {
    const int lead = (unsigned long long)address % 4;
    return {reinterpret_cast<const unsigned*>(address - lead), lead};
  }

  INLINE Bytes from(int offset) const { return {words, lead, start + offset}; }

  INLINE unsigned byte(int offset) const {
    return reinterpret_cast<const Byte*>(words)[lead + start + offset];
  }

  // The word that lies `index` words after the offset.
  INLINE unsigned word(int offset, int index = 0) const {
    const int shift = lead + ((start + offset) & 3);
    const unsigned* first = words + (shift >> 2) + index + ((start + offset) >> 2);
    return __funnelshift_r(first[0], first[1], 8 * shift);
  }

  INLINE unsigned pair(int offset) const { return byte(offset) | byte(offset + 1) << 8; }
  INLINE float half(int offset) const { return from_half(word(offset)); }

  // A packed field of kBits. Each kRun bytes give all their lowest fields first, then the next
  // higher ones, and so on.
  template <int kBits, int kRun = 1>
  INLINE unsigned field(int offset, int index) const {
    constexpr int kFields = 8 / kBits * kRun;
    const unsigned bits = byte(offset + index / kFields * kRun + index % kRun);
    return bits >> index % kFields / kRun * kBits & (1 << kBits) - 1;
  }

  // Four such fields, one in each byte, from the index 16 * run + 4 * part on.
  template <int kBits, int kRun>
  INLINE unsigned fields(int offset, int run, int part) const {
    constexpr int kFields = 8 / kBits * kRun;
    const int index = 16 * run;
    const unsigned bits = word(offset + index / kFields * kRun + index % kRun, part);
    return bits >> index % kFields / kRun * kBits & ((1 << kBits) - 1) * kOnes;
  }
};

enum FloatType { kF32, kF16, kBF16, kE8M0, kE4M3 };

INLINE int float_bytes(int type) { return type == kF32 ? 4 : type < kE8M0 ? 2 : 1; }

INLINE float from_e4m3(unsigned code) {
  return from_half((code & 128) << 8 | (code & 127) << 7) * 256;
}

INLINE float read_float(const Byte* values, int type, long long index) {
  const unsigned bits = Bytes::at(values + index * float_bytes(type)).word(0);
  if (type == kF16) return from_half(bits);
  if (type == kE4M3) return from_e4m3(bits);
  return __uint_as_float(type == kF32 ? bits : type == kBF16 ? bits << 16 : (bits & 255) << 23);
}
