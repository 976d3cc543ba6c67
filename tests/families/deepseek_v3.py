"""DeepSeek V3, with latent attention, YaRN and groups of experts, and Kimi K2, with one group."""

from dataclasses import replace

from tests.families import common, options
from tests.families.family import Family
from tests.families.releases import experts_apart, multi_token_layer, renamed

_YARN = common.YARN | {"type": "yarn", "mscale": 0.8, "mscale_all_dim": 0.8}

V3 = Family(
    text_config=common.DECODER | common.LATENT_ATTENTION | common.BIASED_EXPERTS | {
        "architectures": ["DeepseekV3ForCausalLM"], "model_type": "deepseek_v3",
        "num_hidden_layers": 3, "num_nextn_predict_layers": 1,
        "rope_theta": 500, "rope_scaling": _YARN,
        "n_routed_experts": 15, "n_group": 5, "topk_group": 2, "n_shared_experts": 2,
        "scoring_func": "sigmoid", "topk_method": "noaux_tc", "moe_layer_freq": 1, "ep_size": 1,
    },
    for_quantizing=common.WHOLE_LATENT_BLOCKS | common.EVERY_BIASED_EXPERT,
    draws=common.BIAS_DRAW,
    extra_shapes=multi_token_layer("self_attn", has_vocabulary=True),
    as_released=experts_apart,
    in_float32=("e_score_correction_bias",),
    sampling=(0.6, 0.95, 0, 0),
    options=options.Options(
        honoured=[
            *options.LATENT, *options.BIASED_EXPERTS, *options.DENSE_LAYERS, {"rope_scaling": None},
        ],
        refused=options.USUALLY_REFUSED,
        unknown_to_transformers=[*options.OTHER_ROUTING, {"moe_layer_freq": 2}, options.WINDOW],
    ),
)  # fmt: skip


def _stored_frequencies(shapes, config):
    """The release kept a buffer that nothing reads, and that is not even of the right size."""
    names = (
        f"model.layers.{i}.self_attn.rotary_emb.inv_freq"
        for i in range(config["num_hidden_layers"])
    )
    return dict.fromkeys(names, (config["hidden_size"] // config["num_attention_heads"] // 2,))


KIMI_K2 = replace(
    V3,
    text_config=V3.text_config | common.BIASED_EXPERTS | {
        "model_type": "kimi_k2", "num_nextn_predict_layers": 0, "seq_aux": True,
        "rope_scaling": _YARN
        | {"beta_fast": 1.0, "beta_slow": 1.0, "mscale": 1.0, "mscale_all_dim": 1.0},
    },
    extra_shapes=_stored_frequencies,
    in_float32=(*V3.in_float32, "inv_freq"),
    sampling=(0.6, 1, 0, 0),
    options=options.Options(),
)  # fmt: skip

# Where the release has the modules of transformers' model. The tower keeps its inner names.
_K2_5_MODULES = {
    r"^model\.language_model\.": "language_model.model.",
    r"^lm_head\.": "language_model.lm_head.",
    r"^model\.mm_projector\.": "mm_projector.",
}

KIMI_K2_5 = replace(
    KIMI_K2,
    outer_config={
        "architectures": ["KimiK25ForConditionalGeneration"], "model_type": "kimi_k25",
        "tie_word_embeddings": False, "projection_hidden_size": 16,
        "vision_config": {
            "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1,
            "num_attention_heads": 2, "patch_size": 2, "pos_emb_height": 2, "pos_emb_width": 2,
        },
    },
    extra_shapes=lambda shapes, config: {},
    as_released=lambda tensors: renamed(experts_apart(tensors), _K2_5_MODULES),
    saved_to_gguf=None,  # that folder is K2's
)  # fmt: skip
