"""Kimi Delta Attention: linear attention whose state decays at a rate for each channel."""

import math
from dataclasses import dataclass

import numpy as np

from ouzel import elementary
from ouzel.formats import Floats
from ouzel.graph import Names, Tensor, Weights, nodes, ops
from ouzel.models import decoder, delta
from ouzel.models.settings import Settings


def names(module: str) -> Names:
    parts = {
        "query": ("q_proj.weight", "attn_q.weight"),
        "key": ("k_proj.weight", "attn_k.weight"),
        "value": ("v_proj.weight", "attn_v.weight"),
        "query_taps": ("q_conv1d.weight", "ssm_conv1d_q.weight"),
        "key_taps": ("k_conv1d.weight", "ssm_conv1d_k.weight"),
        "value_taps": ("v_conv1d.weight", "ssm_conv1d_v.weight"),
        "delta_forget_up": ("f_b_proj.weight", "ssm_f_b.weight"),
        "delta_forget_bias": ("dt_bias", "ssm_dt.bias"),
        "delta_steepness": ("A_log", "ssm_a"),
        "delta_beta": ("b_proj.weight", "ssm_beta.weight"),
        "delta_gate_up": ("g_b_proj.weight", "ssm_g_b.weight"),
        "delta_norm": ("o_norm.weight", "ssm_norm.weight"),
    }
    return {
        **decoder.expand("*", f"{module}.*", "blk.{}.*", parts),
        "query_key_value": (f"{module}.qkv_proj.weight", "blk.{}.attn_qkv.weight"),
        "query_key_value_taps": (f"{module}.qkv_conv.conv.weight", ()),  # as MLX joins them
        # Each of these two is the whole projection, or the first factor of a low-rank one.
        "delta_forget": (
            (f"{module}.f_a_proj.weight", f"{module}.f_proj.weight"),
            "blk.{}.ssm_f_a.weight",
        ),
        "delta_gate": (
            (f"{module}.g_proj.weight", f"{module}.g_a_proj.weight"),
            ("blk.{}.ssm_g_a.weight", "blk.{}.ssm_g.weight"),
        ),
    }


NAMES = names("model.layers.{}.self_attn")


@dataclass(frozen=True)
class Config:
    heads: int
    size: int  # of a head
    taps: int
    lowest_log_decay: float
    is_gguf: bool  # converters store exp(A_log) or its negative


def read_config(settings: Settings) -> Config:
    def keys(nested: str, *flat: str) -> tuple[str, ...]:
        return (*flat, f"linear_attn_config.{nested}")

    floor_keys = (
        keys("gate_lower_bound", "kda_lower_bound", "linear_lower_bound"),
        "kda.gate_lower_bound",
    )
    if type(floor := settings.get(*floor_keys)) not in (int, float) or not -math.inf < floor < 0:
        settings.refuse(*floor_keys, "a negative number")
    heads_keys = (*keys("num_heads", "linear_num_heads"), "num_attention_heads")
    size_keys = (*keys("head_dim", "linear_head_dim"), "head_dim")
    taps_keys = keys("short_conv_kernel_size", "short_conv_kernel_size", "linear_conv_kernel_dim")
    return Config(
        heads=settings.integer(heads_keys, "attention.head_count"),
        size=settings.integer(size_keys, "kda.head_dim", most=nodes.MAX_CHANNELS),
        taps=settings.integer(taps_keys, "ssm.conv_kernel", most=nodes.MAX_TAPS),
        lowest_log_decay=floor,
        is_gguf=settings.is_gguf,
    )


def attend(x: Tensor, weights: Weights, config: Config, norm_epsilon: float) -> Tensor:
    """The mixer before the output projection: [rows, heads * size]."""
    size, width = config.size, config.heads * config.size

    def project(role: str) -> Tensor:
        if f"{role}_up" not in weights:
            return ops.matmul(x, weights[role], width)
        return ops.matmul(ops.matmul(x, weights[role], size), weights[f"{role}_up"], width)

    widths = dict.fromkeys(("query", "key", "value"), width)
    matrices = weights.parts("query_key_value", x.width, **widths)
    if "query_key_value_taps" in weights:
        taps = np.split(weights.floats("query_key_value_taps", 3 * width, config.taps), 3)
    else:
        taps = [weights.floats(f"{role}_taps", width, config.taps) for role in widths]
    queries, keys, values = (
        ops.causal_conv1d(ops.matmul(x, matrix), own)
        for matrix, own in zip(matrices, taps, strict=True)
    )
    steepness = _steepness(weights, config).repeat(size)
    offsets = weights.vector("delta_forget_bias", width) * steepness
    forgetting = ops.multiply_add(project("delta_forget"), steepness, offsets)
    mixed = ops.kimi_delta_attention(
        delta.with_length(queries, size, elementary.inverse_root(size)),
        delta.with_length(keys, size, 1),
        values,
        log_decays=ops.sigmoid(forgetting) * config.lowest_log_decay,
        beta_scores=ops.matmul(x, weights["delta_beta"], config.heads),
    )
    normed = ops.rms_norm(mixed, weights.vector("delta_norm", size), norm_epsilon)
    return ops.gate(normed, project("delta_gate"), "sigmoid")


def _steepness(weights: Weights, config: Config) -> Floats:
    """exp(A_log) for each head. Kimi K3 pads A_log to the size of a head."""
    is_padded = config.heads < config.size and weights["delta_steepness"].shape == (config.size,)
    stored = weights.floats("delta_steepness", config.size if is_padded else config.heads)
    stored = stored[: config.heads]
    return abs(stored) if config.is_gguf else elementary.exp_each(stored)
