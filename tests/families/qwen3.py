"""Qwen3 MoE, and Qwen3-Next, whose delta layers interleave their projections by K head."""

from tests.families import qwen3_5
from tests.families.common import DECODER, WITH_AND_WITHOUT_MTP
from tests.families.family import Family
from tests.families.releases import experts_apart

_CONFIG = DECODER | {
    "num_attention_heads": 6, "num_key_value_heads": 2, "head_dim": 20,
    "rope_theta": 500.0, "rope_scaling": None, "use_sliding_window": False,
    "decoder_sparse_step": 1, "mlp_only_layers": [], "intermediate_size": 53,
    "num_experts": 7, "num_experts_per_tok": 3, "moe_intermediate_size": 37, "norm_topk_prob": True,
}  # fmt: skip
_FOR_QUANTIZING = {
    "hidden_size": 256, "num_attention_heads": 4, "head_dim": 64,
    "num_experts": 3, "moe_intermediate_size": 256,
}  # fmt: skip

MOE = Family(
    text_config=_CONFIG | {
        "architectures": ["Qwen3MoeForCausalLM"], "model_type": "qwen3_moe",
        "num_hidden_layers": 3, "max_window_layers": 3, "sliding_window": None,
        "attention_bias": False,
    },
    for_quantizing=_FOR_QUANTIZING,
    gguf_layouts={"plain": [], "fused": ["--fuse-qkv"]},
    as_released=experts_apart,
)  # fmt: skip

NEXT = Family(
    text_config=_CONFIG | {
        "architectures": ["Qwen3NextForCausalLM"], "model_type": "qwen3_next",
        "num_hidden_layers": 4, "full_attention_interval": 3, "partial_rotary_factor": 0.5,
        "linear_num_key_heads": 2, "linear_key_head_dim": 12, "linear_conv_kernel_dim": 4,
        "linear_num_value_heads": 6, "linear_value_head_dim": 19,
        "shared_expert_intermediate_size": 29,
    },
    for_quantizing=_FOR_QUANTIZING | {
        "num_hidden_layers": 3, "shared_expert_intermediate_size": 256,
        "linear_num_value_heads": 4, "linear_key_head_dim": 32, "linear_value_head_dim": 32,
    },
    for_llama_cpp=qwen3_5.DENSE.for_llama_cpp,
    draws=qwen3_5.DENSE.draws,
    gguf_layouts=WITH_AND_WITHOUT_MTP,
    saved_to_gguf=["--no-mtp"],
    extra_shapes=qwen3_5.multi_token_head,
    as_released=experts_apart,
)  # fmt: skip
