"""DeepSeek V4's attention: a sliding window, and one compressed entry for each earlier group."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from ouzel import elementary
from ouzel.graph import Tensor, Weights, nodes, ops, require_shape, split_rows
from ouzel.models import decoder, rope
from ouzel.models.settings import Settings

_KINDS = {
    0: "sliding_attention",
    4: "compressed_sparse_attention",
    128: "heavily_compressed_attention",
}
_OLDER_RATE_KEYS = {4: "compress_rate_csa", 128: "compress_rate_hca"}

ReadCompression = Callable[[Settings], tuple[int, bool]]  # a layer's `stride` and `is_sparse`


@dataclass(frozen=True)
class Layer:
    rope: rope.Rope
    stride: int = 0  # the compression ratio: rows in a group, or 0 where there is only the window
    is_sparse: bool = False  # an indexer selects among its groups, which in V4 then overlap


@dataclass(frozen=True)
class Config:
    layers: tuple[Layer, ...]
    heads: int
    size: int
    query_rank: int
    window: int
    output_groups: int
    index_heads: int
    index_size: int
    selected: int


def read_config(settings: Settings, read_compression: ReadCompression) -> Config:
    settings.choice("attention_bias", None, False)
    settings.choice("num_key_value_heads", "attention.head_count_kv", 1)
    heads = settings.integer("num_attention_heads", "attention.head_count")
    size = settings.integer("head_dim", "attention.key_length", most=nodes.MAX_HEAD_SIZE)
    rope_size = settings.integer("qk_rope_head_dim", None, size // 8 or 1)
    rope_size = rope.read_size(settings, size, (rope_size + 0.5) / size)
    group_keys = ("o_groups", "attention.output_group_count")
    if heads * size % (output_groups := settings.integer(*group_keys)):
        settings.refuse(*group_keys, f"a divisor of the heads' {heads * size} values")

    index_keys = ("index_head_dim", "attention.indexer.key_length")
    return Config(
        layers=tuple(
            _read_layer(one, rope_size, *read_compression(one)) for one in settings.layers()
        ),
        heads=heads,
        size=size,
        query_rank=settings.integer("q_lora_rank", "attention.q_lora_rank"),
        window=settings.integer("sliding_window", "attention.sliding_window"),
        output_groups=output_groups,
        index_heads=settings.integer("index_n_heads", "attention.indexer.head_count"),
        index_size=settings.integer(*index_keys, least=rope_size, most=nodes.MAX_HEAD_SIZE),
        selected=settings.integer("index_topk", "attention.indexer.top_k", most=nodes.MAX_SELECTED),
    )


def read_compression(layer: Settings) -> tuple[int, bool]:
    keys = (("layer_types", "compress_ratios"), "attention.compress_ratios")
    given = layer.choice(*keys, *_KINDS, *_KINDS.values(), is_required=True)
    ratio = next(ratio for ratio, kind in _KINDS.items() if given in (ratio, kind))
    if not ratio:
        return 0, False
    rate_keys = (_OLDER_RATE_KEYS[ratio], f"compress_rates.{_KINDS[ratio]}")
    return layer.integer(rate_keys, None, ratio), ratio == 4


def _read_layer(layer: Settings, rope_size: int, stride: int, is_sparse: bool) -> Layer:
    """Layers that compress have a RoPE of their own, and YaRN is for that one alone."""
    if not stride:
        layer.choice("rope_parameters.main.rope_type", None, "default")
        theta_keys = ("rope_parameters.main.rope_theta", "rope_theta")
        return Layer(rope.Rope(layer.number(theta_keys, "rope.freq_base"), rope_size))

    theta_keys = ("rope_parameters.compress.rope_theta", "compress_rope_theta")
    theta = layer.number(theta_keys, "attention.compress_rope_freq_base")
    places = ("rope_parameters.compress", "rope_scaling", "rope_parameters")
    for name in ("mscale", "mscale_all_dim"):
        layer.forbid(tuple(f"{place}.{name}" for place in places))
    yarn = rope.read_yarn(layer, places, amplitude=1)
    return Layer(rope.Rope(theta, rope_size, yarn), stride, is_sparse)


class Attention:
    """The attention of all layers. It records each kind of RoPE rotation only once."""

    norms_queries = True

    def __init__(self, config: Config, norms: decoder.Config, tokens: Tensor) -> None:
        self._config = config
        self._norms = norms
        self._rotation: Callable[..., Tensor] = cache(lambda by, **how: by.rotation(tokens, **how))

    def mix(self, x: Tensor, weights: Weights) -> Tensor:
        config, kind, norm = self._config, self._config.layers[weights.index], self._norms.norm
        size = config.size
        narrow = norm(
            ops.matmul(x, weights["query_down"], config.query_rank), weights, "query_norm"
        )
        queries = ops.matmul(narrow, weights["query_up"], config.heads * size)
        if self.norms_queries:
            queries = ops.rms_norm(queries, size, self._norms.norm_epsilon)
        queries = self._rotate(queries, size, kind)

        entries = norm(ops.matmul(x, weights["entry"], size), weights, "entry_norm")
        sources = [ops.cache_latent(self._rotate(entries, size, kind), window=config.window)]
        selection = None
        if kind.stride:
            earlier, selection = self._compressed(x, narrow, weights, kind)
            sources.append(earlier)
        gathered = ops.attend_latent(
            queries,
            *sources,
            value_size=size,
            scale=elementary.inverse_root(size),
            selection=selection,
            sinks=weights.vector("sinks", config.heads),
        )
        return self._project(self._rotate(gathered, size, kind, sign=-1), weights, x.width)

    def _rotate(self, x: Tensor, size: int, kind: Layer, **how: int) -> Tensor:
        """Apply RoPE to the last values of each head."""
        rotation, start = self._rotation(kind.rope, **how), size - kind.rope.size
        return ops.rope(x, rotation, size, pairs_neighbours=True, start=start)

    def _compressed(
        self, x: Tensor, narrow: Tensor, weights: Weights, kind: Layer
    ) -> tuple[nodes.CacheLatent, Tensor | None]:
        """A layer's compressed entries, and any selection among them."""
        entries = self._compress(x, weights, "pool", self._config.size, kind)
        if not kind.is_sparse:
            return entries, None
        scoring = self._index_queries(x, narrow, weights, kind)
        keys = self._compress(x, weights, "index", self._config.index_size, kind)
        return entries, ops.indexer_top_k(*scoring, keys, self._config.selected)

    def _compress(
        self, x: Tensor, weights: Weights, role: str, size: int, kind: Layer
    ) -> nodes.CacheLatent:
        width = size * (1 + kind.is_sparse)
        values, scores = (ops.matmul(x, weights[f"{role}_{p}"], width) for p in ("value", "score"))
        biases = weights.floats(f"{role}_bias", kind.stride, width)
        pooled = ops.compress_kv(values, scores, biases, size)
        return self._cache(self._norms.norm(pooled, weights, f"{role}_norm"), kind)

    def _cache(self, entries: Tensor, kind: Layer) -> nodes.CacheLatent:
        """Each group's entry is turned as its first row is."""
        rotated = self._rotate(entries, entries.width, kind, stride=kind.stride)
        return ops.cache_latent(rotated, stride=kind.stride)

    def _index_queries(
        self, x: Tensor, narrow: Tensor, weights: Weights, kind: Layer
    ) -> tuple[Tensor, Tensor]:
        """The indexer's queries, and its heads' weights."""
        heads, size = self._config.index_heads, self._config.index_size
        queries = self._rotate(ops.matmul(narrow, weights["index_query"], heads * size), size, kind)
        return queries, ops.matmul(x, weights["index_weights"], heads)

    def _project(self, gathered: Tensor, weights: Weights, width: int) -> Tensor:
        """The low-rank output projection, whose first half has a matrix for each group of heads."""
        groups, stored = self._config.output_groups, weights["output_down"]
        if len(stored.shape) == 3:  # in MLX, and in ISTA's first files of V4.1
            require_shape(stored, groups, None, gathered.width // groups)
            matrices = list(map(stored.at, range(groups)))
        else:
            rank = max(1, stored.shape[0] // groups)
            require_shape(stored, groups * rank, gathered.width // groups)
            matrices = split_rows(stored, *[rank] * groups)
        return ops.matmul(ops.head_matmul(gathered, matrices), weights["output_up"], width)
