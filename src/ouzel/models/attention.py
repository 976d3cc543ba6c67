"""Grouped-query attention: whole as `mix`, or in parts to put an architecture's steps between."""

from dataclasses import dataclass

import numpy as np

from ouzel import elementary
from ouzel.graph import Floats, Names, Tensor, Weights, nodes, ops
from ouzel.models import decoder
from ouzel.models.settings import Settings

_MODULE = f"{decoder.LAYER}.self_attn"
_PARTS = {"query": ("q", "q"), "key": ("k", "k"), "value": ("v", "v")}


def names(module: str) -> Names:
    return {
        **decoder.expand("*", f"{module}.*_proj.weight", "blk.{}.attn_*.weight", _PARTS),
        "query_key_value": ((), "blk.{}.attn_qkv.weight"),
        "query_norm": (f"{module}.q_norm.weight", "blk.{}.attn_q_norm.weight"),
        "key_norm": (f"{module}.k_norm.weight", "blk.{}.attn_k_norm.weight"),
        "attention_output": (f"{module}.o_proj.weight", "blk.{}.attn_output.weight"),
    }


NAMES = names(_MODULE)
BIAS_NAMES: Names = {
    **decoder.expand("*_bias", f"{_MODULE}.*_proj.bias", "blk.{}.attn_*.bias", _PARTS),
    "query_key_value_bias": ((), "blk.{}.attn_qkv.bias"),
}


@dataclass(frozen=True)
class Heads:
    count: int
    key_count: int
    size: int
    has_biases: bool | None  # None where the config does not say, and the tensors decide


def read_heads(
    settings: Settings,
    *,
    count_keys: tuple[str, str] = ("num_attention_heads", "attention.head_count"),
    key_count_keys: tuple[str, str] = ("num_key_value_heads", "attention.head_count_kv"),
    size_keys: tuple[str, str] = ("head_dim", "attention.key_length"),
    biases: tuple[bool, ...] = (False,),
) -> Heads:
    """`biases` lists the values of `attention_bias` that are allowed, the default first."""
    has_biases = bool(settings.choice("attention_bias", None, *biases))
    count = settings.integer(*count_keys)
    key_count = settings.integer(*key_count_keys, default=count)
    if count % key_count:
        settings.refuse(*key_count_keys, f"a divisor of the {count} query heads")

    width = settings.integer("hidden_size", "embedding_length")
    size = settings.integer(*size_keys, default=width // count)
    if size % 2 or size > nodes.MAX_HEAD_SIZE:
        settings.refuse(*size_keys, f"an even size up to {nodes.MAX_HEAD_SIZE}")
    return Heads(count, key_count, size, None if settings.is_gguf else has_biases)


def mix(
    x: Tensor,
    weights: Weights,
    heads: Heads,
    rotation: Tensor | None,
    *,
    norms: decoder.Config | None = None,
    norms_span_heads: bool = False,
    window: int | None = None,
    sinks: Floats | None = None,
    gated: bool = False,
    pairs_neighbours: bool = False,
    scale: float | None = None,
) -> Tensor:
    """A whole attention layer. With `norms`, query and key heads are normed before RoPE."""
    queries, keys, values = project(x, weights, heads, gated=gated)
    if gated:
        queries, gates = ops.split(queries, heads.size, heads.size)
    if norms:
        size = 0 if norms_span_heads else heads.size
        queries = norms.norm(queries, weights, "query_norm", size)
        keys = norms.norm(keys, weights, "key_norm", size)
    if rotation:
        queries, keys = (
            ops.rope(part, rotation, heads.size, pairs_neighbours=pairs_neighbours)
            for part in (queries, keys)
        )
    attended = ops.attend(
        queries,
        keys,
        values,
        heads.size,
        scale or elementary.inverse_root(heads.size),
        window,
        sinks,
    )
    if gated:
        attended = ops.gate(attended, gates, "sigmoid")
    return ops.matmul(attended, weights["attention_output"], x.width)


def project(x: Tensor, weights: Weights, heads: Heads, *, gated: bool = False) -> list[Tensor]:
    """Queries, keys and values. If `gated`, each query head is followed by its gate."""
    query, key = heads.count * heads.size * (1 + gated), heads.key_count * heads.size
    widths = {"query": query, "key": key, "value": key}
    parts = [ops.matmul(x, m) for m in weights.parts("query_key_value", x.width, **widths)]
    if "query_key_value_bias" in weights:
        biases = np.split(weights.vector("query_key_value_bias", query + 2 * key), [query, -key])
    elif weights.has("query_bias", heads.has_biases):
        biases = [weights.vector(f"{role}_bias", width) for role, width in widths.items()]
    else:
        return parts
    return [ops.multiply_add(part, offsets=bias) for part, bias in zip(parts, biases, strict=True)]
