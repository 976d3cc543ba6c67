"""Ling 3: delta layers that decay by channel, gated latent attention, and clamps by layer."""

from tests.families import common, options
from tests.families.family import Family
from tests.families.releases import convolutions_apart, experts_apart, multi_token_layer, renamed

_NAMES = {
    "embed_tokens": "word_embeddings", "self_attn": "attention", r"forget_gate\.": "",
    "e_score_correction_bias": "expert_bias",
}  # fmt: skip


def _as_released(tensors):
    """Latent attention calls its output `dense`."""
    released = {}
    for name, tensor in convolutions_apart(experts_apart(tensors)).items():
        if "o_proj" in name and f"{name.partition('o_proj')[0]}kv_b_proj.weight" in tensors:
            released[name.replace("o_proj", "dense")] = tensor
        else:
            released[name] = tensor
    return renamed(released, _NAMES)


def _rotating_all(changes):
    return [each | {"partial_rotary_factor": 1.0} for each in changes]


LING_3 = Family(
    text_config=common.DECODER | {
        "architectures": ["BailingMoeV3ForCausalLM"], "model_type": "bailing_hybrid",
        "pad_token_id": 0, "num_hidden_layers": 6, "layer_group_size": 3,
        "num_nextn_predict_layers": 1, "mtp_use_kda": False,
        "num_attention_heads": 5, "num_key_value_heads": 5, "use_qk_norm": True,
        "q_lora_rank": None, "kv_lora_rank": 23, "v_head_dim": 19,
        "qk_nope_head_dim": 14, "qk_rope_head_dim": 12, "qk_head_dim": 26, "use_mla_nope": False,
        "rope_theta": 500, "rope_scaling": None, "rope_interleave": True,
        "partial_rotary_factor": 0.5, "rotary_dim": 12,
        "gated_attention_proj_granularity_type": "head_wise",
        "head_dim": 24, "short_conv_kernel_size": 4, "num_kv_heads_for_linear_attn": 0,
        "kda_safe_gate": True, "kda_lower_bound": -3.0, "no_kda_lora": True, "use_kda_lora": False,
        "linear_silu": True, "group_norm_size": 1,
        "first_k_dense_replace": 1, "intermediate_size": 53, "moe_intermediate_size": 37,
        "num_experts": 15, "num_experts_per_tok": 3, "n_group": 5, "topk_group": 2,
        "num_shared_experts": 1, "moe_shared_expert_intermediate_size": 37,
        "score_function": "sigmoid", "scoring_func": "sigmoid", "topk_method": "noaux_tc",
        "moe_router_enable_expert_bias": True, "router_dtype": "fp32", "scale_router_input": False,
        "norm_topk_prob": True, "routed_scaling_factor": 1.7,
        "expert_swiglu_limit_list": [0, 0, 0, 0.9, 0.9, 0.6],
        "share_expert_swiglu_limit_list": [0, 0, 1.1, 1.1, 0, 0.7],
        "use_bias": False, "use_qkv_bias": False,
        "use_nGPT": False, "up_proj_norm": False, "value_norm": False,
    },
    for_quantizing=common.WHOLE_LATENT_BLOCKS | {
        "hidden_size": 256, "num_hidden_layers": 3, "q_lora_rank": None,
        "head_dim": 64, "qk_head_dim": 160, "rotary_dim": 32,
        "intermediate_size": 512, "moe_intermediate_size": 256,
        "moe_shared_expert_intermediate_size": 256, "num_experts": 3, "n_group": 1, "topk_group": 1,
        "expert_swiglu_limit_list": [0, 0, 0.9], "share_expert_swiglu_limit_list": [0, 1.1, 0.7],
    },
    # Some channels forget at once, and some after tens of tokens.
    draws=common.BIAS_DRAW | {"A_log": (0, 0.4), "dt_bias": (-3, 2)},
    gguf_layouts={
        "plain": ["--raw-config", "--no-mtp"],
        "mtp-fused": ["--raw-config", "--fuse-qkv"],
    },
    saved_to_gguf=None,
    extra_shapes=multi_token_layer("kv_b_proj", norm="final_layernorm"),
    as_released=_as_released,
    in_float32=("expert_bias", "A_log", "dt_bias"),
    sampling=(0.6, 0.95, 20, 0),
    options=options.Options(
        honoured=[
            *_rotating_all(options.WITH_YARN), *options.DENSE_LAYERS, options.UNNORMED,
            {"q_lora_rank": 29},
            {"layer_group_size": 2},
            {"layer_group_size": 4},  # which leaves a partial group
            {"layer_types": 2 * ["full_attention", "linear_attention", "linear_attention"]},
            {"mlp_layer_types": 3 * ["dense", "sparse"]},
            {"num_shared_experts": 2},
            {"n_group": 1, "topk_group": 1},
            {"short_conv_kernel_size": 2},
            {"expert_swiglu_limit_list": None},
            {"share_expert_swiglu_limit_list": None},
            {"swiglu_limits": 6 * [0.4], "expert_swiglu_limit_list": None},
            {"swiglu_limits_shared": 6 * [0.4], "share_expert_swiglu_limit_list": None},
        ],
        refused=[
            *_rotating_all(options.WITH_OTHER_SCALINGS), options.GELU, options.BIASED,
            {"kda_safe_gate": False},
        ],
        unknown_to_transformers=[
            *options.OTHER_ROUTING, {"score_function": "softmax"},
            {"moe_router_enable_expert_bias": False}, {"scale_router_input": True},
            {"rope_interleave": False}, {"use_mla_nope": True}, {"mrope_section": [2, 2, 2]},
            {"rotary_dim": 2},
            {"gated_attention_proj_granularity_type": "element_wise"},
            {"no_kda_lora": False}, {"use_kda_lora": True}, {"linear_silu": False},
            {"num_kv_heads_for_linear_attn": 1}, {"group_norm_size": 5},
            {"use_bias": True}, {"use_qkv_bias": True},
            {"use_nGPT": True}, {"up_proj_norm": True}, {"value_norm": True},
            {"architectures": ["BailingMoeV2_5ForCausalLM"]},
        ],
    ),
)  # fmt: skip
