"""GLM-5.3-Flash: Kimi Delta Attention and latent attention, joined by hyper-connections.

Nothing encodes positions. Latent attention sees only the blocks that an indexer selects.
"""

from dataclasses import dataclass
from functools import reduce
from operator import add

from ouzel.graph import Gating, Names, Tensor, Weights, ops
from ouzel.models import (
    decoder,
    deepseek_v4,
    glm_moe_dsa,
    hyper_connections,
    kimi_delta,
    latent,
    mlp,
)
from ouzel.models.settings import Settings

KNOWN_AS = ("GLM-5.3-Flash",)
MODEL_TYPES = ("glm5_next", "glm5_next_text", "glm5-next", "glm5next")

_POOL = {"pool_score": ("gate", "gate"), "pool_bias": ("ape", "ape")}
_POOL_NAMES = (
    f"{decoder.LAYER}.self_attn.indexer.index_kpool_compress_*",
    "blk.{}.indexer_compressor_*.weight",
)
NAMES: Names = {
    **glm_moe_dsa.NAMES,
    **kimi_delta.NAMES,
    **hyper_connections.NAMES,
    **decoder.expand("*", *_POOL_NAMES, _POOL),
}

_ATTENTION_KINDS = ("indexed_attention", "deepseek_sparse_attention", "full_attention")
# `layer_types` says what the lists do, and the indexer has no RoPE.
_IMPLIED = (
    "linear_attn_config.kda_layers", "linear_attn_config.full_attn_layers",
    "indexer_rope_interleave",
)  # fmt: skip


@dataclass(frozen=True)
class Layer:
    is_recurrent: bool
    gating: Gating
    shared_gating: Gating  # also of a dense MLP


@dataclass(frozen=True)
class Config:
    decoder: decoder.Config
    layers: tuple[Layer, ...]
    connections: hyper_connections.Config
    delta: kimi_delta.Config
    latent: latent.Config
    indexer: glm_moe_dsa.Indexer
    block_size: int  # the positions that one of the indexer's keys stands for
    mlp: mlp.Config


def read_config(settings: Settings) -> Config:
    for key in _IMPLIED:
        settings.get(key)
    for key in ("mhc", "mla_use_nope", "index_kpool_compress", "linear_attn_config.safe_gate"):
        settings.choice(key, None, True)
    settings.choice("index_kpool_always_select_tail", "attention.indexer.kpool_select_tail", True)
    settings.choice("qk_rope_head_dim", "rope.dimension_count", 0)
    settings.get(None, "attention.layer_norm_epsilon")  # the indexer's, which never varies

    frame = decoder.read_config(settings)
    layers = tuple(_read_layer(*layer) for layer in enumerate(settings.layers()))
    attending = [index for index, layer in enumerate(layers) if not layer.is_recurrent]
    if not attending:
        settings.refuse("layer_types", "attention.head_count_kv", "a layer of attention")
    indexer = glm_moe_dsa.read_indexer(settings, attending[0], period=1, offset=2)
    block_size = settings.integer("index_kpool", "attention.indexer.kpool")
    if indexer.selected % block_size:
        keys = ("index_topk", "attention.indexer.top_k")
        settings.refuse(*keys, f"whole blocks of {block_size} positions")
    return Config(
        decoder=frame,
        layers=layers,
        connections=hyper_connections.read_config(settings),
        delta=kimi_delta.read_config(settings),
        latent=latent.read_without_rope(settings, frame.norm_epsilon),
        indexer=indexer,
        block_size=block_size,
        mlp=mlp.with_dense_layers(mlp.read_biased(settings), settings, leading=3),
    )


def _read_layer(index: int, layer: Settings) -> Layer:
    if layer.is_gguf:
        is_recurrent = not layer.get(None, "attention.head_count_kv")
    else:
        kinds = ("linear_attention", *_ATTENTION_KINDS)
        kind = layer.choice("layer_types", None, *(kinds[::-1] if index % 4 == 3 else kinds))
        is_recurrent = kind == kinds[0]
    return Layer(is_recurrent, *deepseek_v4.read_clamps(layer))


def forward(config: Config, weights: Weights, tokens: Tensor) -> Tensor:
    selections = []

    def attend(x: Tensor, layer: Weights) -> Tensor:
        if config.layers[layer.index].is_recurrent:
            mixed = kimi_delta.attend(x, layer, config.delta, config.decoder.norm_epsilon)
            return ops.matmul(mixed, layer["attention_output"], x.width)
        narrow = latent.narrow_queries(x, layer, config.latent)
        if config.indexer.is_in_layer[layer.index]:
            selections.append(_select(config, layer, x, narrow))
        layer.ignore(*glm_moe_dsa.INDEXER_ROLES, *_POOL)
        mixed = latent.attend(
            x, narrow, layer, config.latent, selection=selections[-1], block_size=config.block_size
        )
        return ops.matmul(mixed, layer["attention_output"], x.width)

    def feed(x: Tensor, layer: Weights) -> Tensor:
        kind = config.layers[layer.index]
        if layer.index in config.mlp.dense_layers:
            return mlp.dense(x, layer, kind.shared_gating)
        return mlp.mix(x, layer, config.mlp, kind.gating, kind.shared_gating)

    streams = hyper_connections.MixedStreams(config.connections, config.decoder)
    x = streams.copied(embedded := ops.embed(tokens, weights["embedding"]))
    for layer in map(weights.layer, range(len(config.layers))):
        x = streams.layer(x, layer, attend, feed)
    each = ops.split(ops.output_rows(x), *[embedded.width] * config.connections.count)
    return decoder.logits(config.decoder, weights, reduce(add, each) / len(each))


def _select(config: Config, weights: Weights, x: Tensor, narrow: Tensor) -> Tensor:
    """A block's key is a weighted mean of its rows' keys."""
    size, block_size = config.indexer.size, config.block_size
    queries, head_weights, keys = config.indexer.project(x, narrow, weights)
    scores = ops.matmul(x, weights["pool_score"], size)
    pooled = ops.compress_kv(keys, scores, weights.floats("pool_bias", block_size, size), size)
    cached = ops.cache_latent(pooled, stride=block_size)
    return ops.indexer_top_k(queries, head_weights, cached, config.indexer.selected // block_size)
