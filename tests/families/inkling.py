"""Inkling 2 Mini: a loop over two blocks, biases that end inside a page, and heads that clip."""

from tests import tiny
from tests.families import options
from tests.families.family import Family
from tests.families.releases import renamed

_SLIDING, _FULL = "hybrid_sliding", "hybrid"
_LOOP = {"core_start": 2, "core_end": 6, "num_passes": 3, "gate_rank": 9, "is_varloop": False}
_NAMES = {
    r"^lm_head": "model.llm.unembed", "language_model": "llm", "vision_tower": "visual",
    r"position_embedding\.weight": "position_embedding",
    r"embed_tokens\.embed_norm": "embed_norm", "embed_tokens": "embed",
    "gate_up_proj": "w13_weight", r"experts\.down_proj": "experts.w2_weight",
    "e_score_correction_bias": "bias", "self_attn": "attn",
    r"q_proj\.linear": "wq_du", r"k_proj\.linear": "wk_dv", r"v_proj\.linear": "wv_dv",
    r"([kv])_proj\.sconv": r"\1_sconv", r"q_proj\.norm": "q_l2_clip",
    r"relative_position_bias\.linear": "wr_du", r"relative_position_bias\.norm": "rel_l2_clip",
    "relative_position_bias": "rel_logits_proj", "sink_proj": "attn_sink_proj",
    r"o_proj\.linear": "wo_ud", r"o_proj\.gate_proj": "gate_attn",
    "post_attention_convolution": "attn_sconv", "post_mlp_convolution": "mlp_sconv",
    r"conv1d\.": "", "static_weight": "static_w", r"weight_proj\.weight": "weight_proj",
    "post_attention_layernorm": "mlp_norm", "_input_layernorm": "_input_norm",
    "input_layernorm": "attn_norm", r"final_input\.query": "attn_res.output_query",
    r"layers\.(\d+)\.mlp_input\.query": r"attn_res.mlp_queries.\1",
    r"layers\.(\d+)\.attention_input\.query": lambda m: f"attn_res.attn_queries.{int(m[1]) - 1}",
    r"\.q_message_gate": ".controllers.attn", r"\.(k|v|mlp)_message_gate": r".controllers.\1",
    r"down_proj\.weight": "down_weight", r"forget_gate_proj\.weight": "forget_weight",
    r"message_gate_proj\.weight": "gain_weight",
}  # fmt: skip


def _padded_head(shapes, text_config):
    return {"lm_head.weight": (text_config["vocab_size"], text_config["hidden_size"])}


def _as_released(tensors):
    """Values are random, so only names and shapes change. transformers reads them as released."""
    released = renamed(tensors, _NAMES)
    if (queries := released.pop("model.llm.message_input.query", None)) is not None:
        names = (f"model.llm.middle_cycle_cross_pass_{kind}queries" for kind in ("", "kv_"))
        released |= zip(names, queries.flatten(0, 1).chunk(2), strict=True)
    return released


def _outer(hidden_size):
    return {
        "architectures": ["Inkling2LoopForConditionalGeneration"], "model_type": "inkling2_loop",
        "eos_token_id": tiny.END,
        "vision_config": {
            "model_type": "inkling2_vision", "text_hidden_size": hidden_size, "hidden_size": 16,
            "num_hidden_layers": 0, "num_attention_heads": 2, "native_patch_size": 2,
            "projection_hidden_dim": 8, "posemb_grid_size": 2,
        },
    }  # fmt: skip


MINI = Family(
    outer_config=_outer(64),
    text_config={
        "model_type": "inkling2_loop_text", "model_max_length": 2048, "hidden_size": 64,
        "vocab_size": tiny.VOCABULARY + 5, "unpadded_vocab_size": tiny.VOCABULARY,
        "eos_token_id": tiny.END, "num_hidden_layers": 7, "loop_config": _LOOP,
        "layer_types": [_SLIDING, _FULL, _SLIDING, _FULL, _SLIDING, _SLIDING, _FULL],
        "num_attention_heads": 6, "num_key_value_heads": 2, "head_dim": 14,
        "swa_num_attention_heads": 6, "swa_num_key_value_heads": 3, "swa_head_dim": 10,
        "sliding_window_size": 40, "d_rel": 5, "rel_extent": 53, "q_bias": False, "o_bias": False,
        "log_scaling_n_floor": 30, "log_scaling_alpha": 0.3, "rms_norm_eps": 1e-3,
        "use_value_norm_no_gamma": True, "qk_l2_clip_threshold": 2.9, "rel_l2_clip_threshold": 2.1,
        "sconv_kernel_size": 4, "final_logit_softcapping": 4.0,
        "n_layers_per_attn_res_block": 2, "attn_res_normalize_values": True,
        "n_routed_experts": 7, "num_experts_per_tok": 3, "n_shared_experts": 0,
        "intermediate_size": 37, "mlp_gate_softcap": 1.3, "mlp_up_softcap": 2.2,
        "route_scale": 2.7, "use_gate_bias": True,
    },
    for_quantizing={
        "head_dim": 32, "swa_head_dim": 32, "qk_l2_clip_threshold": 4.5, "d_rel": 4,
        "num_hidden_layers": 4, "layer_types": [_SLIDING, _FULL, _SLIDING, _FULL],
        "loop_config": _LOOP | {"core_end": 4, "num_passes": 2, "gate_rank": 32},
        "num_attention_heads": 8, "swa_num_attention_heads": 8, "swa_num_key_value_heads": 4,
        # Every block is normed, so heavier experts would magnify the rounding of their inputs.
        "n_routed_experts": 3, "intermediate_size": 256, "route_scale": 0.7,
        "final_logit_softcapping": 30.0,
    },
    draws={
        "e_score_correction_bias": (0, 0.15), ".query": (0, 1), "norm.scale": (1, 0.3),
        "static_weight": (0, 0.5), "relative_position_bias.proj": (0, 0.5),
    },
    gguf_layouts={"plain": []},
    saved_to_gguf=None,
    extra_shapes=_padded_head,
    as_released=_as_released,
    in_float32=("queries", "query"),
    sampling=(1, 1, 0, 0),
    options=options.Options(
        honoured=[
            {"loop_config": _LOOP | {"num_passes": 2}},
            {"loop_config": _LOOP | {"core_start": 4}},
            # The loop is one layer, whose experts the next router picks again.
            {"n_layers_per_attn_res_block": 1, "loop_config": _LOOP | {"core_end": 3}},
            {"layer_types": [_FULL, *5 * [_SLIDING], _FULL]},
            {"sconv_kernel_size": 2}, {"rel_extent": 200}, {"log_scaling_alpha": 0.0},
        ],
        refused=[{"scoring_func": "silu"}],
    ),
)  # fmt: skip
