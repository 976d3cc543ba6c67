"""gpt-oss: sliding and full attention with sinks, and clamped experts. Everything has a bias."""

from dataclasses import dataclass, replace
from functools import partial

from ouzel.graph import Gating, Names, Routing, Stack, Tensor, Weights, ops
from ouzel.models import attention, decoder, mlp, rope
from ouzel.models.settings import Settings

MODEL_TYPES = ("gpt_oss", "gpt-oss")

_ATTENTION, _MLP = f"{decoder.LAYER}.self_attn", f"{decoder.LAYER}.mlp"
NAMES: Names = {
    **decoder.NAMES,
    **attention.NAMES,
    **attention.BIAS_NAMES,
    "attention_output_bias": (f"{_ATTENTION}.o_proj.bias", "blk.{}.attn_output.bias"),
    "sinks": (f"{_ATTENTION}.sinks", "blk.{}.attn_sinks.weight"),
    "router": (f"{_MLP}.router.weight", "blk.{}.ffn_gate_inp.weight"),
    "router_bias": (f"{_MLP}.router.bias", "blk.{}.ffn_gate_inp.bias"),
    # Safetensors have no gate: its rows alternate with those of up.
    "gate": ((), "blk.{}.ffn_gate_exps.weight"),
    "gate_bias": ((), "blk.{}.ffn_gate_exps.bias"),
    "up": (f"{_MLP}.experts.gate_up_proj", "blk.{}.ffn_up_exps.weight"),
    "up_bias": (f"{_MLP}.experts.gate_up_proj_bias", "blk.{}.ffn_up_exps.bias"),
    "down": (f"{_MLP}.experts.down_proj", "blk.{}.ffn_down_exps.weight"),
    "down_bias": (f"{_MLP}.experts.down_proj_bias", "blk.{}.ffn_down_exps.bias"),
}


@dataclass(frozen=True)
class Config:
    decoder: decoder.Config
    heads: attention.Heads
    windows: tuple[int | None, ...]  # for each layer
    rope: rope.Rope
    experts_per_token: int
    gating: Gating
    is_gguf: bool


def read_config(settings: Settings) -> Config:
    rope.require_whole(settings)
    heads = attention.read_heads(settings, biases=(True, False))
    limit = settings.number("swiglu_limit", None, 7)
    return Config(
        decoder=decoder.read_config(settings),
        heads=heads,
        windows=tuple(_read_window(*layer) for layer in enumerate(settings.layers())),
        rope=rope.read(settings, heads.size),
        experts_per_token=settings.integer(*mlp.TOP_K_KEYS),
        gating=Gating("silu", limit, limit, 1, settings.number("swiglu_alpha", None, 1.702)),
        is_gguf=settings.is_gguf,
    )


def _read_window(index: int, layer: Settings) -> int | None:
    kinds = ("sliding_attention", "full_attention")
    if layer.choice("layer_types", None, kinds[index % 2], kinds[1 - index % 2]) == kinds[1]:
        return None
    return layer.integer("sliding_window", "attention.sliding_window")


def forward(config: Config, weights: Weights, tokens: Tensor) -> Tensor:
    rotation = config.rope.rotation(tokens)

    def attend(x: Tensor, layer: Weights) -> Tensor:
        window, sinks = config.windows[layer.index], layer.vector("sinks", config.heads.count)
        x = attention.mix(x, layer, config.heads, rotation, window=window, sinks=sinks)
        if layer.has("attention_output_bias", config.heads.has_biases):
            x = ops.multiply_add(x, offsets=layer.vector("attention_output_bias", x.width))
        return x

    return decoder.forward(config.decoder, weights, tokens, attend, partial(_experts, config))


def _experts(config: Config, x: Tensor, weights: Weights) -> Tensor:
    scores = ops.matmul(x, weights["router"])  # [rows, experts]

    def stack(role: str) -> Stack:
        """Safetensors hold experts transposed, unless they are quantized."""
        is_transposed = not config.is_gguf and not weights[role].planes
        matrices = weights.stack(role, scores.width)
        return replace(matrices, biases=weights[f"{role}_bias"], is_transposed=is_transposed)

    biases = weights.vector("router_bias", scores.width)
    routes = ops.route(scores, Routing(config.experts_per_token, score_biases=biases))
    gate = stack("gate") if config.is_gguf else None
    return ops.experts(x, routes, gate, stack("up"), stack("down"), config.gating)
