"""gpt-oss: sliding and full attention with sinks, and clamped experts. Everything has a bias."""

from dataclasses import dataclass, replace
from functools import partial

from ouzel.graph import Gating, Names, Routing, Stack, Tensor, Weights, ops
from ouzel.models import attention, decoder, mlp, rope
from ouzel.models.settings import Settings

KNOWN_AS = ("gpt-oss",)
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
    # Only MLX and GGUF have a gate. As published, its rows alternate with those of up.
    **{
        role + end: (
            (f"{_MLP}.experts.{published}_proj{end}", f"{_MLP}.experts.{role}_proj.{kind}"),
            f"blk.{{}}.ffn_{role}_exps.{kind}",
        )
        for role, published in {"gate": "gate", "up": "gate_up", "down": "down"}.items()
        for end, kind in {"": "weight", "_bias": "bias"}.items()
    },
}


@dataclass(frozen=True)
class Config:
    decoder: decoder.Config
    heads: attention.Heads
    windows: tuple[int | None, ...]  # for each layer
    rope: rope.Rope
    experts_per_token: int
    gating: Gating


def read_config(settings: Settings) -> Config:
    if not settings.is_gguf and not settings.get(("rope_scaling", "rope_parameters")):
        settings.refuse("rope_scaling", None, "the model's YaRN, or the type 'default'")
    heads = attention.read_heads(settings, biases=(True, False))
    rope.require_whole(settings, heads.size)
    settings.choice(None, "attention.sliding_window_pattern", 2)
    rotary = rope.read(settings, heads.size)
    settings.choice(None, "rope.freq_base_swa", rotary.theta)
    limit = settings.number("swiglu_limit", None, 7)
    return Config(
        decoder=decoder.read_config(settings, has_windows=True),
        heads=heads,
        windows=tuple(_read_window(*layer) for layer in enumerate(settings.layers())),
        rope=rotary,
        experts_per_token=settings.integer(*mlp.TOP_K_KEYS),
        gating=Gating("silu", limit, limit, 1, settings.number("swiglu_alpha", None, 1.702)),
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
    has_gate = "gate" in weights or weights.checkpoint.format == "gguf"

    def stack(role: str) -> Stack:
        """As published, experts are transposed, unless they are quantized."""
        is_transposed = not has_gate and not weights[role].planes
        matrices = weights.stack(role, scores.width)
        return replace(matrices, biases=weights[f"{role}_bias"], is_transposed=is_transposed)

    biases = weights.vector("router_bias", scores.width)
    routes = ops.route(scores, Routing(config.experts_per_token, score_biases=biases))
    gate = stack("gate") if has_gate else None
    return ops.experts(x, routes, gate, stack("up"), stack("down"), config.gating)
