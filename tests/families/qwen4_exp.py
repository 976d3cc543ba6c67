"""Qwen3.8-Flash-Next. A row selects from position 21 on, and blocks straddle the pages."""

from tests.families import options, qwen3_5
from tests.families.family import Family
from tests.families.releases import last_layer

_BASE = qwen3_5.MOE
_UNUSED = ("mlp_only_layers", "attn_output_gate")
_TEXT = {key: value for key, value in _BASE.text_config.items() if key not in _UNUSED} | {
    "model_type": "qwen4_exp_text", "output_gate_type": "sigmoid", "hc_count": 3, "hc_lowrank": 11,
    # With few heads, several blocks would score zero, and transformers breaks such ties at random.
    "indexer_n_heads": 17, "indexer_kv_heads": 1, "indexer_head_dim": 14,
    "indexer_budget": 18, "indexer_compress_ratio": 3,
    "ple_layer_ids": [2], "ple_embed_dim": 78, "ple_conv_kernel_size": 4,
    "ngram_size": 3, "heads_per_ngram": 3, "ngram_vocab_size_base": 50, "split_ngram_parts": 4,
    "make_ngram_vocab_size_divisible_by": 16,
    "mtp": {"hybrid": True, "layer_types": ["full_attention"], "num_hidden_layers": 1},
}  # fmt: skip
TABLE = "ngram_embedding"


def multi_token_head(shapes, text_config):
    """One more full-attention layer, after two norms and projections, and with its own last mix."""
    width = text_config["hidden_size"]
    mixer = "hyper_connection_mixer."
    return (
        {f"mtp.layers.0.{name}": shape for name, shape in last_layer(shapes, "self_attn").items()}
        | {f"mtp.{n[n.index(mixer) :]}": shape for n, shape in shapes.items() if mixer in n}
        | {f"mtp.fc_{part}.weight": (width, width) for part in ("embedding", "hidden")}
        | {"mtp.pre_fc_norm_embedding.weight": (width,)}
        | {"mtp.pre_fc_norm_hidden.weight": (text_config["hc_count"] * width,)}
    )


def table_in_shards(tensors):
    released = dict(tensors)
    for name in [name for name in tensors if name.endswith(f"{TABLE}.weight")]:
        for index, shard in enumerate(released.pop(name).chunk(_TEXT["split_ngram_parts"])):
            released[name.replace(TABLE, f"{TABLE}.shard_{index}")] = shard
    return released


FLASH_NEXT = Family(
    outer_config=_BASE.outer_config
    | {"architectures": ["Qwen4ExpForConditionalGeneration"], "model_type": "qwen4_exp"},
    text_config=_TEXT,
    for_quantizing=_BASE.for_quantizing | {
        "hc_lowrank": 32, "indexer_head_dim": 32, "indexer_n_heads": 4, "indexer_budget": 480,
        "ple_embed_dim": 256, "heads_per_ngram": 4,
    },
    for_saving={"tie_word_embeddings": True},
    for_llama_cpp=_BASE.for_llama_cpp,
    draws={
        f"{TABLE}.weight": (0, 1),
        **dict.fromkeys(("norm_key.weight", "norm_query.weight", "norm_conv.weight"), (0, 0.3)),
        **dict.fromkeys(("norm_embedding.weight", "norm_hidden.weight"), (0, 0.3)),
        **_BASE.draws,
    },
    gguf_layouts={
        "plain": ["--raw-config", "--no-mtp"],
        "fused": ["--raw-config", "--fuse-qkv", "--fuse-gate-up-exps"],
        "older": ["--raw-config", "--no-mtp", "--older-layout"],
    },
    saved_to_gguf=None,  # the converter loses the size of blocks, unless it has the raw config
    extra_shapes=multi_token_head,
    as_released=table_in_shards,
    sampling=(1, 0.95, 20, 0),
    options=options.Options(
        honoured=[
            {"rope_parameters": _TEXT["rope_parameters"] | options.YARN},
            {"output_gate_type": "silu"},
            {"indexer_compress_ratio": 4, "indexer_budget": 64},
            {"ngram_size": 4, "heads_per_ngram": 2},
            {"ple_layer_ids": [1]},
            {"ple_layer_ids": []},
            options.UNNORMED,
        ],
        refused=[{"ple_layer_ids": [1, 2]}, options.BIASED],
    ),
)  # fmt: skip
