"""LFM2.5 8B-A1B: convolutions between attention, two dense layers, and then experts."""

from tests import tiny
from tests.families import options
from tests.families.family import Family
from tests.families.releases import experts_numbered

_CONV, _FULL = "conv", "full_attention"

MOE = Family(
    text_config={
        "architectures": ["Lfm2MoeForCausalLM"], "model_type": "lfm2_moe",
        "vocab_size": tiny.VOCABULARY, "bos_token_id": tiny.END, "eos_token_id": tiny.END,
        "max_position_embeddings": 2048, "hidden_size": 60, "norm_eps": 1e-3,
        "tie_word_embeddings": True, "use_cache": True,
        "num_hidden_layers": 4, "layer_types": [_CONV, _FULL, _CONV, _FULL],
        "num_attention_heads": 6, "num_key_value_heads": 2,
        "rope_parameters": {"rope_type": "default", "rope_theta": 500.0},
        "conv_L_cache": 3, "conv_bias": False, "num_dense_layers": 2, "intermediate_size": 53,
        "num_experts": 7, "num_experts_per_tok": 3, "moe_intermediate_size": 37,
        "norm_topk_prob": True, "routed_scaling_factor": 1.7, "use_expert_bias": True,
    },
    for_quantizing={
        "hidden_size": 256, "num_attention_heads": 4, "intermediate_size": 512,
        "num_experts": 3, "moe_intermediate_size": 256,
    },
    for_llama_cpp={"routed_scaling_factor": 1.0},
    draws={"expert_bias": (0, 0.15)},
    as_released=experts_numbered,
    in_float32=("expert_bias",),
    sampling=(0.2, 1, 80, 0),
    options=options.Options(
        honoured=[
            options.UNNORMED, {"tie_word_embeddings": False}, {"routed_scaling_factor": 0.6},
            {"conv_L_cache": 2}, {"conv_L_cache": 4}, {"num_dense_layers": 0},
            {"layer_types": [_FULL, _CONV, _CONV, _CONV]}, {"head_dim": 14},
            {"rope_parameters": options.YARN | {"rope_theta": 500.0}},
        ],
        refused=[
            {"conv_bias": True}, {"use_expert_bias": False},
            {"rope_parameters": options.LINEAR | {"rope_theta": 500.0}},
        ],
        unknown_to_transformers=[options.WINDOW, options.GELU],
    ),
)  # fmt: skip
