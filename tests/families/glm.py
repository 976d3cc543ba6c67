"""GLM: 4.5 to 4.7, 4.7 Flash with latent attention, and 5, whose indexers pick the positions."""

from dataclasses import replace

from tests.families import common, options
from tests.families.family import Family
from tests.families.releases import experts_apart, multi_token_layer

_CONFIG = common.DECODER | common.BIASED_EXPERTS | {
    "num_hidden_layers": 3, "num_nextn_predict_layers": 1, "pad_token_id": 0,
}  # fmt: skip

AIR = Family(
    text_config=_CONFIG | {
        "architectures": ["Glm4MoeForCausalLM"], "model_type": "glm4_moe",
        "num_attention_heads": 6, "num_key_value_heads": 2, "head_dim": 20,
        "attention_bias": True, "use_qk_norm": False,
        "rope_theta": 500, "rope_scaling": None, "partial_rotary_factor": 0.6,
    },
    for_quantizing=common.EVERY_BIASED_EXPERT
    | {"num_attention_heads": 4, "head_dim": 64, "partial_rotary_factor": 0.5},
    draws=common.BIAS_DRAW | {".bias": (0, 0.3)},
    gguf_layouts=common.WITH_AND_WITHOUT_MTP,
    saved_to_gguf=["--no-mtp"],
    extra_shapes=multi_token_layer("self_attn", has_vocabulary=True),
    as_released=experts_apart,
    in_float32=("e_score_correction_bias",),
    sampling=(0.6, 0.95, 0, 0),
    options=options.Options(
        honoured=[
            *options.WITH_YARN, *options.BIASED_EXPERTS, *options.DENSE_LAYERS,
            {"use_qk_norm": True}, {"partial_rotary_factor": 1.0},
        ],
        refused=[*options.WITH_OTHER_SCALINGS, options.GELU],
        unknown_to_transformers=[
            {"rope_scaling": {"rope_type": "default", "mrope_section": [2, 2, 2]}}, options.WINDOW,
        ],
    ),
)  # fmt: skip

QK_NORM = replace(
    AIR,
    text_config=AIR.text_config | {"attention_bias": False, "use_qk_norm": True},
    gguf_layouts={"plain": [], "fused": ["--fuse-qkv"]},
    options=options.Options(),
)

LITE = replace(
    AIR,
    text_config=_CONFIG | common.LATENT_ATTENTION | {
        "architectures": ["Glm4MoeLiteForCausalLM"], "model_type": "glm4_moe_lite",
        "rope_theta": 500, "rope_scaling": None, "partial_rotary_factor": 1.0,
        "topk_method": "noaux_tc",
    },
    for_quantizing=common.EVERY_BIASED_EXPERT | common.WHOLE_LATENT_BLOCKS,
    sampling=(1, 0.95, 0, 0),
    options=options.Options(
        honoured=[
            *options.LATENT, *options.BIASED_EXPERTS,
            {"mlp_layer_types": ["sparse", "dense", "sparse"]},
        ],
        refused=options.USUALLY_REFUSED,
    ),
)  # fmt: skip


def _in_parameters(*scalings):
    return [{"rope_parameters": scaling | {"rope_theta": 500}} for scaling in scalings]


DSA = replace(
    AIR,
    text_config=_CONFIG | common.LATENT_ATTENTION | {
        "architectures": ["GlmMoeDsaForCausalLM"], "model_type": "glm_moe_dsa",
        "num_hidden_layers": 5, "mlp_layer_types": ["dense"] + 4 * ["sparse"],
        "head_dim": 14, "qk_head_dim": 26, "rope_interleave": True,
        "rope_parameters": {"rope_type": "default", "rope_theta": 500},
        # With fewer heads, ReLU would leave several positions tied at a score of 0.
        "index_n_heads": 17, "index_head_dim": 18, "index_topk": 37,
        "indexer_types": ["full", "full", "shared", "full", "shared"],
        "index_topk_freq": 2, "index_skip_topk_offset": 2, "index_topk_pattern": None,
        "indexer_rope_interleave": True, "index_share_for_mtp_iteration": True,
        "scoring_func": "sigmoid", "topk_method": "noaux_tc", "moe_layer_freq": 1, "ep_size": 1,
        "moe_router_dtype": "float32",
    },
    for_quantizing=LITE.for_quantizing | {
        "num_hidden_layers": 3, "mlp_layer_types": ["dense", "sparse", "sparse"],
        "indexer_types": ["full", "full", "shared"], "index_head_dim": 64, "index_topk": 2048,
        "head_dim": 128, "qk_head_dim": 160,
    },
    extra_shapes=multi_token_layer("indexer"),
    sampling=LITE.sampling,
    options=options.Options(
        honoured=[
            *_in_parameters(*options.YARNS), *options.BIASED_EXPERTS,
            {"mlp_layer_types": ["sparse", "dense", "sparse", "dense", "sparse"]},
            {"first_k_dense_replace": 2, "mlp_layer_types": None},
            {"index_topk_freq": 1, "indexer_types": None},
            {"index_topk_freq": 3, "index_skip_topk_offset": 1, "indexer_types": None},
            {"index_topk_pattern": "FSSFF", "indexer_types": None},
            {"index_topk": 2048},
        ],
        refused=[*_in_parameters(options.LINEAR, options.LLAMA_3), options.GELU, options.BIASED],
        unknown_to_transformers=[
            *options.OTHER_ROUTING, {"moe_layer_freq": 2},
            {"rope_interleave": False}, {"indexer_rope_interleave": False},
        ],
    ),
)  # fmt: skip
