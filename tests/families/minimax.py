"""MiniMax M2.7, whose norms of queries and keys span all heads."""

from tests.families import options
from tests.families.common import BIAS_DRAW, DECODER
from tests.families.family import Family
from tests.families.releases import experts_numbered, renamed

M2 = Family(
    text_config=DECODER | {
        "architectures": ["MiniMaxM2ForCausalLM"], "model_type": "minimax_m2",
        "num_hidden_layers": 3, "attn_type_list": [1, 1, 1],
        "num_attention_heads": 6, "num_key_value_heads": 2, "head_dim": 20,
        "use_qk_norm": True, "qk_norm_type": "per_layer", "rotary_dim": 12, "rope_theta": 500.0,
        "num_local_experts": 7, "num_experts_per_tok": 3, "intermediate_size": 37,
        "scoring_func": "sigmoid", "use_routing_bias": True, "shared_intermediate_size": 0,
        # The release has use_mtp on, which makes transformers look for a head that is not there.
        "use_mtp": False, "num_mtp_modules": 3, "mtp_transformer_layers": 1,
    },
    for_quantizing={
        "hidden_size": 256, "num_attention_heads": 4, "head_dim": 64, "rotary_dim": 32,
        "num_local_experts": 3, "intermediate_size": 256,
    },
    draws=BIAS_DRAW,
    as_released=lambda tensors: renamed(
        experts_numbered(tensors), {r"\.mlp\.": ".block_sparse_moe."}
    ),
    in_float32=("gate.weight", "e_score_correction_bias"),
    sampling=(1, 0.95, 40, 0),
    options=options.Options(
        honoured=[
            *options.WITH_YARN, options.TIED, {"rotary_dim": 20}, {"partial_rotary_factor": 0.4},
        ],
        refused=[*options.WITH_OTHER_SCALINGS, options.GELU],
        unknown_to_transformers=[
            {"use_qk_norm": False}, {"qk_norm_type": "per_head"}, {"use_routing_bias": False},
            {"scoring_func": "softmax"}, {"shared_intermediate_size": 37},
            {"attn_type_list": [1, 0, 1]}, {"layernorm_mlp_beta": 0.5}, options.WINDOW,
        ],
    ),
)  # fmt: skip
