"""GLM 5: DeepSeek V3, in which a small indexer selects the positions that each row attends to."""

from dataclasses import dataclass
from functools import partial

from ouzel.graph import Names, Tensor, Weights, nodes, ops
from ouzel.models import decoder, deepseek_v3, latent, mlp
from ouzel.models.settings import Settings

KNOWN_AS = ("GLM 5 to 5.3",)
MODEL_TYPES = ("glm_moe_dsa", "glm-dsa")

INDEXER_ROLES = {
    "index_query": ("wq_b.weight", "attn_q_b.weight"),
    "index_key": ("wk.weight", "attn_k.weight"),
    "index_norm": ("k_norm.weight", "k_norm.weight"),
    "index_norm_bias": ("k_norm.bias", "k_norm.bias"),
    "index_weights": ("weights_proj.weight", "proj.weight"),
}
NAMES: Names = {
    **deepseek_v3.NAMES,
    **decoder.expand(
        "*", f"{decoder.LAYER}.self_attn.indexer.*", "blk.{}.indexer.*", INDEXER_ROLES
    ),
}
_INDEX_EPSILON = 1e-6
_SIZE_KEYS = ("index_head_dim", "attention.indexer.key_length")


@dataclass(frozen=True)
class Indexer:
    heads: int
    size: int
    selected: int  # how many positions a row attends to
    is_in_layer: tuple[bool, ...]  # a layer without one takes the last selection

    def project(self, x: Tensor, narrow: Tensor, weights: Weights) -> tuple[Tensor, Tensor, Tensor]:
        """The queries, the heads' weights and the keys."""
        queries = ops.matmul(narrow, weights["index_query"], self.heads * self.size)
        keys = ops.matmul(x, weights["index_key"], self.size)
        norm, bias = (weights.vector(role, self.size) for role in ("index_norm", "index_norm_bias"))
        keys = ops.rms_norm(keys, norm, _INDEX_EPSILON, is_centred=True)
        head_weights = ops.matmul(x, weights["index_weights"], self.heads)
        return queries, head_weights, ops.multiply_add(keys, offsets=bias)


@dataclass(frozen=True)
class Config:
    base: deepseek_v3.Config
    indexer: Indexer


def read_config(settings: Settings) -> Config:
    for key in ("rope_interleave", "indexer_rope_interleave"):
        settings.choice(key, None, True)
    for layer in settings.layers():
        layer.choice("layer_types", None, "indexed_attention", "deepseek_sparse_attention")
    base = deepseek_v3.read_config(settings)
    settings.integer(*_SIZE_KEYS, least=base.latent.rope.size, most=nodes.MAX_HEAD_SIZE)
    # The first GGUF files of GLM 5.2 have no list, and differ from GLM 5's in their context.
    is_5_2 = settings.integer(None, "context_length", 1) >= 1 << 20
    return Config(base, read_indexer(settings, 0, *((4, 3) if is_5_2 else (1, 2))))


def read_indexer(settings: Settings, first_layer: int, period: int, offset: int) -> Indexer:
    """`first_layer` is the first that attends. The others are defaults for which have indexers."""

    def is_in(index: int, layer: Settings) -> bool:
        keys = (("indexer_types", "index_topk_pattern"), "attention.indexer.types")
        if layer.get(*keys) is not None:
            kinds = (True, False) if layer.is_gguf else ("full", "shared", "F", "S")
            return layer.choice(*keys, *kinds) in kinds[0::2]
        skipped = layer.integer("index_skip_topk_offset", None, offset, least=0)
        return max(index - skipped + 1, 0) % layer.integer("index_topk_freq", None, period) == 0

    is_in_layer = tuple(is_in(*layer) for layer in enumerate(settings.layers()))
    if not is_in_layer[first_layer]:
        settings.refuse("indexer_types", "attention.indexer.types", "an indexer in the first layer")
    return Indexer(
        heads=settings.integer("index_n_heads", "attention.indexer.head_count"),
        size=settings.integer(*_SIZE_KEYS, most=nodes.MAX_HEAD_SIZE),
        selected=settings.integer("index_topk", "attention.indexer.top_k", most=nodes.MAX_SELECTED),
        is_in_layer=is_in_layer,
    )


def forward(config: Config, weights: Weights, tokens: Tensor) -> Tensor:
    base, indexer, selections = config.base, config.indexer, []
    rotation = base.latent.rope.rotation(tokens)
    turn = partial(ops.rope, rotation=rotation, head_size=indexer.size, pairs_neighbours=True)

    def attend(x: Tensor, layer: Weights) -> Tensor:
        narrow = latent.narrow_queries(x, layer, base.latent)
        if indexer.is_in_layer[layer.index]:
            queries, head_weights, keys = indexer.project(x, narrow, layer)
            cached = ops.cache_latent(turn(keys))
            selections.append(
                ops.indexer_top_k(turn(queries), head_weights, cached, indexer.selected)
            )
        layer.ignore(*INDEXER_ROLES)  # some files repeat them in the layers that share a selection
        attended = latent.attend(x, narrow, layer, base.latent, rotation, selections[-1])
        return ops.matmul(attended, layer["attention_output"], x.width)

    return decoder.forward(base.decoder, weights, tokens, attend, partial(mlp.mix, config=base.mlp))
