"""Ling 3: Kimi Delta Attention, with some layers of latent attention."""

import math
from dataclasses import dataclass

from ouzel import elementary
from ouzel.graph import Gating, Names, Tensor, Weights, nodes, ops
from ouzel.models import decoder, delta, latent, mlp
from ouzel.models.settings import Settings

KNOWN_AS = ("Ling 3",)
MODEL_TYPES = ("bailing_hybrid", "bailingmoe3")

_MIXER = f"{decoder.LAYER}.attention"
_MIXER_NAMES = {
    "head_gate": ("g_proj.weight", "attn_gate.weight"),
    "key": ("k_proj.weight", "attn_k.weight"),
    "value": ("v_proj.weight", "attn_v.weight"),
    "query_taps": ("q_conv1d.weight", "ssm_conv1d_q.weight"),
    "key_taps": ("k_conv1d.weight", "ssm_conv1d_k.weight"),
    "value_taps": ("v_conv1d.weight", "ssm_conv1d_v.weight"),
    "delta_forget": ("f_proj.weight", "ssm_f_a.weight"),
    "delta_forget_bias": ("dt_bias", "ssm_dt.bias"),
    "delta_steepness": ("A_log", "ssm_a"),
    "delta_beta": ("b_proj.weight", "ssm_beta.weight"),
    "delta_gate": ("g_proj.weight", "ssm_g_a.weight"),
    "delta_norm": ("o_norm.weight", "ssm_norm.weight"),
}
NAMES: Names = {
    **decoder.NAMES,
    **latent.names(_MIXER),
    **mlp.NAMES,
    "query_key_value": ((), "blk.{}.attn_qkv.weight"),
    **decoder.expand("*", f"{_MIXER}.*", "blk.{}.*", _MIXER_NAMES),
    "embedding": ("model.word_embeddings.weight", "token_embd.weight"),
    "attention_output": (
        (f"{_MIXER}.dense.weight", f"{_MIXER}.o_proj.weight"),
        "blk.{}.attn_output.weight",
    ),
}
_FIXED_OPTIONS = {
    "gated_attention_proj_granularity_type": "head_wise", "group_norm_size": 1,
    "linear_silu": True, "moe_router_enable_expert_bias": True, "no_kda_lora": True,
    "num_kv_heads_for_linear_attn": 0, "rope_interleave": True, "scale_router_input": False,
    "up_proj_norm": False, "use_bias": False, "use_kda_lora": False, "use_mla_nope": False,
    "use_nGPT": False, "use_qk_norm": True, "use_qkv_bias": False, "value_norm": False,
}  # fmt: skip


@dataclass(frozen=True)
class Layer:
    is_recurrent: bool
    gating: Gating
    shared_gating: Gating


@dataclass(frozen=True)
class Config:
    decoder: decoder.Config
    layers: tuple[Layer, ...]
    latent: latent.Config
    mlp: mlp.Config
    delta_size: int  # of a head
    taps: int
    lowest_log_decay: float
    is_gguf: bool  # the converter stores exp(A_log)


def read_config(settings: Settings) -> Config:
    if "V2" in str(settings.get("architectures")):  # Ling 2.6 has the same model_type
        settings.refuse("architectures", None, "Ling 3, which is BailingMoeV3ForCausalLM")
    if not settings.is_gguf and settings.get("num_expert_group") is None:
        settings = settings.with_defaults({"n_group": 8, "topk_group": 4})
    for key, value in _FIXED_OPTIONS.items():
        settings.choice(key, None, value)
    settings.choice("kda_safe_gate", "kda.safe_gate", True)
    floor_keys = ("kda_lower_bound", "kda.gate_lower_bound")
    if type(floor := settings.get(*floor_keys)) not in (int, float) or not -math.inf < floor < 0:
        settings.refuse(*floor_keys, "a negative number")
    attention = latent.read_config(settings)
    settings.choice("rotary_dim", None, attention.rope.size)
    size_keys = (("linear_head_dim", "head_dim"), "kda.head_dim")
    return Config(
        decoder=decoder.read_config(settings),
        layers=tuple(_read_layer(*layer) for layer in enumerate(settings.layers())),
        latent=attention,
        mlp=mlp.with_dense_layers(mlp.read_biased(settings), settings, leading=2),
        delta_size=settings.integer(*size_keys, most=nodes.MAX_CHANNELS),
        taps=settings.integer("short_conv_kernel_size", "ssm.conv_kernel", most=nodes.MAX_TAPS),
        lowest_log_decay=floor,
        is_gguf=settings.is_gguf,
    )


