"""Changes to each family's config that change what it computes."""

from tests.families import qwen3_5
from tests.families.common import YARN

_YARN = YARN | {"rope_type": "yarn"}
_LLAMA_3 = {
    "rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}  # fmt: skip
_SCALINGS = [
    {"rope_type": "linear", "factor": 4.0},
    {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 512},
    _YARN | {"attention_factor": 1.3},
    _YARN | {"mscale": 1.3, "mscale_all_dim": 0.6},
    _YARN | {"mscale": 1.3, "factor": 5.0},
    _YARN | {"truncate": False, "factor": 6.0},  # at 5, float32 rounding decides a route in Ling
    _LLAMA_3,
]
_ROPE = [{"rope_scaling": scaling} for scaling in _SCALINGS]
_ROPE_ELSEWHERE = [
    {"rope_scaling": {"rope_type": "default", "rope_theta": 90}},
    {"original_max_position_embeddings": 64, "rope_scaling": _YARN},
]

_TIED, _GELU = {"tie_word_embeddings": True}, {"hidden_act": "gelu"}
_BIASED, _UNNORMED = {"attention_bias": True}, {"norm_topk_prob": False}
_WINDOW = {"use_sliding_window": True, "sliding_window": 40}
_GROUPS = {"n_group": 4, "topk_group": 2, "n_routed_experts": 12}

_QWEN = [
    *_ROPE, _TIED, _GELU, _BIASED, _UNNORMED, {"decoder_sparse_step": 2}, {"mlp_only_layers": [1]},
]  # fmt: skip
_BIASED_EXPERTS = [_TIED, _GELU, _UNNORMED, _GROUPS, {"n_shared_experts": 3}]
_DENSE_LAYERS = [{"first_k_dense_replace": 0}, {"first_k_dense_replace": 2}]
_LATENT = [*_ROPE, _BIASED, {"q_lora_rank": None}, {"rope_interleave": False}]

# Those that transformers' model reads.
IN_TRANSFORMERS = {
    "qwen3_moe": [*_QWEN, *_ROPE_ELSEWHERE, _WINDOW],
    "qwen3_next": [
        *_QWEN,
        {"layer_types": ["full_attention", *3 * ["linear_attention"]]},
        {"full_attention_interval": 2},
        {"partial_rotary_factor": 1.0},
        {"linear_conv_kernel_dim": 2},
    ],
    "qwen3_5-moe": [{"rope_parameters": qwen3_5.MOE.text_config["rope_parameters"] | _YARN}],
    "gpt_oss": [
        *_ROPE, _TIED,
        {"rope_scaling": None},  # which stands for the real model's YaRN
        {"rope_scaling": {"rope_type": "default"}},
        {"attention_bias": False},
        {"swiglu_alpha": 1.0},
        {"layer_types": ["full_attention", *3 * ["sliding_attention"]]},
    ],
    "glm4_moe": [
        *_ROPE, *_BIASED_EXPERTS, *_DENSE_LAYERS,
        {"use_qk_norm": True},
        {"partial_rotary_factor": 1.0},
    ],
    "deepseek_v3": [*_LATENT, *_BIASED_EXPERTS, *_DENSE_LAYERS, {"rope_scaling": None}],
    "glm4_moe_lite": [
        *_LATENT, *_BIASED_EXPERTS, {"mlp_layer_types": ["sparse", "dense", "sparse"]},
    ],
    "nemotron_h": [
        _UNNORMED, _GROUPS,
        {"hybrid_override_pattern": "M-M*EME"},
        {"layers_block_type": [*3 * ["linear_attention", "moe"], "full_attention"]},
        {"mlp_hidden_act": "silu"},
        {"mamba_hidden_act": "gelu"},
        {"mlp_bias": True},
        {"use_bias": True},
        {"use_conv_bias": False},
        {"mamba_conv_bias": False},
        {"mamba_n_groups": 2},
        {"mamba_d_conv": 3},
        {"time_step_limit": [0.2, 0.5]},
        {"mamba_dt_limit": [0.2, 0.5]},
        {"moe_latent_size": 31},
    ],
    "glm_moe_dsa": [
        *({"rope_parameters": scaling | {"rope_theta": 500}} for scaling in _SCALINGS),
        *_BIASED_EXPERTS, _BIASED,
        {"mlp_layer_types": ["sparse", "dense", "sparse", "dense", "sparse"]},
        {"first_k_dense_replace": 2, "mlp_layer_types": None},
        {"index_topk_freq": 1, "indexer_types": None},
        {"index_topk_freq": 3, "index_skip_topk_offset": 1, "indexer_types": None},
        {"index_topk_pattern": "FSSFF", "indexer_types": None},
        {"index_topk": 2048},
    ],
    "deepseek_v4": [
        *(rope for rope in _ROPE if not {"mscale", "truncate"} & set(rope["rope_scaling"])),
        _TIED, _GELU,
        {"rope_scaling": None},
        {"mlp_bias": True},
        {"scoring_func": "sigmoid"},
        {"num_hash_layers": 0},
        {"mlp_layer_types": ["moe", "hash_moe", "moe", "moe"]},
        {"compress_ratios": [128, 128, 0, 4, 0]},
        {"layer_types": 2 * ["compressed_sparse_attention", "sliding_attention"]},
        {"compress_rates": {"compressed_sparse_attention": 3, "heavily_compressed_attention": 20}},
        {"compress_rate_csa": 8},
        {"compress_rate_hca": 16},
        {"partial_rotary_factor": 0.25},
        {"hc_sinkhorn_iters": 1},
        {"hc_mult": 1},
    ],
    "bailing_hybrid": [
        *(rope | {"partial_rotary_factor": 1.0} for rope in _ROPE),
        *_DENSE_LAYERS, _GELU, _BIASED, _UNNORMED,
        {"q_lora_rank": 29},
        {"kda_safe_gate": False},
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
}  # fmt: skip

# Of those, a change is refused if it is listed here or scales RoPE in a way other than YaRN.
_REFUSED = {
    "qwen3_moe": [_BIASED, _WINDOW],
    "qwen3_next": [_BIASED],
    "gpt_oss": [{"rope_scaling": None}],
    "deepseek_v3": [_BIASED],
    "glm4_moe_lite": [_BIASED],
    "nemotron_h": [
        {"mlp_hidden_act": "silu"}, {"mamba_hidden_act": "gelu"},
        {"mlp_bias": True}, {"use_bias": True},
        {"time_step_limit": [0.2, 0.5]}, {"mamba_dt_limit": [0.2, 0.5]},
    ],
    "glm_moe_dsa": [_BIASED],
    "deepseek_v4": [{"mlp_bias": True}, {"scoring_func": "sigmoid"}],
    "bailing_hybrid": [_BIASED, {"kda_safe_gate": False}],
}  # fmt: skip


def is_refused(family, changes):
    rope = changes.get("rope_scaling") or changes.get("rope_parameters") or {}
    listed = [_GELU, *_REFUSED.get(family, [])]
    return changes in listed or rope.get("rope_type") in ("linear", "llama3")


_ROUTING = [{"scoring_func": "softmax"}, {"topk_method": "greedy"}]

# Those that only the code of a release, or another engine, reads.
IN_RELEASES = {
    "qwen3_moe": [
        {"dual_chunk_attention_config": {"chunk_size": 64, "local_size": 16}},
        {"layer_types": ["full_attention", "sliding_attention", "full_attention"]},
        {"attention_chunk_size": 40},
        {"attn_logit_softcapping": 1.0}, {"final_logit_softcapping": 1.0},
        {"rope_scaling": {"rope_type": "default", "llama_4_scaling_beta": 0.1}},
        {"rope_scaling": YARN}, {"rope_scaling": "yarn"}, {"rope_scaling": [_YARN]},
    ],
    "glm4_moe": [
        {"rope_scaling": {"rope_type": "default", "mrope_section": [2, 2, 2]}},
        {"sliding_window": 40},
    ],
    "deepseek_v3": [*_ROUTING, {"moe_layer_freq": 2}, {"sliding_window": 40}],
    "nemotron_h": [{"attention_bias": True}, {"mamba_proj_bias": True}, {"sliding_window": 40}],
    "glm_moe_dsa": [
        *_ROUTING, {"moe_layer_freq": 2},
        {"rope_interleave": False}, {"indexer_rope_interleave": False},
    ],
    "deepseek_v4": [
        _UNNORMED, _BIASED, {"topk_method": "greedy"}, {"num_key_value_heads": 2},
        {"rope_scaling": _YARN | {"truncate": False}},
        {"rope_scaling": _YARN | {"mscale": 1.3}},
        {"rope_scaling": _YARN | {"mscale_all_dim": 0.6}},
    ],
    "bailing_hybrid": [
        *_ROUTING, {"score_function": "softmax"},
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
}  # fmt: skip
