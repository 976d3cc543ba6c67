"""Qwen3-Next, 3.5 and 3.6: Gated DeltaNet between gated attention, then experts or an MLP."""

from dataclasses import dataclass, replace
from functools import partial

from ouzel.graph import Names, Tensor, Weights, ops
from ouzel.models import attention, decoder, delta, mlp, mtp, rope
from ouzel.models.settings import Settings

KNOWN_AS = ("Qwen3-Next", "Qwen3.5 to 3.8")
_DENSE_TYPES = ("qwen3_5", "qwen3_5_text", "qwen35")
MODEL_TYPES = (
    *_DENSE_TYPES, "qwen3_5_moe", "qwen3_5_moe_text", "qwen35moe", "qwen3_next", "qwen3next",
)  # fmt: skip

_MLP = f"{decoder.LAYER}.mlp"
NAMES: Names = {
    **decoder.NAMES,
    **attention.NAMES,
    **delta.NAMES,
    **mtp.NAMES,
    **mlp.names(_MLP, shared="shared_expert"),
    "shared_router": (f"{_MLP}.shared_expert_gate.weight", "blk.{}.ffn_gate_inp_shexp.weight"),
}


@dataclass(frozen=True)
class Config:
    decoder: decoder.Config
    is_recurrent: tuple[bool, ...]  # for each layer
    delta: delta.Config
    heads: attention.Heads
    rope: rope.Rope
    experts: mlp.Config | None


def read_config(settings: Settings) -> Config:
    settings.choice("attn_output_gate", None, True)
    settings.choice("output_gate_type", None, "swish", "silu")
    heads, is_dense = attention.read_heads(settings), settings.model_type in _DENSE_TYPES
    return Config(
        decoder=decoder.read_config(settings),
        is_recurrent=tuple(
            delta.is_recurrent(index, layer, "full_attention_interval", 4)
            for index, layer in enumerate(settings.layers())
        ),
        delta=delta.read_config(settings),
        heads=heads,
        rope=rope.read_interleaved(settings, rope.read_size(settings, heads.size, share=0.25)),
        experts=None if is_dense else mlp.read_softmax(settings, normalizes=True),
    )


def forward(config: Config, weights: Weights, tokens: Tensor) -> Tensor:
    frame, attend, feed = parts(config, weights, tokens)
    return decoder.forward(frame, weights, tokens, attend, feed)


def mtp_forward(config: Config, weights: Weights, tokens: Tensor) -> Tensor:
    return mtp.forward(partial(parts, config, weights), weights, tokens)


def mtp_draft(config: Config, weights: Weights, tokens: Tensor) -> Tensor:
    return mtp.draft(partial(parts, config, weights), weights, tokens)


def parts(config: Config, weights: Weights, tokens: Tensor) -> mtp.DecoderParts:
    frame = replace(config.decoder, norm_offset=_norm_offset(config, weights))
    rotation = config.rope.rotation(tokens)

    def attend(x: Tensor, layer: Weights) -> Tensor:
        if layer.index < frame.layer_count and config.is_recurrent[layer.index]:
            return delta.mix(x, layer, config.delta, frame.norm_epsilon)
        return attention.mix(x, layer, config.heads, rotation, norms=frame, gated=True)

    return mtp.DecoderParts(frame, attend, partial(feed_forward, config.experts))


def _norm_offset(config: Config, weights: Weights) -> int:
    """1 if norms scale by 1 + w. GGUF and MLX, known by their conv1d's shape, have added the 1."""
    recurrent = (weights.layer(index) for index, flag in enumerate(config.is_recurrent) if flag)
    return int(next(recurrent, weights)["delta_taps"].shape[1:] == (1, config.delta.taps))


def feed_forward(experts: mlp.Config | None, x: Tensor, weights: Weights) -> Tensor:
    """A dense MLP, or routed experts and a shared one that has a gate."""
    if not experts or weights.index in experts.dense_layers:
        return mlp.dense(x, weights, "silu")
    routed = mlp.mix(x, weights, experts)
    shared_score = ops.matmul(x, weights["shared_router"].as_matrix(), 1)
    return routed + ops.gate(mlp.dense(x, weights, "silu", "shared"), shared_score, "sigmoid")
