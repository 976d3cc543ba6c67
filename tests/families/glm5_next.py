"""GLM-5.3-Flash. A row selects from position 21 on, and blocks straddle the pages."""

import re

from tests.families import common, options
from tests.families.family import Family
from tests.families.releases import convolutions_apart, experts_apart, last_layer, renamed

_LINEAR, _SPARSE = "linear_attention", "deepseek_sparse_attention"
_DELTA = {
    "num_heads": 5, "head_dim": 24, "short_conv_kernel_size": 4, "gate_lower_bound": -3.0,
    "kda_layers": [0, 2], "full_attn_layers": [1, 3],
}  # fmt: skip
_NAMES = {r"forget_gate\.": "", r"\.(attn|ffn)_hc\.": r".hc_\1_"}


def _multi_token_layer(shapes, config):
    """A layer of latent attention on one stream, numbered after the others."""
    if not config["num_nextn_predict_layers"]:
        return {}
    width = config["hidden_size"]
    layer = {n: s for n, s in last_layer(shapes, "indexer").items() if not re.match(r"\w+_hc", n)}
    layer |= {f"{name}.weight": (width,) for name in ("enorm", "hnorm", "shared_head.norm")}
    layer["eh_proj.weight"] = (width, 2 * width)
    prefix = f"model.language_model.layers.{config['num_hidden_layers']}."
    return {prefix + name: shape for name, shape in layer.items()}


FLASH = Family(
    outer_config={
        "architectures": ["Glm5NextForConditionalGeneration"], "model_type": "glm5_next",
        "tie_word_embeddings": False,
        "vision_config": {
            "model_type": "glm5_next_vision", "depth": 1, "hidden_size": 16, "num_heads": 2,
            "intermediate_size": 8, "projection_intermediate_size": 8, "out_hidden_size": 60,
            "patch_size": 2,
        },
    },
    text_config=common.DECODER | common.BIASED_EXPERTS | common.LATENT_ATTENTION | {
        "model_type": "glm5_next_text", "pad_token_id": 0,
        "num_hidden_layers": 4, "num_nextn_predict_layers": 1,
        "layer_types": 2 * [_LINEAR, _SPARSE], "linear_attn_config": _DELTA,
        "mla_use_nope": True, "qk_rope_head_dim": 0, "head_dim": 0, "qk_head_dim": 14,
        # With fewer heads, ReLU would leave several blocks tied at a score of 0.
        "index_n_heads": 17, "index_head_dim": 18, "index_topk": 18, "index_kpool": 3,
        "index_kpool_compress": True, "index_kpool_always_select_tail": True,
        "indexer_types": 4 * ["full"], "indexer_rope_interleave": True,
        "index_share_for_mtp_iteration": True,
        "mhc": True, "hc_mult": 3, "hc_sinkhorn_iters": 4, "hc_eps": 1e-2,
        "mlp_layer_types": ["dense"] + 3 * ["sparse"], "swiglu_limit": 1.2,
        "scoring_func": "sigmoid", "topk_method": "noaux_tc", "moe_router_dtype": "float32",
    },
    for_quantizing=common.EVERY_BIASED_EXPERT | common.WHOLE_LATENT_BLOCKS | {
        "qk_rope_head_dim": 0, "qk_head_dim": 128, "index_head_dim": 64, "index_topk": 480,
        "linear_attn_config": _DELTA | {"num_heads": 4, "head_dim": 64},
        "hc_mult": 4,  # llama-quantize takes no other count
    },
    draws=common.BIAS_DRAW | {
        "A_log": (0, 0.4), "dt_bias": (-3, 2), "base": (0, 1), "compress_ape": (0, 1),
    },
    gguf_layouts={"plain": ["--no-mtp"], "mtp-fused": ["--fuse-qkv"]},
    saved_to_gguf=None,  # transformers drops keys that the converter needs
    extra_shapes=_multi_token_layer,
    as_released=lambda tensors: renamed(convolutions_apart(experts_apart(tensors)), _NAMES),
    in_float32=("_base", "_scale", "e_score_correction_bias", "A_log", "dt_bias"),
    sampling=(1, 0.95, 0, 0),
    options=options.Options(
        honoured=[
            options.UNNORMED, options.GROUPS, {"n_shared_experts": 2},
            {"layer_types": None}, {"mlp_layer_types": 2 * ["sparse", "dense"]},
            {"layer_types": [_LINEAR, _SPARSE, _SPARSE, _LINEAR],
             "indexer_types": ["full", "full", "shared", "full"]},
            {"index_kpool": 1}, {"index_kpool": 4, "index_topk": 64},
            {"linear_attn_config": _DELTA | {"num_heads": 3, "short_conv_kernel_size": 2}},
        ],
        refused=[options.GELU, options.BIASED, {"index_kpool_always_select_tail": False}],
        unknown_to_transformers=[
            *options.OTHER_ROUTING,
            {"mhc": False}, {"mla_use_nope": False}, {"index_kpool_compress": False},
        ],
    ),
)  # fmt: skip
