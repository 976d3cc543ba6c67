"""Multi-head latent attention (MLA): a position caches one latent, in place of keys and values.

Those are never computed. The up-projections are absorbed: a head's query goes through the matrix
that would make its keys, and its result through the one that would make its values.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from ouzel import elementary
from ouzel.formats import StoredTensor
from ouzel.graph import Names, Tensor, Weights, nodes, ops, require_shape, split_rows
from ouzel.models import decoder, rope
from ouzel.models.settings import Settings

_SHARED_KEYS = ("qk_rope_head_dim", "rope.dimension_count")


def names(module: str) -> Names:
    parts = {
        "query": ("q_proj", "q"),
        "query_down": ("q_a_proj", "q_a"),
        "query_norm": ("q_a_layernorm", "q_a_norm"),
        "query_up": ("q_b_proj", "q_b"),
        "latent": ("kv_a_proj_with_mqa", "kv_a_mqa"),
        "latent_norm": ("kv_a_layernorm", "kv_a_norm"),
        "key_value_up": ("kv_b_proj", "kv_b"),
        "attention_gate": ("g_proj", "gate"),
        "attention_output": ("o_proj", "output"),
    }
    return {
        **decoder.expand("*", f"{module}.*.weight", "blk.{}.attn_*.weight", parts),
        "key_up": (f"{module}.embed_q.weight", "blk.{}.attn_k_b.weight"),
        "value_up": (f"{module}.unembed_out.weight", "blk.{}.attn_v_b.weight"),
    }


NAMES = names("model.layers.{}.self_attn")


@dataclass(frozen=True)
class Config:
    heads: int
    query_rank: int  # 0 where the query projection is not low-rank
    rank: int
    key_size: int  # without the shared part
    shared_size: int  # the part of a key that is the same for all heads, and that RoPE turns
    value_size: int
    norm_epsilon: float
    rope: rope.Rope
    pairs_neighbours: bool = True
    is_gated: bool = False  # each value of the result is scaled by a sigmoid of the layer's input


def read_config(settings: Settings) -> Config:
    rope.require_one_section(settings)
    if (size := settings.integer(*_SHARED_KEYS, most=nodes.MAX_HEAD_SIZE // 2)) % 2:
        settings.refuse(*_SHARED_KEYS, "an even size")
    return replace(
        read_without_rope(settings, 1e-6),  # in transformers, whatever the other norms have
        rope=rope.read(settings, size),
        pairs_neighbours=settings.flag("rope_interleave", None, True),
    )


def read_without_rope(settings: Settings, norm_epsilon: float, *, is_gated: bool = False) -> Config:
    """For a model that encodes no positions (NoPE). Its keys need not have a shared part."""
    settings.choice("attention_bias", None, False)
    heads, most = (
        settings.integer("num_attention_heads", "attention.head_count"),
        nodes.MAX_HEAD_SIZE,
    )
    settings.choice("num_key_value_heads", None, heads)
    shared_size = settings.integer(*_SHARED_KEYS, least=0, most=most // 2)

    key_keys = ("qk_nope_head_dim", ("attention.key_length_mla", "attention.key_length"))
    value_keys = ("v_head_dim", ("attention.value_length_mla", "attention.value_length"))
    included = shared_size if settings.is_gguf else 0
    return Config(
        heads=heads,
        query_rank=settings.integer("q_lora_rank", "attention.q_lora_rank", 0, least=0),
        rank=settings.integer("kv_lora_rank", "attention.kv_lora_rank", most=most - shared_size),
        key_size=settings.integer(*key_keys, least=included + 1) - included,
        shared_size=shared_size,
        value_size=settings.integer(*value_keys),
        norm_epsilon=norm_epsilon,
        rope=rope.Rope(1, size=0),
        is_gated=is_gated,
    )


def mix(x: Tensor, weights: Weights, config: Config, rotation: Tensor | None = None) -> Tensor:
    attended = attend(x, narrow_queries(x, weights, config), weights, config, rotation)
    if config.is_gated:
        gates = ops.matmul(x, weights["attention_gate"], attended.width)
        attended = ops.gate(attended, gates, "sigmoid")
    return ops.matmul(attended, weights["attention_output"], x.width)


def narrow_queries(x: Tensor, weights: Weights, config: Config) -> Tensor:
    """The input of the query projection: x, or its normed low-rank form."""
    if not config.query_rank:
        return x
    narrow = ops.matmul(x, weights["query_down"], config.query_rank)
    return ops.rms_norm(narrow, weights.vector("query_norm", narrow.width), config.norm_epsilon)


def attend(
    x: Tensor,
    narrow: Tensor,
    weights: Weights,
    config: Config,
    rotation: Tensor | None = None,
    selection: Tensor | None = None,
    block_size: int = 1,
) -> Tensor:
    """Attention before the output projection: [rows, heads * value size].

    With a selection, a row sees only those blocks of positions, and its own unfinished one.
    """
    heads, rank, shared_size = config.heads, config.rank, config.shared_size

    def with_shared(x: Tensor, own_size: int, change: Callable[[Tensor], Tensor]) -> Tensor:
        """Change each head's own part, and turn its shared part."""
        if not shared_size:
            return change(x)
        own, shared = ops.split(x, own_size, shared_size)
        own = change(own)
        if rotation:
            shared = ops.rope(
                shared, rotation, shared_size, pairs_neighbours=config.pairs_neighbours
            )
        return ops.join(own, shared, heads=shared.width // shared_size)

    norm = partial(
        ops.rms_norm, weight=weights.vector("latent_norm", rank), epsilon=config.norm_epsilon
    )
    latent = ops.matmul(x, weights["latent"], rank + shared_size)
    cache = ops.cache_latent(with_shared(latent, rank, norm))

    size = config.key_size + shared_size
    queries = ops.matmul(
        narrow, weights["query_up" if config.query_rank else "query"], heads * size
    )
    key_ups, value_ups = _head_matrices(weights, config)
    absorb = partial(ops.head_matmul, matrices=key_ups, is_transposed="key_up" not in weights)
    queries = with_shared(queries, config.key_size, absorb)  # [rows, heads * (rank + shared_size)]

    scale = elementary.inverse_root(size) * (
        config.rope.yarn.score_factor if config.rope.yarn else 1
    )
    gathered = ops.attend_latent(
        queries, cache, value_size=rank, scale=scale, selection=selection, block_size=block_size
    )
    return ops.head_matmul(gathered, value_ups)


def _head_matrices(
    weights: Weights, config: Config
) -> tuple[list[StoredTensor], list[StoredTensor]]:
    """Each head's up-projections for keys and for values. MLX and newer GGUF store them apart."""
    heads, sizes = config.heads, (config.key_size, config.value_size)
    if "key_up" in weights:
        require_shape(keys := weights["key_up"], heads, config.rank, config.key_size)
        require_shape(values := weights["value_up"], heads, config.value_size, config.rank)
        return list(map(keys.at, range(heads))), list(map(values.at, range(heads)))
    require_shape(weights["key_value_up"], heads * sum(sizes), config.rank)
    matrices = split_rows(weights["key_value_up"], *sizes * heads)
    return matrices[0::2], matrices[1::2]
