"""Qwen3.5 and 3.6: delta-rule layers between gated attention, then experts or a dense MLP."""

from dataclasses import dataclass, replace

from ouzel.graph import Names, Tensor, Weights, ops
from ouzel.models import attention, blocks, delta
from ouzel.models.settings import Settings

MODEL_TYPES = (
    "qwen3_5", "qwen3_5_text", "qwen35", "qwen3_5_moe", "qwen3_5_moe_text", "qwen35moe",
)  # fmt: skip

_LAYER, _MLP = "model.layers.{}", "model.layers.{}.mlp"
NAMES: Names = {
    **attention.NAMES,
    **blocks.NAMES,
    **blocks.expert_names(f"{_MLP}.experts", f"{_MLP}.switch_mlp"),
    **delta.NAMES,
    "mlp_norm": (f"{_LAYER}.post_attention_layernorm.weight", "blk.{}.post_attention_norm.weight"),
    "router": (f"{_MLP}.gate.weight", "blk.{}.ffn_gate_inp.weight"),
    "shared_router": (f"{_MLP}.shared_expert_gate.weight", "blk.{}.ffn_gate_inp_shexp.weight"),
    "shared_gate": (f"{_MLP}.shared_expert.gate_proj.weight", "blk.{}.ffn_gate_shexp.weight"),
    "shared_up": (f"{_MLP}.shared_expert.up_proj.weight", "blk.{}.ffn_up_shexp.weight"),
    "shared_down": (f"{_MLP}.shared_expert.down_proj.weight", "blk.{}.ffn_down_shexp.weight"),
}


@dataclass(frozen=True)
class Config:
    is_recurrent: tuple[bool, ...]  # for each layer
    delta: delta.Config
    heads: attention.Heads
    rope_theta: float
    rope_size: int  # how many of a head's values turn
    experts_per_token: int  # 0 in a dense model
    norm_epsilon: float
    is_tied: bool
    norm_offset: int = 0  # that the norms' stored weights lack


def read_config(settings: Settings) -> Config:
    settings.choice("hidden_act", None, "silu")
    settings.choice("attn_output_gate", None, True)
    settings.choice("output_gate_type", None, "swish", "silu")
    heads = attention.read_heads(settings)
    top_k_keys = ("num_experts_per_tok", "expert_used_count")
    return Config(
        is_recurrent=tuple(_is_recurrent(*layer) for layer in enumerate(settings.layers())),
        delta=delta.read_config(settings),
        heads=heads,
        rope_theta=attention.read_rope_theta(settings),
        rope_size=_read_rope_size(settings, heads.size),
        experts_per_token=settings.integer(*top_k_keys) if "moe" in settings.model_type else 0,
        norm_epsilon=settings.number("rms_norm_eps", "attention.layer_norm_rms_epsilon"),
        is_tied=bool(settings.get("tie_word_embeddings", default=settings.is_gguf)),
    )


def _is_recurrent(index: int, layer: Settings) -> bool:
    keys = ("layer_types", "attention.recurrent_layers")
    if layer.get(*keys) is None:
        interval = layer.integer("full_attention_interval", "full_attention_interval", 4)
        return (index + 1) % interval != 0
    kinds = (True, False) if layer.is_gguf else ("linear_attention", "full_attention")
    return layer.choice(*keys, *kinds) == kinds[0]


def _read_rope_size(settings: Settings, head_size: int) -> int:
    """For text, the three sections of multimodal RoPE all have the same position."""
    keys = ("rope_parameters.partial_rotary_factor", "rope.dimension_count")
    value = settings.number(*keys, default=settings.get("partial_rotary_factor", default=0.25))
    size = int(value if settings.is_gguf else value * head_size)
    if size % 2 or not 0 < size <= head_size:
        settings.refuse(*keys, f"an even part of the head's {head_size} values")
    return size


def forward(config: Config, weights: Weights, tokens: Tensor) -> Tensor:
    """Map tokens [rows] to logits [output rows, vocabulary]."""
    config = replace(config, norm_offset=_norm_offset(config, weights))
    x = ops.embed(tokens, weights["embedding"])  # [rows, width]
    rotation = ops.rotation(tokens, attention.frequencies(config.rope_theta, config.rope_size))
    for index, is_recurrent in enumerate(config.is_recurrent):
        layer = weights.layer(index)
        normed = _norm(config, layer, x, "attention_norm")
        if is_recurrent:
            x = x + delta.mix(normed, layer, config.delta, config.norm_epsilon)
        else:
            x = x + _attention(config, layer, normed, rotation)
        x = x + _mlp(config, layer, _norm(config, layer, x, "mlp_norm"))

    x = _norm(config, weights, ops.output_rows(x), "output_norm")
    return blocks.output_head(x, weights, is_tied=config.is_tied)


def _norm_offset(config: Config, weights: Weights) -> int:
    """Norms multiply by 1 + w. GGUF and MLX have added the 1, and have reshaped the taps too."""
    recurrent = (weights.layer(index) for index, flag in enumerate(config.is_recurrent) if flag)
    return int(next(recurrent, weights)["delta_taps"].shape[1:] == (1, config.delta.taps))


def _norm(config: Config, weights: Weights, x: Tensor, role: str, size: int = 0) -> Tensor:
    weight = weights.vector(role, size or x.width) + config.norm_offset
    return ops.rms_norm(x, weight, config.norm_epsilon)


def _attention(config: Config, weights: Weights, x: Tensor, rotation: Tensor) -> Tensor:
    size = config.heads.size
    queries_and_gates, keys, values = attention.project(x, weights, config.heads, gated=True)
    queries, gates = ops.deal(queries_and_gates, size)
    queries = ops.rope(_norm(config, weights, queries, "query_norm", size), rotation, size)
    keys = ops.rope(_norm(config, weights, keys, "key_norm", size), rotation, size)
    attended = ops.attend(queries, keys, values, size, scale=size**-0.5)
    return ops.matmul(ops.gate(attended, gates, "sigmoid"), weights["attention_output"], x.width)


def _mlp(config: Config, weights: Weights, x: Tensor) -> Tensor:
    if not config.experts_per_token:
        return blocks.mlp(x, weights, "silu")
    scores = ops.matmul(x, weights["router"])  # [rows, experts]
    shared_score = ops.matmul(x, weights["shared_router"].as_matrix(), 1)
    shared = ops.gate(blocks.mlp(x, weights, "silu", "shared"), shared_score, "sigmoid")
    return blocks.routed_experts(x, scores, weights, config.experts_per_token, "silu") + shared
