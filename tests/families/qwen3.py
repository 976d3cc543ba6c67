"""Qwen3, dense and MoE, and Qwen3-Next, whose delta layers interleave projections by K head."""

from tests.families import options, qwen3_5
from tests.families.common import DECODER, WITH_AND_WITHOUT_MTP, YARN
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
_HONOURED = [
    *options.WITH_YARN, options.TIED, options.UNNORMED,
    {"decoder_sparse_step": 2}, {"mlp_only_layers": [1]},
]  # fmt: skip

MOE = Family(
    text_config=_CONFIG | {
        "architectures": ["Qwen3MoeForCausalLM"], "model_type": "qwen3_moe",
        "num_hidden_layers": 3, "max_window_layers": 3, "sliding_window": None,
        "attention_bias": False,
    },
    for_quantizing=_FOR_QUANTIZING,
    gguf_layouts={"plain": [], "fused": ["--fuse-qkv"]},
    as_released=experts_apart,
    sampling=(0.7, 0.8, 20, 0),  # with a template that never thinks, like Coder's
    options=options.Options(
        honoured=[
            *_HONOURED,
            {"rope_scaling": {"rope_type": "default", "rope_theta": 90}},
            {"original_max_position_embeddings": 64, "rope_scaling": options.YARN},
        ],
        refused=[*options.USUALLY_REFUSED, {"use_sliding_window": True} | options.WINDOW],
        unknown_to_transformers=[
            {"dual_chunk_attention_config": {"chunk_size": 64, "local_size": 16}},
            {"layer_types": ["full_attention", "sliding_attention", "full_attention"]},
            {"attention_chunk_size": 40}, {"qkv_bias": True}, {"use_qk_norm": False},
            {"attn_logit_softcapping": 1.0}, {"final_logit_softcapping": 1.0},
            {"rope_scaling": {"rope_type": "default", "llama_4_scaling_beta": 0.1}},
            *options.scaled(YARN, "yarn", [options.YARN]),
        ],
    ),
)  # fmt: skip

DENSE = Family(
    text_config=DECODER | {
        "architectures": ["Qwen3ForCausalLM"], "model_type": "qwen3", "num_hidden_layers": 3,
        "num_attention_heads": 6, "num_key_value_heads": 2, "head_dim": 20, "intermediate_size": 53,
        "rope_theta": 500.0, "rope_scaling": None, "attention_bias": False,
        "use_sliding_window": False, "sliding_window": None, "max_window_layers": 3,
    },
    for_quantizing={
        "hidden_size": 256, "num_attention_heads": 4, "head_dim": 64, "intermediate_size": 512,
    },
    for_saving=options.TIED,  # as up to 4B
    gguf_layouts=MOE.gguf_layouts,
    sampling=MOE.sampling,
    options=options.Options(
        honoured=[*options.WITH_YARN, options.TIED],
        refused=[
            *options.USUALLY_REFUSED,
            {"use_sliding_window": True, "max_window_layers": 1} | options.WINDOW,
        ],
        unknown_to_transformers=MOE.options.unknown_to_transformers[:1],
    ),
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
    sampling=MOE.sampling,
    options=options.Options(
        honoured=[
            *_HONOURED,
            {"layer_types": ["full_attention", *3 * ["linear_attention"]]},
            {"full_attention_interval": 2},
            {"partial_rotary_factor": 1.0},
            {"linear_conv_kernel_dim": 2},
        ],
        refused=options.USUALLY_REFUSED,
    ),
)  # fmt: skip
