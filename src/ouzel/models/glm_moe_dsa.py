"""GLM 5: DeepSeek V3, in which a small indexer selects the positions that each row attends to."""

from dataclasses import dataclass
from functools import partial

from ouzel.graph import Names, Tensor, Weights, nodes, ops
from ouzel.models import decoder, deepseek_v3, latent, mlp
from ouzel.models.settings import Settings

KNOWN_AS = ("GLM 5 to 5.3 (not Flash)",)
MODEL_TYPES = ("glm_moe_dsa", "glm-dsa")

_INDEXER = {
    "index_query": ("wq_b.weight", "attn_q_b.weight"),
    "index_key": ("wk.weight", "attn_k.weight"),
    "index_norm": ("k_norm.weight", "k_norm.weight"),
    "index_norm_bias": ("k_norm.bias", "k_norm.bias"),
    "index_weights": ("weights_proj.weight", "proj.weight"),
}
NAMES: Names = {
    **deepseek_v3.NAMES,
    **decoder.expand("*", f"{decoder.LAYER}.self_attn.indexer.*", "blk.{}.indexer.*", _INDEXER),
}
_INDEX_EPSILON = 1e-6


@dataclass(frozen=True)
class Config:
    base: deepseek_v3.Config
    index_heads: int
    index_size: int
    selected: int  # how many positions a row attends to
    has_indexer: tuple[bool, ...]  # for each layer; one without takes the last selection


def read_config(settings: Settings) -> Config:
    for key in ("rope_interleave", "indexer_rope_interleave"):
        settings.choice(key, None, True)
    base = deepseek_v3.read_config(settings)
    has_indexer = tuple(_has_indexer(*layer) for layer in enumerate(settings.layers()))
    if not has_indexer[0]:
        settings.refuse("indexer_types", "attention.indexer.types", "an indexer in the first layer")
    size_keys = ("index_head_dim", "attention.indexer.key_length")
    return Config(
        base=base,
        index_heads=settings.integer("index_n_heads", "attention.indexer.head_count"),
        index_size=settings.integer(
            *size_keys, least=base.latent.rope.size, most=nodes.MAX_HEAD_SIZE
        ),
        selected=settings.integer("index_topk", "attention.indexer.top_k", most=nodes.MAX_SELECTED),
        has_indexer=has_indexer,
    )


def _has_indexer(index: int, layer: Settings) -> bool:
    layer.choice("layer_types", None, "indexed_attention", "deepseek_sparse_attention")
    keys = (("indexer_types", "index_topk_pattern"), "attention.indexer.types")
    if layer.get(*keys) is not None:
        kinds = (True, False) if layer.is_gguf else ("full", "shared", "F", "S")
        return layer.choice(*keys, *kinds) in kinds[0::2]
    # The first GGUF files of GLM 5.2 have no list, and differ from GLM 5's in their context.
    is_5_2 = layer.integer(None, "context_length", 1) >= 1 << 20
    period = layer.integer("index_topk_freq", None, 4 if is_5_2 else 1)
    offset = layer.integer("index_skip_topk_offset", None, 3 if is_5_2 else 2, least=0)
    return max(index - offset + 1, 0) % period == 0


def forward(config: Config, weights: Weights, tokens: Tensor) -> Tensor:
    base, selections = config.base, []
    rotation = base.latent.rope.rotation(tokens)

    def attend(x: Tensor, layer: Weights) -> Tensor:
        narrow = latent.narrow_queries(x, layer, base.latent)
        if config.has_indexer[layer.index]:
            selections.append(_select(config, layer, x, narrow, rotation))
        layer.ignore(*_INDEXER)  # some files repeat them in the layers that share a selection
        attended = latent.attend(x, narrow, layer, base.latent, rotation, selections[-1])
        return ops.matmul(attended, layer["attention_output"], x.width)

    return decoder.forward(base.decoder, weights, tokens, attend, partial(mlp.mix, config=base.mlp))


def _select(
    config: Config, weights: Weights, x: Tensor, narrow: Tensor, rotation: Tensor
) -> Tensor:
    heads, size = config.index_heads, config.index_size
    queries = ops.matmul(narrow, weights["index_query"], heads * size)
    keys = ops.matmul(x, weights["index_key"], size)
    keys = ops.rms_norm(keys, weights.vector("index_norm", size), _INDEX_EPSILON, is_centred=True)
    keys = ops.multiply_add(keys, offsets=weights.vector("index_norm_bias", size))
    queries, keys = (
        ops.rope(part, rotation, size, pairs_neighbours=True) for part in (queries, keys)
    )
    head_weights = ops.matmul(x, weights["index_weights"], heads)
    return ops.indexer_top_k(queries, head_weights, ops.cache_latent(keys), config.selected)
