"""Granite MoE: a pre-norm decoder with routed experts and constant scales."""

from dataclasses import dataclass

from ouzel.graph import Names, Tensor, Weights, ops
from ouzel.models import blocks
from ouzel.models.settings import Settings

MODEL_TYPES = ("granitemoe",)

_MOE = "model.layers.{}.block_sparse_moe"
NAMES: Names = {
    **blocks.NAMES,
    "experts_norm": ("model.layers.{}.post_attention_layernorm.weight", "blk.{}.ffn_norm.weight"),
    "router": (f"{_MOE}.router.layer.weight", "blk.{}.ffn_gate_inp.weight"),
    "expert_gate_up": (f"{_MOE}.input_linear.weight", "blk.{}.ffn_gate_up_exps.weight"),
    "expert_down": (f"{_MOE}.output_linear.weight", "blk.{}.ffn_down_exps.weight"),
}


@dataclass(frozen=True)
class Config:
    layer_count: int
    attention: blocks.AttentionConfig
    experts_per_token: int
    norm_epsilon: float
    embedding_scale: float
    residual_scale: float
    logit_divisor: float
    is_tied: bool


def read_config(settings: Settings) -> Config:
    settings.require("hidden_act", None, "silu")
    settings.require("attention_bias", None, False)
    return Config(
        layer_count=settings.integer("num_hidden_layers", "block_count"),
        attention=blocks.read_attention(
            settings,
            scale=settings.number("attention_multiplier", "attention.scale", 1),
            pairs_neighbours=settings.is_gguf,  # the converter reorders the rows of Q and K
        ),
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
    rotation = blocks.rotation(tokens, config.attention)
    for index in range(config.layer_count):
        x = _layer(config, weights.layer(index), x, rotation)
    x = ops.rms_norm(ops.output_rows(x), weights["output_norm"], config.norm_epsilon)
    # Dividing before the head spares a second buffer as wide as the vocabulary.
    return blocks.output_head(x / config.logit_divisor, weights, is_tied=config.is_tied)


def _layer(config: Config, weights: Weights, x: Tensor, rotation: Tensor) -> Tensor:
    normed = ops.rms_norm(x, weights["attention_norm"], config.norm_epsilon)
    x = x + blocks.attention(normed, rotation, weights, config.attention) * config.residual_scale

    normed = ops.rms_norm(x, weights["experts_norm"], config.norm_epsilon)
    mixed = blocks.routed_experts(normed, weights, config.experts_per_token)
    return x + mixed * config.residual_scale
