// Gathers every kernel for one instruction set. A new weight type is listed here.
#pragma once

#include <array>

#include "kernels/attention.h"
#include "kernels/decode.h"
#include "kernels/latent.h"
#include "kernels/matmul.h"
#include "kernels/mix.h"
#include "kernels/pack.h"
#include "kernels/recurrence.h"
#include "kernels/residuals.h"
#include "kernels/types/blocks.h"
#include "kernels/types/floats.h"
#include "kernels/types/grids.h"
#include "kernels/types/levels.h"
#include "kernels/types/nvfp4.h"
#include "kernels/types/pairs.h"
#include "kernels/types/planar.h"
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
      .interleave = Interleaver<Isa, Type>::interleave,
      .extract = Interleaver<Isa, Type>::extract,
  };

  template <class... Types, class... More>
  static constexpr auto list(TypeList<Types...>, TypeList<More...>) {
    return std::array{kType<Types>..., kType<More>...};
  }

  static constexpr auto kTypes =
      list(TypeList<Float32, F16, BF16, Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K,
                    IQ4_NL, IQ4_XS, MXFP4, IQ3_XXS, IQ3_S, IQ2_XXS, IQ2_XS, IQ2_S, IQ1_S, IQ1_M,
                    Q2_0, NVFP4>{},
           PlanarTypes{});

  template <class Stored>
  static constexpr KvType kKv = {
      sizeof(Stored), Attention<Isa, Stored>::append, Attention<Isa, Stored>::attend,
      Latent<Isa>::template narrow<Stored>, Latent<Isa>::template widen<Stored>};

  static constexpr Kernels kKernels = {
      .name = Isa::kName,
      .has_fma = Isa::kHasFma,
      .weight_types = kTypes.data(),
      .weight_type_count = kTypes.size(),
      .float16_kv = kKv<uint16_t>,
      .float32_kv = kKv<float>,
      .rms_norm = rms_norm<Isa>,
      .gate = gate<Isa>,
      .exponentiate = exponentiate<Isa>,
      .mix = mix<Isa>,
      .attend_entries = Latent<Isa>::attend,
      .indexer_scores = Latent<Isa>::indexer_scores,
      .softmax_pool = softmax_pool<Isa>,
      .soft_cap = soft_cap<Isa>,
      .causal_conv1d = causal_conv1d<Isa>,
      .clip_norm = clip_norm<Isa>,
      .attend_residuals = attend_residuals<Isa>,
      .linear_attention = linear_attention<Isa>,
      .odds = odds<Isa>,
      .mass = mass<Isa>,
  };
};

}  // namespace ouzel
