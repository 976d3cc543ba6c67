// 64-bit Arm with the dot-product extension. portable/isa.h says what each operation does.
#pragma once

#include <arm_neon.h>

#include "kernels/portable/isa.h"

namespace ouzel {

// It keeps the portable max and min, because NEON's own treat NaN differently.
struct Neon : Portable<true> {
  static constexpr std::string_view kName = "neon";
  static constexpr size_t kRegisters = 32;

  static OUZEL_INLINE F32 fma(F32 a, F32 b, F32 c) { return vfmaq_f32(c, a, b); }

  static OUZEL_INLINE void gather4(const uint8_t* const* rows, size_t at, U32* out) {
    const U32 a = load<U32>(rows[0] + at), b = load<U32>(rows[1] + at);
    const U32 c = load<U32>(rows[2] + at), d = load<U32>(rows[3] + at);
    const auto ab_even = uint64x2_t(vtrn1q_u32(a, b)), ab_odd = uint64x2_t(vtrn2q_u32(a, b));
    const auto cd_even = uint64x2_t(vtrn1q_u32(c, d)), cd_odd = uint64x2_t(vtrn2q_u32(c, d));
    out[0] = U32(vzip1q_u64(ab_even, cd_even));
    out[1] = U32(vzip1q_u64(ab_odd, cd_odd));
    out[2] = U32(vzip2q_u64(ab_even, cd_even));
    out[3] = U32(vzip2q_u64(ab_odd, cd_odd));
  }

  static OUZEL_INLINE U32 look_up_bytes(const void* table, U32 indices) {
    return U32(vqtbl1q_u8(load<uint8x16_t>(table), uint8x16_t(indices)));
  }

  static OUZEL_INLINE U32 load_bytes(const uint8_t* from) {
    return vmovl_u16(vget_low_u16(vmovl_u8(uint8x8_t(vdup_n_u32(load<uint32_t>(from))))));
  }

  static OUZEL_INLINE F32 low_halves(U32 x) { return vcvt_f32_f16(float16x4_t(vmovn_u32(x))); }

  static OUZEL_INLINE F32 load_halves(const uint16_t* from) {
    return vcvt_f32_f16(load<float16x4_t>(from));
  }

  static OUZEL_INLINE void store_halves(uint16_t* to, F32 x) { store(to, vcvt_f16_f32(x)); }

  static OUZEL_INLINE void store_bytes(int8_t* to, const I32* codes) {
    const auto pair = [&](int i) OUZEL_INLINE_LAMBDA {
      return int8x16_t(vuzp1q_s16(int16x8_t(codes[i]), int16x8_t(codes[i + 1])));
    };
    store(to, vuzp1q_s8(pair(0), pair(2)));
    store(to + 16, vuzp1q_s8(pair(4), pair(6)));
  }

  // Both sides are signed, which suits shorter codes too.
  template <int kBits>
  static OUZEL_INLINE I32 dot(I32 sum, const U32* codes, const int8_t* x) {
    const auto words = load<int8x16_t>(x);
    sum = vdotq_laneq_s32(sum, int8x16_t(codes[0]), words, 0);
    sum = vdotq_laneq_s32(sum, int8x16_t(codes[1]), words, 1);
    sum = vdotq_laneq_s32(sum, int8x16_t(codes[2]), words, 2);
    return vdotq_laneq_s32(sum, int8x16_t(codes[3]), words, 3);
  }
};

}  // namespace ouzel