def _read_layer(index: int, layer: Settings) -> Layer:
    if layer.is_gguf:
        is_recurrent = not layer.get(None, "attention.head_count_kv")
    else:
        is_recurrent = delta.is_recurrent(index, layer, "layer_group_size")
    limit_keys = (
        (("swiglu_limits", "expert_swiglu_limit_list"), "swiglu_clamp_exp"),
        (("swiglu_limits_shared", "share_expert_swiglu_limit_list"), "swiglu_clamp_shexp"),
    )
    return Layer(is_recurrent, *(_gating(layer.optional_number(*keys)) for keys in limit_keys))


def _gating(limit: float | None) -> Gating:
    """Ling clamps after SiLU and the op before it, so bisect for where SiLU reaches the limit."""
    if limit is None:
        return Gating("silu")
    low, high = limit, limit + 1
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (
            (middle, high) if middle < limit * (1 + elementary.exp(-middle)) else (low, middle)
        )
    return Gating("silu", gate_limit=low, limit=limit)


def forward(config: Config, weights: Weights, tokens: Tensor) -> Tensor:
    rotation = config.latent.rope.rotation(tokens)

    def attend(x: Tensor, layer: Weights) -> Tensor:
        if config.layers[layer.index].is_recurrent:
            mixed = _kimi_delta_attention(config, layer, x)
        else:
            narrow = latent.narrow_queries(x, layer, config.latent)
            gates = ops.matmul(x, layer["head_gate"], config.latent.heads)
            mixed = ops.gate(
                latent.attend(x, narrow, layer, config.latent, rotation), gates, "sigmoid"
            )
        return ops.matmul(mixed, layer["attention_output"], x.width)

    def feed(x: Tensor, layer: Weights) -> Tensor:
        kind = config.layers[layer.index]
        return mlp.mix(x, layer, config.mlp, kind.gating, kind.shared_gating)

    return decoder.forward(config.decoder, weights, tokens, attend, feed)


def _kimi_delta_attention(config: Config, weights: Weights, x: Tensor) -> Tensor:
    heads, size = config.latent.heads, config.delta_size
    width = heads * size
    widths = dict.fromkeys(("query", "key", "value"), width)
    matrices = weights.parts("query_key_value", x.width, **widths)
    queries, keys, values = (
        ops.causal_conv1d(ops.matmul(x, matrix), weights.floats(f"{role}_taps", width, config.taps))
        for role, matrix in zip(widths, matrices, strict=True)
    )
    steepness = weights.floats("delta_steepness", heads).repeat(size)
    steepness = steepness if config.is_gguf else elementary.exp_each(steepness)
    offsets = weights.vector("delta_forget_bias", width) * steepness
    forgetting = ops.multiply_add(ops.matmul(x, weights["delta_forget"], width), steepness, offsets)
    mixed = ops.kimi_delta_attention(
        delta.with_length(queries, size, elementary.inverse_root(size)),
        delta.with_length(keys, size, 1),
        values,
        log_decays=ops.sigmoid(forgetting) * config.lowest_log_decay,
        beta_scores=ops.matmul(x, weights["delta_beta"], heads),
    )
    normed = config.decoder.norm(mixed, weights, "delta_norm", size)
    return ops.gate(normed, ops.matmul(x, weights["delta_gate"], width), "sigmoid")
