"""Qwen3.5, whose delta layers have several K heads, and more V heads than that."""

from dataclasses import replace

from tests import tiny
from tests.families import options
from tests.families.family import Family
from tests.families.releases import last_layer

_PERIOD = ["linear_attention", "linear_attention", "full_attention"]
_ROPE = {
    "rope_type": "default", "rope_theta": 500, "partial_rotary_factor": 0.5,
    "mrope_interleaved": True, "mrope_section": [2, 2, 1],
}  # fmt: skip
_OUTER = {
    "tie_word_embeddings": False,  # said here alone, as in Qwen3.5's configs
    "vision_config": {
        "depth": 1, "hidden_size": 16, "intermediate_size": 24, "num_heads": 2, "patch_size": 2,
        "num_position_embeddings": 4, "out_hidden_size": 60, "deepstack_visual_indexes": [],
    },
}  # fmt: skip
_TEXT = {
    "vocab_size": tiny.VOCABULARY, "eos_token_id": tiny.END, "max_position_embeddings": 2048,
    "hidden_size": 60, "hidden_act": "silu", "rms_norm_eps": 1e-3, "mlp_only_layers": [],
    "num_hidden_layers": 6, "layer_types": 2 * _PERIOD, "full_attention_interval": 3,
    "num_attention_heads": 6, "num_key_value_heads": 2, "head_dim": 20, "rope_parameters": _ROPE,
    "attention_bias": False, "attn_output_gate": True,
    "linear_num_key_heads": 2, "linear_key_head_dim": 12, "linear_conv_kernel_dim": 4,
    "linear_num_value_heads": 6, "linear_value_head_dim": 19, "mamba_ssm_dtype": "float32",
    "mtp_num_hidden_layers": 1, "mtp_use_dedicated_embeddings": False,
}  # fmt: skip
_FOR_QUANTIZING = {
    "hidden_size": 256, "num_hidden_layers": 3, "layer_types": _PERIOD,
    "num_attention_heads": 4, "head_dim": 32,
    "rope_parameters": _ROPE | {"mrope_section": [3, 3, 2]},
    "linear_num_value_heads": 4, "linear_key_head_dim": 32, "linear_value_head_dim": 32,
}  # fmt: skip


def multi_token_head(shapes, text_config):
    """One more full-attention layer, between a projection and three norms."""
    width = text_config["hidden_size"]
    norms = ("pre_fc_norm_embedding", "pre_fc_norm_hidden", "norm")
    return (
        {f"mtp.layers.0.{name}": shape for name, shape in last_layer(shapes, "self_attn").items()}
        | {f"mtp.{norm}.weight": (width,) for norm in norms}
        | {"mtp.fc.weight": (width, 2 * width)}
    )


DENSE = Family(
    outer_config=_OUTER
    | {"architectures": ["Qwen3_5ForConditionalGeneration"], "model_type": "qwen3_5"},
    text_config=_TEXT | {"model_type": "qwen3_5_text", "intermediate_size": 53},
    for_quantizing=_FOR_QUANTIZING | {"intermediate_size": 384},
    for_saving={"tie_word_embeddings": True},
    for_llama_cpp={"linear_value_head_dim": 12},  # it has one size for keys and values
    draws={
        "linear_attn.norm.weight": (1, 0.3),
        "norm.weight": (0, 0.3),  # the others multiply by 1 + w
        "A_log": (-2, 1.5),  # some heads forget at once, and some after tens of tokens
        "dt_bias": (0, 1),
    },
    gguf_layouts={
        "plain": ["--no-mtp"],
        "mtp": [],
        "fused": ["--no-mtp", "--fuse-qkv"],
        "older": ["--no-mtp", "--older-layout"],
    },
    saved_to_gguf=["--no-mtp"],
    extra_shapes=multi_token_head,
    sampling=(1, 0.95, 20, 1.5),
)

MOE = replace(
    DENSE,
    outer_config=_OUTER
    | {"architectures": ["Qwen3_5MoeForConditionalGeneration"], "model_type": "qwen3_5_moe"},
    text_config=_TEXT | {
        "model_type": "qwen3_5_moe_text", "num_experts": 7, "num_experts_per_tok": 3,
        "moe_intermediate_size": 37, "shared_expert_intermediate_size": 29,
    },
    for_quantizing=_FOR_QUANTIZING | {
        "num_experts": 3, "moe_intermediate_size": 128, "shared_expert_intermediate_size": 256,
    },
    gguf_layouts=DENSE.gguf_layouts | {"fused": ["--fuse-qkv", "--fuse-gate-up-exps"]},
    options=options.Options(honoured=[{"rope_parameters": _ROPE | options.YARN}]),
)  # fmt: skip
