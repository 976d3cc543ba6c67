"""Nemotron-H, each of whose layers is one mixer: Mamba-2, attention or ungated experts."""

from tests import tiny
from tests.families import options
from tests.families.common import BIAS_DRAW
from tests.families.family import Family
from tests.families.releases import experts_apart, renamed

MOE = Family(
    text_config={
        "architectures": ["NemotronHForCausalLM"], "model_type": "nemotron_h",
        "vocab_size": tiny.VOCABULARY, "tie_word_embeddings": False,
        "bos_token_id": tiny.END, "eos_token_id": tiny.END, "pad_token_id": 0,
        "max_position_embeddings": 2048, "hidden_size": 60,
        "num_hidden_layers": 7, "hybrid_override_pattern": "MEM*EME",
        "layer_norm_epsilon": 1e-3, "norm_eps": 1e-3, "residual_in_fp32": False,
        "num_attention_heads": 6, "num_key_value_heads": 2, "head_dim": 14, "sliding_window": None,
        "attention_bias": False, "rope_theta": 10000, "partial_rotary_factor": 1.0,
        "mamba_num_heads": 6, "mamba_head_dim": 11, "n_groups": 3, "ssm_state_size": 13,
        "expand": 2, "conv_kernel": 4, "chunk_size": 32, "mamba_hidden_act": "silu",
        "use_conv_bias": True, "use_bias": False, "mamba_proj_bias": False,
        "time_step_min": 0.001, "time_step_max": 0.1, "time_step_floor": 0.0001,
        "mamba_ssm_cache_dtype": "float32", "use_mamba_kernels": True,
        "intermediate_size": 37, "mlp_hidden_act": "relu2", "mlp_bias": False,
        "n_routed_experts": 7, "num_experts_per_tok": 3, "moe_intermediate_size": 37,
        "n_shared_experts": 1, "moe_shared_expert_intermediate_size": 29,
        "n_group": 1, "topk_group": 1, "norm_topk_prob": True, "routed_scaling_factor": 1.7,
    },
    for_quantizing={
        "hidden_size": 256, "num_hidden_layers": 4, "hybrid_override_pattern": "ME*E",
        "num_attention_heads": 4, "head_dim": 64,
        "mamba_num_heads": 8, "mamba_head_dim": 32, "n_groups": 2, "ssm_state_size": 32,
        "n_routed_experts": 3, "intermediate_size": 256, "moe_intermediate_size": 256,
        "moe_shared_expert_intermediate_size": 512,
    },
    for_llama_cpp={"mamba_head_dim": 32},  # its converter takes only widths that 64 divides
    draws=BIAS_DRAW | {
        "A_log": (-1.5, 1.5),  # some heads forget at once, and some after tens of tokens
        "dt_bias": (-1, 1),
        "conv1d.bias": (0, 0.3),
    },
    as_released=lambda tensors: renamed(experts_apart(tensors), {r"^model\.": "backbone."}),
    in_float32=("e_score_correction_bias",),
    sampling=(1, 1, 0, 0),
    options=options.Options(
        honoured=[
            options.UNNORMED, options.GROUPS,
            {"hybrid_override_pattern": "M-M*EME"},
            {"layers_block_type": [*3 * ["linear_attention", "moe"], "full_attention"]},
            {"use_conv_bias": False}, {"mamba_conv_bias": False},
            {"mamba_n_groups": 2}, {"mamba_d_conv": 3}, {"moe_latent_size": 31},
        ],
        refused=[
            {"mlp_hidden_act": "silu"}, {"mamba_hidden_act": "gelu"},
            {"mlp_bias": True}, {"use_bias": True},
            {"time_step_limit": [0.2, 0.5]}, {"mamba_dt_limit": [0.2, 0.5]},
        ],
        unknown_to_transformers=[options.BIASED, {"mamba_proj_bias": True}, options.WINDOW],
    ),
)  # fmt: skip
