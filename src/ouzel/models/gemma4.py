"""Gemma 4: sliding and full attention, and a dense MLP that may have routed experts beside it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ouzel import elementary
from ouzel.graph import Floats, Names, Routing, Tensor, Weights, ops
from ouzel.models import attention, decoder, mlp, rope
from ouzel.models.settings import Settings

KNOWN_AS = ("Gemma 4",)
MODEL_TYPES = ("gemma4", "gemma4_text")

_LAYER = decoder.LAYER
_NORMS = {
    "after_attention": ("post_attention_layernorm", "post_attention_norm"),
    "before_mlp": ("pre_feedforward_layernorm", "ffn_norm"),
    "after_mlp": ("post_feedforward_layernorm_1", "post_ffw_norm_1"),
    "before_experts": ("pre_feedforward_layernorm_2", "pre_ffw_norm_2"),
    "after_experts": ("post_feedforward_layernorm_2", "post_ffw_norm_2"),
    "after_both": ("post_feedforward_layernorm", "post_ffw_norm"),
}
NAMES: Names = {
    **attention.NAMES,
    **decoder.NAMES,
    **mlp.NAMES,
    **mlp.expert_names(f"{_LAYER}.experts", f"{_LAYER}.experts.switch_glu"),
    **decoder.expand("*", f"{_LAYER}.*.weight", "blk.{}.*.weight", _NORMS),
    "router": (f"{_LAYER}.router.proj.weight", "blk.{}.ffn_gate_inp.weight"),
    "router_norm": (f"{_LAYER}.router.scale", "blk.{}.ffn_gate_inp.scale"),
    "expert_scales": (f"{_LAYER}.router.per_expert_scale", "blk.{}.ffn_down_exps.scale"),
    "layer_scale": (f"{_LAYER}.layer_scalar", "blk.{}.layer_output_scale.weight"),
    **rope.NAMES,
}
_SMALL_MODELS_KEYS = (
    ("hidden_size_per_layer_input", "embedding_length_per_layer_input"),
    ("num_kv_shared_layers", "attention.shared_kv_layers"),
)


@dataclass(frozen=True)
class Layer:
    heads: attention.Heads
    window: int | None
    rope_theta: float
    rotary_share: float | None  # of the pairs that rotate; None where a tensor of divisors says it


@dataclass(frozen=True)
class Config:
    layers: tuple[Layer, ...]
    experts_per_token: int  # 0 in a dense model
    norm_epsilon: float
    logit_cap: float | None
    is_tied: bool


def read_config(settings: Settings) -> Config:
    for keys in _SMALL_MODELS_KEYS:
        if settings.get(*keys):
            settings.refuse(*keys, "Gemma 4 26B-A4B or 31B, as E2B and E4B are not supported")
    settings.choice("hidden_activation", None, "gelu_pytorch_tanh")
    settings.choice("use_bidirectional_attention", None, "vision")  # text stays causal
    settings.choice("is_causal", "attention.causal", True)
    rope.require_unscaled(settings)
    settings.forbid("attention_chunk_size")
    settings.forbid("attn_logit_softcapping")
    has_experts = settings.get("enable_moe_block", "expert_count")
    cap_keys = ("final_logit_softcapping", "final_logit_softcapping")
    return Config(
        layers=tuple(map(read_attention, settings.layers())),
        experts_per_token=settings.integer("top_k_experts", "expert_used_count")
        if has_experts
        else 0,
        norm_epsilon=settings.number("rms_norm_eps", "attention.layer_norm_rms_epsilon"),
        logit_cap=settings.optional_number(*cap_keys),
        is_tied=bool(settings.get("tie_word_embeddings", default=True)),
    )


def read_attention(layer: Settings) -> Layer:
    kinds = (True, False) if layer.is_gguf else ("sliding_attention", "full_attention")
    kind = layer.choice("layer_types", "attention.sliding_window_pattern", *kinds)
    place = f"rope_parameters.{kind}"
    if kind == kinds[0]:
        layer.choice(f"{place}.rope_type", None, "default")
        return Layer(
            attention.read_heads(layer, size_keys=("head_dim", "attention.key_length_swa")),
            window=layer.integer("sliding_window", "attention.sliding_window"),
            rope_theta=layer.number(f"{place}.rope_theta", "rope.freq_base_swa", 1e4),
            rotary_share=1,
        )

    def key(published: str, usual: str) -> str:  # transformers saves overrides of the usual ones
        return published if layer.get(published) and not layer.get("per_layer_config") else usual

    key_count = key("num_global_key_value_heads", "num_key_value_heads")
    layer.choice(f"{place}.rope_type", None, "proportional")
    layer.choice(f"{place}.factor", None, 1)
    share = None if layer.is_gguf else layer.number(f"{place}.partial_rotary_factor", None, most=1)
    return Layer(
        attention.read_heads(
            layer,
            key_count_keys=(key_count, "attention.head_count_kv"),
            size_keys=(key("global_head_dim", "head_dim"), "attention.key_length"),
        ),
        window=None,
        rope_theta=layer.number(f"{place}.rope_theta", "rope.freq_base", 1e6),
        rotary_share=share,
    )


def forward(config: Config, weights: Weights, tokens: Tensor) -> Tensor:
    """Map tokens [rows] to logits [output rows, vocabulary]."""
    return logits(config, weights, residuals(config, weights, tokens))


def embed(weights: Weights, tokens: Tensor) -> Tensor:
    x = ops.embed(tokens, weights["embedding"])  # [rows, width]
    return x * math.sqrt(x.width)


def residuals(config: Config, weights: Weights, tokens: Tensor) -> Tensor:
    """The rows after the last layer."""
    x = embed(weights, tokens)
    kinds = dict.fromkeys(config.layers)
    rotations = {kind: ops.rotation(tokens, rope_frequencies(kind, weights)) for kind in kinds}
    for index, kind in enumerate(config.layers):
        own = weights.layer(index)
        x = layer(config, own, x, partial(_attention, config, kind, own, rotations[kind]))
    return x


def output_norm(config: Config, weights: Weights, x: Tensor) -> Tensor:
    return ops.rms_norm(x, weights.vector("output_norm", x.width), config.norm_epsilon)


def logits(config: Config, weights: Weights, x: Tensor) -> Tensor:
    x = output_norm(config, weights, ops.output_rows(x))
    x = decoder.lm_head(x, weights, is_tied=config.is_tied)
    return ops.soft_cap(x, config.logit_cap) if config.logit_cap else x


def rope_frequencies(kind: Layer, weights: Weights) -> Floats:
    """They are those of a whole head, even where only its first pairs rotate."""
    frequencies = rope.Rope(kind.rope_theta, kind.heads.size).frequencies()
    if kind.rotary_share is None:
        frequencies /= weights.vector("rope_divisors", len(frequencies))
    else:
        frequencies[int(kind.rotary_share * len(frequencies)) :] = 0
    return frequencies


def layer(
    config: Config, weights: Weights, x: Tensor, attend: Callable[[Tensor], Tensor]
) -> Tensor:
    def norm(x: Tensor, role: str) -> Tensor:
        return ops.rms_norm(x, weights.vector(role, x.width), config.norm_epsilon)

    x = x + norm(attend(norm(x, "attention_norm")), "after_attention")

    mixed = mlp.dense(norm(x, "before_mlp"), weights, "gelu")
    if top_k := config.experts_per_token:
        router_weight = weights.vector("router_norm", x.width) * np.float32(
            elementary.inverse_root(x.width)
        )
        scores = ops.matmul(ops.rms_norm(x, router_weight, config.norm_epsilon), weights["router"])
        routes = ops.route(scores, Routing(top_k), weights.vector("expert_scales", scores.width))
        routed = mlp.experts(norm(x, "before_experts"), routes, weights, scores.width, "gelu")
        mixed = norm(mixed, "after_mlp") + norm(routed, "after_experts")
    return (x + norm(mixed, "after_both")) * float(weights.vector("layer_scale", 1)[0])


def _attention(
    config: Config, kind: Layer, weights: Weights, rotation: Tensor, x: Tensor
) -> Tensor:
    heads, epsilon = kind.heads, config.norm_epsilon
    if kind.window or "value" in weights or "query_key_value" in weights:
        queries, keys, values = attention.project(x, weights, heads)
    else:
        queries = ops.matmul(x, weights["query"], heads.count * heads.size)
        keys = values = ops.matmul(x, weights["key"], heads.key_count * heads.size)

    queries = ops.rms_norm(queries, weights.vector("query_norm", heads.size), epsilon)
    keys = ops.rms_norm(keys, weights.vector("key_norm", heads.size), epsilon)
    values = ops.rms_norm(values, heads.size, epsilon)
    queries, keys = (ops.rope(part, rotation, heads.size) for part in (queries, keys))
    attended = ops.attend(queries, keys, values, heads.size, scale=1, window=kind.window)
    return ops.matmul(attended, weights["attention_output"], x.width)
