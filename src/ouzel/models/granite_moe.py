"""Granite MoE: a pre-norm decoder with routed experts and constant scales."""

from dataclasses import dataclass

from ouzel.graph import Names, Tensor, Weights, ops
from ouzel.models import attention, blocks
from ouzel.models.settings import Settings

MODEL_TYPES = ("granitemoe",)

_MOE = "model.layers.{}.block_sparse_moe"
NAMES: Names = {
    **attention.NAMES,
    **blocks.NAMES,
    "experts_norm": ("model.layers.{}.post_attention_layernorm.weight", "blk.{}.ffn_norm.weight"),
    "router": (f"{_MOE}.router.layer.weight", "blk.{}.ffn_gate_inp.weight"),
    "expert_gate_up": (f"{_MOE}.input_linear.weight", "blk.{}.ffn_gate_up_exps.weight"),
    "expert_gate": ((), "blk.{}.ffn_gate_exps.weight"),
    "expert_up": ((), "blk.{}.ffn_up_exps.weight"),
    "expert_down": (f"{_MOE}.output_linear.weight", "blk.{}.ffn_down_exps.weight"),
}


@dataclass(frozen=True)
class Config:
    layer_count: int
    heads: attention.Heads
    attention_scale: float
    rope_theta: float
    pairs_neighbours: bool
    experts_per_token: int
    norm_epsilon: float
    embedding_scale: float
    residual_scale: float
    logit_divisor: float
    is_tied: bool


def read_config(settings: Settings) -> Config:
    heads = attention.read_heads(settings)
    settings.choice("hidden_act", None, "silu")
    settings.choice(None, "rope.dimension_count", heads.size)
    return Config(
        layer_count=settings.integer("num_hidden_layers", "block_count"),
        heads=heads,
        attention_scale=settings.number("attention_multiplier", "attention.scale", 1),
        rope_theta=attention.read_rope_theta(settings, default=10_000),
        pairs_neighbours=settings.is_gguf,  # the converter reorders the rows of Q and K
        experts_per_token=settings.integer("num_experts_per_tok", "expert_used_count"),
        norm_epsilon=settings.number("rms_norm_eps", "attention.layer_norm_rms_epsilon"),
        embedding_scale=settings.number("embedding_multiplier", "embedding_scale", 1),
        residual_scale=settings.number("residual_multiplier", "residual_scale", 1),
        logit_divisor=settings.number("logits_scaling", "logit_scale", 1),
        is_tied=bool(settings.get("tie_word_embeddings", default=settings.is_gguf)),
    )


def forward(config: Config, weights: Weights, tokens: Tensor) -> Tensor:
    """Map tokens [rows] to logits [output rows, vocabulary]."""
    x = ops.embed(tokens, weights["embedding"]) * config.embedding_scale  # [rows, width]
    rotation = ops.rotation(tokens, attention.frequencies(config.rope_theta, config.heads.size))
    for index in range(config.layer_count):
        x = _layer(config, weights.layer(index), x, rotation)
    x = ops.rms_norm(
        ops.output_rows(x), weights.vector("output_norm", x.width), config.norm_epsilon
    )
    return blocks.output_head(x / config.logit_divisor, weights, is_tied=config.is_tied)


def _layer(config: Config, weights: Weights, x: Tensor, rotation: Tensor) -> Tensor:
    normed = ops.rms_norm(x, weights.vector("attention_norm", x.width), config.norm_epsilon)
    x = x + _attention(config, weights, normed, rotation) * config.residual_scale

    normed = ops.rms_norm(x, weights.vector("experts_norm", x.width), config.norm_epsilon)
    scores = ops.matmul(normed, weights["router"])  # [rows, experts]
    mixed = blocks.routed_experts(normed, scores, weights, config.experts_per_token, "silu")
    return x + mixed * config.residual_scale


def _attention(config: Config, weights: Weights, x: Tensor, rotation: Tensor) -> Tensor:
    queries, keys, values = attention.project(x, weights, config.heads)
    queries, keys = (
        ops.rope(part, rotation, config.heads.size, pairs_neighbours=config.pairs_neighbours)
        for part in (queries, keys)
    )
    attended = ops.attend(queries, keys, values, config.heads.size, config.attention_scale)
    return ops.matmul(attended, weights["attention_output"], x.width)
