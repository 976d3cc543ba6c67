"""Granite MoE: a pre-norm decoder with routed experts and constant scales."""

from dataclasses import dataclass

from ouzel.graph import Names, Routing, Tensor, Weights, ops
from ouzel.models import attention, decoder, mlp, rope
from ouzel.models.settings import Settings

KNOWN_AS = ("Granite 3 MoE",)
MODEL_TYPES = ("granitemoe",)

_MOE = "model.layers.{}.block_sparse_moe"
NAMES: Names = {
    **attention.NAMES,
    **decoder.NAMES,
    "router": (f"{_MOE}.router.layer.weight", "blk.{}.ffn_gate_inp.weight"),
    "expert_gate_up": (f"{_MOE}.input_linear.weight", "blk.{}.ffn_gate_up_exps.weight"),
    "expert_gate": ((), "blk.{}.ffn_gate_exps.weight"),
    "expert_up": ((), "blk.{}.ffn_up_exps.weight"),
    "expert_down": (f"{_MOE}.output_linear.weight", "blk.{}.ffn_down_exps.weight"),
}


@dataclass(frozen=True)
class Config:
    decoder: decoder.Config
    heads: attention.Heads
    attention_scale: float
    rope: rope.Rope
    pairs_neighbours: bool
    experts_per_token: int
    embedding_scale: float
    residual_scale: float
    logit_divisor: float


def read_config(settings: Settings) -> Config:
    heads = attention.read_heads(settings)
    settings.choice(None, "rope.dimension_count", heads.size)
    return Config(
        decoder=decoder.read_config(settings),
        heads=heads,
        attention_scale=settings.number("attention_multiplier", "attention.scale", 1),
        rope=rope.read_plain(settings, heads.size, theta=10_000),
        pairs_neighbours=settings.is_gguf,  # the converter reorders the rows of Q and K
        experts_per_token=settings.integer(*mlp.TOP_K_KEYS),
        embedding_scale=settings.number("embedding_multiplier", "embedding_scale", 1),
        residual_scale=settings.number("residual_multiplier", "residual_scale", 1),
        logit_divisor=settings.number("logits_scaling", "logit_scale", 1),
    )


def forward(config: Config, weights: Weights, tokens: Tensor) -> Tensor:
    """Map tokens [rows] to logits [output rows, vocabulary]."""
    x = ops.embed(tokens, weights["embedding"]) * config.embedding_scale  # [rows, width]
    rotation, frame = config.rope.rotation(tokens), config.decoder

    def attend(x: Tensor, layer: Weights) -> Tensor:
        pairs, scale = config.pairs_neighbours, config.attention_scale
        x = attention.mix(x, layer, config.heads, rotation, pairs_neighbours=pairs, scale=scale)
        return x * config.residual_scale

    def feed(x: Tensor, layer: Weights) -> Tensor:
        scores = ops.matmul(x, layer["router"])  # [rows, experts]
        routes = ops.route(scores, Routing(config.experts_per_token))
        return mlp.experts(x, routes, layer, scores.width, "silu") * config.residual_scale

    for layer in map(weights.layer, range(frame.layer_count)):
        x = decoder.layer(frame, layer, x, attend, feed)
    x = frame.norm(ops.output_rows(x), weights, "output_norm")
    return decoder.lm_head(x / config.logit_divisor, weights, is_tied=frame.is_tied)
