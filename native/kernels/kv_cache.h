// Loading and storing the KV cache's values: float, or uint16_t for float16.
#pragma once

#include "kernels/simd.h"

namespace ouzel {

template <class Isa>
OUZEL_INLINE typename Isa::F32 load_kv(const float* from) {
  return load<typename Isa::F32>(from);
}

template <class Isa>
OUZEL_INLINE typename Isa::F32 load_kv(const uint16_t* from) {
  return Isa::load_halves(from);
}

template <class Isa>
OUZEL_INLINE void store_kv(float* to, typename Isa::F32 x) {
  store(to, x);
}

template <class Isa>
OUZEL_INLINE void store_kv(uint16_t* to, typename Isa::F32 x) {
  Isa::store_halves(to, Isa::max(Isa::splat(-65504), Isa::min(Isa::splat(65504), x)));
}

}  // namespace ouzel
