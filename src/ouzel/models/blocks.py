"""The parts that architectures share."""

from dataclasses import dataclass

import numpy as np

from ouzel.graph import Names, Tensor, Weights, nodes, ops
from ouzel.models.settings import Settings

NAMES: Names = {
    "embedding": ("model.embed_tokens.weight", "token_embd.weight"),
    "output_norm": ("model.norm.weight", "output_norm.weight"),
    "output": ("lm_head.weight", "output.weight"),
    "attention_norm": ("model.layers.{}.input_layernorm.weight", "blk.{}.attn_norm.weight"),
    "query": ("model.layers.{}.self_attn.q_proj.weight", "blk.{}.attn_q.weight"),
    "key": ("model.layers.{}.self_attn.k_proj.weight", "blk.{}.attn_k.weight"),
    "value": ("model.layers.{}.self_attn.v_proj.weight", "blk.{}.attn_v.weight"),
    "attention_output": ("model.layers.{}.self_attn.o_proj.weight", "blk.{}.attn_output.weight"),
    "expert_gate": (None, "blk.{}.ffn_gate_exps.weight"),
    "expert_up": (None, "blk.{}.ffn_up_exps.weight"),
}


@dataclass(frozen=True)
class AttentionConfig:
    heads: int
    key_heads: int
    head_size: int
    scale: float  # of the scores
    rope_theta: float
    pairs_neighbours: bool


def read_attention(settings: Settings, *, scale: float, pairs_neighbours: bool) -> AttentionConfig:
    """Grouped attention with plain RoPE over the whole head."""
    heads = settings.integer("num_attention_heads", "attention.head_count")
    key_heads_keys = ("num_key_value_heads", "attention.head_count_kv")
    key_heads = settings.integer(*key_heads_keys, default=heads)
    if heads % key_heads:
        settings.refuse(*key_heads_keys, f"a divisor of the {heads} query heads")

    width = settings.integer("hidden_size", "embedding_length")
    head_size = settings.integer("head_dim", "attention.key_length", default=width // heads)
    if head_size % 2 or head_size > nodes.MAX_HEAD_SIZE:
        settings.refuse(
            "head_dim", "attention.key_length", f"an even size up to {nodes.MAX_HEAD_SIZE}"
        )

    settings.require(None, "rope.dimension_count", head_size)
    settings.require(None, "rope.scaling.type", "none")
    for key in ("rope_scaling.type", "rope_scaling.rope_type", "rope_parameters.rope_type"):
        settings.require(key, None, "default")
    older_theta = settings.get("rope_theta", default=10_000)
    theta = settings.number("rope_parameters.rope_theta", "rope.freq_base", default=older_theta)
    return AttentionConfig(heads, key_heads, head_size, scale, theta, pairs_neighbours)


def rotation(tokens: Tensor, config: AttentionConfig) -> Tensor:
    """The angles of RoPE, which every layer shares."""
    exponents = np.arange(0, config.head_size, 2) / config.head_size
    return ops.rotation(tokens, (config.rope_theta**-exponents).astype(np.float32))


def attention(x: Tensor, rotation: Tensor, weights: Weights, config: AttentionConfig) -> Tensor:
    queries = ops.matmul(x, weights["query"], config.heads * config.head_size)
    keys = ops.matmul(x, weights["key"], config.key_heads * config.head_size)
    values = ops.matmul(x, weights["value"], config.key_heads * config.head_size)
    queries = ops.rope(queries, rotation, pairs_neighbours=config.pairs_neighbours)
    keys = ops.rope(keys, rotation, pairs_neighbours=config.pairs_neighbours)
    mixed = ops.attend(queries, keys, values, config.head_size, config.scale)
    return ops.matmul(mixed, weights["attention_output"], x.width)


def routed_experts(x: Tensor, weights: Weights, top_k: int) -> Tensor:
    """Gated experts, weighted by the softmax of the best `top_k` scores."""
    scores = ops.matmul(x, weights["router"])  # [rows, experts]
    if "expert_gate" in weights:
        gate, up = weights.stack("expert_gate"), weights.stack("expert_up")
    else:
        gate, up = weights.stack("expert_gate_up").halves()
    routes = ops.route(scores, top_k)
    return ops.experts(x, routes, scores.width, gate, up, weights.stack("expert_down"))


def output_head(x: Tensor, weights: Weights, *, is_tied: bool) -> Tensor:
    """A stored head wins, as in transformers; a tied one need not be stored."""
    role = "embedding" if is_tied and "output" not in weights else "output"
    return ops.matmul(x, weights[role], weights["embedding"].shape[0])
