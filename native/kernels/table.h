// Gathers every kernel for one instruction set. A new weight type is listed here.
#pragma once

#include "kernels/attention.h"
#include "kernels/matmul.h"
#include "kernels/pack.h"
#include "kernels/recurrence.h"
#include "kernels/types/affine.h"
#include "kernels/types/blocks.h"
#include "kernels/types/floats.h"
#include "kernels/types/superblocks.h"
#include "kernels/vectors.h"

namespace ouzel {

template <class Isa>
struct Table {
  template <class Block>
  static constexpr PanelForm kForm = {Block::kValues, sizeof(Block), pack<Isa, Block>};

  template <class Type>
  static constexpr WeightType kType = {
      .name = Type::kName,
      .block_values = Type::kValues,
      .block_bytes = Type::kBytes,
      .form = &kForm<typename Type::Input>,
      .multiply = multiply<Isa, Type>,
      .decode = decode<Isa, Type>,
  };

  static constexpr WeightType kTypes[] = {
      kType<Float32>, kType<F16>,       kType<BF16>,      kType<Q8_0>, kType<Q4_0>,
      kType<Q4_1>,    kType<Q5_0>,      kType<Q5_1>,      kType<Q4_K>, kType<Q5_K>,
      kType<Q6_K>,    kType<Affine<4>>, kType<Affine<8>>,
  };

  template <class Stored>
  static constexpr StateType kState = {sizeof(Stored), Attention<Isa, Stored>::append,
                                       Attention<Isa, Stored>::attend};

  static constexpr Kernels kKernels = {
      .name = Isa::kName,
      .weight_types = kTypes,
      .weight_type_count = sizeof kTypes / sizeof kTypes[0],
      .float16_state = kState<uint16_t>,
      .float32_state = kState<float>,
      .rms_norm = rms_norm<Isa>,
      .gate = gate<Isa>,
      .soft_cap = soft_cap<Isa>,
      .convolve = convolve<Isa>,
      .delta_rule = delta_rule<Isa>,
      .odds = odds<Isa>,
      .mass = mass<Isa>,
  };
};

}  // namespace ouzel
