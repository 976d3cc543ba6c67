"""Multi-head latent attention (MLA): a position caches one latent, in place of keys and values.

Those are never computed. The up-projections are absorbed: a head's query goes through the matrix
that would make its keys, and its result through the one that would make its values.
"""

from dataclasses import dataclass

from ouzel import elementary
from ouzel.formats import StoredTensor
from ouzel.graph import Names, Tensor, Weights, nodes, ops, require_shape, split_rows
from ouzel.models import decoder, rope
from ouzel.models.settings import Settings

_NORM_EPSILON = 1e-6  # in transformers, whatever that of the other norms is


def names(module: str) -> Names:
    parts = {
        "query": ("q_proj", "q"),
        "query_down": ("q_a_proj", "q_a"),
        "query_norm": ("q_a_layernorm", "q_a_norm"),
        "query_up": ("q_b_proj", "q_b"),
        "latent": ("kv_a_proj_with_mqa", "kv_a_mqa"),
        "latent_norm": ("kv_a_layernorm", "kv_a_norm"),
        "key_value_up": ("kv_b_proj", "kv_b"),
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
    key_size: int  # without the RoPE part, which all heads share
    value_size: int
    rope: rope.Rope
    pairs_neighbours: bool


def read_config(settings: Settings) -> Config:
    settings.choice("attention_bias", None, False)
    rope.require_one_section(settings)
    heads = settings.integer("num_attention_heads", "attention.head_count")
    settings.choice("num_key_value_heads", None, heads)
    rope_keys, most = ("qk_rope_head_dim", "rope.dimension_count"), nodes.MAX_HEAD_SIZE
    if (rope_size := settings.integer(*rope_keys, most=most // 2)) % 2:
        settings.refuse(*rope_keys, "an even size")

    key_keys = ("qk_nope_head_dim", ("attention.key_length_mla", "attention.key_length"))
    value_keys = ("v_head_dim", ("attention.value_length_mla", "attention.value_length"))
    included = rope_size if settings.is_gguf else 0
    return Config(
        heads=heads,
        query_rank=settings.integer("q_lora_rank", "attention.q_lora_rank", 0, least=0),
        rank=settings.integer("kv_lora_rank", "attention.kv_lora_rank", most=most - rope_size),
        key_size=settings.integer(*key_keys, least=included + 1) - included,
        value_size=settings.integer(*value_keys),
        rope=rope.read(settings, rope_size),
        pairs_neighbours=settings.flag("rope_interleave", None, True),
    )


def mix(x: Tensor, weights: Weights, config: Config, rotation: Tensor) -> Tensor:
    attended = attend(x, narrow_queries(x, weights, config), weights, config, rotation)
    return ops.matmul(attended, weights["attention_output"], x.width)


def narrow_queries(x: Tensor, weights: Weights, config: Config) -> Tensor:
    """The input of the query projection: x, or its normed low-rank form."""
    if not config.query_rank:
        return x
    narrow = ops.matmul(x, weights["query_down"], config.query_rank)
    return ops.rms_norm(narrow, weights.vector("query_norm", narrow.width), _NORM_EPSILON)


def attend(
    x: Tensor,
    narrow: Tensor,
    weights: Weights,
    config: Config,
    rotation: Tensor,
    selection: Tensor | None = None,
) -> Tensor:
    """Attention before the output projection: [rows, heads * value size]."""
    heads, rank, rope_size = config.heads, config.rank, config.rope.size

    def rotate(x: Tensor) -> Tensor:
        return ops.rope(x, rotation, rope_size, pairs_neighbours=config.pairs_neighbours)

    latent, rotary = ops.split(ops.matmul(x, weights["latent"], rank + rope_size), rank, rope_size)
    latent = ops.rms_norm(latent, weights.vector("latent_norm", rank), _NORM_EPSILON)
    cache = ops.cache_latent(ops.join(latent, rotate(rotary)))

    size = config.key_size + rope_size
    queries = ops.matmul(
        narrow, weights["query_up" if config.query_rank else "query"], heads * size
    )
    plain, rotary = ops.split(queries, config.key_size, rope_size)
    key_ups, value_ups = _head_matrices(weights, config)
    absorbed = ops.head_matmul(plain, key_ups, is_transposed="key_up" not in weights)
    queries = ops.join(absorbed, rotate(rotary), heads=heads)  # [rows, heads * (rank + rope_size)]

    scale = elementary.inverse_root(size) * (
        config.rope.yarn.score_factor if config.rope.yarn else 1
    )
    gathered = ops.attend_latent(queries, cache, value_size=rank, scale=scale, selection=selection)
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
