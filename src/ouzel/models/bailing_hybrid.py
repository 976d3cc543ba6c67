"""Ling 3: Kimi Delta Attention, with some layers of latent attention."""

from dataclasses import dataclass

from ouzel import elementary
from ouzel.graph import Gating, Names, Tensor, Weights, ops
from ouzel.models import decoder, delta, kimi_delta, latent, mlp
from ouzel.models.settings import Settings

KNOWN_AS = ("Ling 3",)
MODEL_TYPES = ("bailing_hybrid", "bailingmoe3")

_MIXER = f"{decoder.LAYER}.attention"
NAMES: Names = {
    **decoder.NAMES,
    **latent.names(_MIXER),
    **kimi_delta.names(_MIXER),
    **mlp.NAMES,
    "head_gate": (f"{_MIXER}.g_proj.weight", "blk.{}.attn_gate.weight"),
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
    delta: kimi_delta.Config


def read_config(settings: Settings) -> Config:
    if "V2" in str(settings.get("architectures")):  # Ling 2.6 has the same model_type
        settings.refuse("architectures", None, "Ling 3, which is BailingMoeV3ForCausalLM")
    if not settings.is_gguf and settings.get("num_expert_group") is None:
        settings = settings.with_defaults({"n_group": 8, "topk_group": 4})
    for key, value in _FIXED_OPTIONS.items():
        settings.choice(key, None, value)
    settings.choice("kda_safe_gate", "kda.safe_gate", True)
    attention = latent.read_config(settings)
    settings.choice("rotary_dim", None, attention.rope.size)
    return Config(
        decoder=decoder.read_config(settings),
        layers=tuple(_read_layer(*layer) for layer in enumerate(settings.layers())),
        latent=attention,
        mlp=mlp.with_dense_layers(mlp.read_biased(settings), settings, leading=2),
        delta=kimi_delta.read_config(settings),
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
            mixed = kimi_delta.attend(x, layer, config.delta, config.decoder.norm_epsilon)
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
