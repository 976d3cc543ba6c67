"""Gemma 4, whose sliding and full layers differ in head size, KV heads and rotation."""

from dataclasses import replace

from tests import tiny
from tests.families.family import Family

_SLIDING, _FULL = "sliding_attention", "full_attention"

DENSE = Family(
    outer_config={
        "architectures": ["Gemma4ForConditionalGeneration"], "model_type": "gemma4",
        "eos_token_id": [tiny.END, tiny.END + 1], "tie_word_embeddings": True,
        "audio_config": None,
        "vision_config": {
            "model_type": "gemma4_vision", "hidden_size": 16, "intermediate_size": 24,
            "num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 2,
            "head_dim": 8, "global_head_dim": 8, "patch_size": 2, "position_embedding_size": 4,
            "standardize": True, "use_clipped_linears": False,
        },
    },
    text_config={
        "model_type": "gemma4_text", "vocab_size": tiny.VOCABULARY, "tie_word_embeddings": True,
        "bos_token_id": tiny.END, "eos_token_id": tiny.END, "pad_token_id": 0,
        "max_position_embeddings": 2048, "hidden_size": 60, "intermediate_size": 53,
        "num_hidden_layers": 5, "layer_types": [_SLIDING, _SLIDING, _FULL, _SLIDING, _FULL],
        "num_attention_heads": 6, "num_key_value_heads": 3, "num_global_key_value_heads": 2,
        "head_dim": 14, "global_head_dim": 24, "sliding_window": 40,
        "attention_k_eq_v": True, "attention_bias": False, "use_bidirectional_attention": "vision",
        "rope_parameters": {
            _SLIDING: {"rope_type": "default", "rope_theta": 300},
            _FULL: {"rope_type": "proportional", "rope_theta": 900, "partial_rotary_factor": 0.25},
        },
        "hidden_activation": "gelu_pytorch_tanh", "rms_norm_eps": 1e-3,
        "final_logit_softcapping": 4.0,
        "hidden_size_per_layer_input": 0, "vocab_size_per_layer_input": tiny.VOCABULARY,
        "num_kv_shared_layers": 0, "use_double_wide_mlp": False,
        "enable_moe_block": False, "num_experts": None, "top_k_experts": None,
        "expert_intermediate_size": None,
    },
    for_quantizing={
        "hidden_size": 256, "intermediate_size": 384,
        "num_hidden_layers": 3, "layer_types": [_SLIDING, _SLIDING, _FULL],
        "num_attention_heads": 4, "num_key_value_heads": 2, "num_global_key_value_heads": 1,
        "head_dim": 32, "global_head_dim": 64,
    },
    for_saving={"tie_word_embeddings": False},
    # Scores are not scaled. With norms near 1, attention would see one position and no window.
    draws={"k_norm.weight": (0.3, 0.1), "layer_scalar": (0.8, 0.15)},
    gguf_layouts={"plain": [], "fused": ["--fuse-qkv"]},
    sampling=(1, 0.95, 64, 0),
)  # fmt: skip

MOE = replace(
    DENSE,
    text_config={k: v for k, v in DENSE.text_config.items() if k != "expert_intermediate_size"}
    | {"enable_moe_block": True, "num_experts": 7, "top_k_experts": 3, "moe_intermediate_size": 37},
    # Like the real 704, this is whole groups of 64, but not of 128 or 256.
    for_quantizing=DENSE.for_quantizing | {"num_experts": 3, "moe_intermediate_size": 192},
    gguf_layouts={
        "plain": [],
        "fused": ["--fuse-qkv", "--fuse-gate-up-exps"],
        "split": ["--split-gate-up-exps"],
    },
)
