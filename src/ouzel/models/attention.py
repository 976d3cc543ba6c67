"""Grouped attention with RoPE, in parts that an architecture can put its own norms between."""

from dataclasses import dataclass

import numpy as np

from ouzel.graph import Floats, Names, Tensor, Weights, nodes, ops
from ouzel.models.settings import Settings

_ATTENTION = "model.layers.{}.self_attn"
NAMES: Names = {
    "query": (f"{_ATTENTION}.q_proj.weight", "blk.{}.attn_q.weight"),
    "key": (f"{_ATTENTION}.k_proj.weight", "blk.{}.attn_k.weight"),
    "value": (f"{_ATTENTION}.v_proj.weight", "blk.{}.attn_v.weight"),
    "query_key_value": ((), "blk.{}.attn_qkv.weight"),
    "query_norm": (f"{_ATTENTION}.q_norm.weight", "blk.{}.attn_q_norm.weight"),
    "key_norm": (f"{_ATTENTION}.k_norm.weight", "blk.{}.attn_k_norm.weight"),
    "attention_output": (f"{_ATTENTION}.o_proj.weight", "blk.{}.attn_output.weight"),
}


@dataclass(frozen=True)
class Heads:
    count: int
    key_count: int
    size: int


def read_heads(
    settings: Settings,
    *,
    key_count_keys: tuple[str, str] = ("num_key_value_heads", "attention.head_count_kv"),
    size_keys: tuple[str, str] = ("head_dim", "attention.key_length"),
) -> Heads:
    settings.choice("attention_bias", None, False)
    count = settings.integer("num_attention_heads", "attention.head_count")
    key_count = settings.integer(*key_count_keys, default=count)
    if count % key_count:
        settings.refuse(*key_count_keys, f"a divisor of the {count} query heads")

    width = settings.integer("hidden_size", "embedding_length")
    size = settings.integer(*size_keys, default=width // count)
    if size % 2 or size > nodes.MAX_HEAD_SIZE:
        settings.refuse(*size_keys, f"an even size up to {nodes.MAX_HEAD_SIZE}")
    return Heads(count, key_count, size)


def read_rope_theta(settings: Settings, default: float | None = None) -> float:
    """Of RoPE that is not scaled."""
    settings.choice(None, "rope.scaling.type", "none")
    for key in ("rope_scaling", "rope_parameters"):
        settings.choice(f"{key}.type", None, "default")
        settings.choice(f"{key}.rope_type", None, "default")
    older_theta = settings.get("rope_theta", default=default)
    return settings.number("rope_parameters.rope_theta", "rope.freq_base", default=older_theta)


def frequencies(theta: float, size: int) -> Floats:
    """One for each pair of the `size` values that turn."""
    return (theta ** -(np.arange(0, size, 2) / size)).astype(np.float32)


def project(x: Tensor, weights: Weights, heads: Heads, *, gated: bool = False) -> list[Tensor]:
    """Queries, keys and values. If `gated`, each query head is followed by its gate."""
    query, key = heads.count * heads.size * (1 + gated), heads.key_count * heads.size
    matrices = weights.parts("query_key_value", x.width, query=query, key=key, value=key)
    return [ops.matmul(x, matrix) for matrix in matrices]
