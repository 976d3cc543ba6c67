"""The gated delta rule: a mixer that keeps a matrix for each head, in place of keys and values."""

from dataclasses import dataclass, replace

import numpy as np

from ouzel.formats import read_floats
from ouzel.graph import Floats, Names, Tensor, Weights, nodes, ops, require_shape, split_rows
from ouzel.models.settings import Settings

_DELTA = "model.layers.{}.linear_attn"
NAMES: Names = {
    "delta_input": (f"{_DELTA}.in_proj_qkv.weight", "blk.{}.attn_qkv.weight"),
    "delta_gate": (f"{_DELTA}.in_proj_z.weight", "blk.{}.attn_gate.weight"),
    "delta_input_gate": ((), "blk.{}.attn_qkv_gate.weight"),
    "delta_rate": (f"{_DELTA}.in_proj_b.weight", "blk.{}.ssm_beta.weight"),
    "delta_time": (f"{_DELTA}.in_proj_a.weight", "blk.{}.ssm_alpha.weight"),
    "delta_rate_time": ((), "blk.{}.ssm_beta_alpha.weight"),
    "delta_time_bias": (f"{_DELTA}.dt_bias", "blk.{}.ssm_dt.bias"),
    "delta_decay": (f"{_DELTA}.A_log", "blk.{}.ssm_a"),
    "delta_taps": (f"{_DELTA}.conv1d.weight", "blk.{}.ssm_conv1d.weight"),
    "delta_norm": (f"{_DELTA}.norm.weight", "blk.{}.ssm_norm.weight"),
    "delta_output": (f"{_DELTA}.out_proj.weight", "blk.{}.ssm_out.weight"),
}

_LENGTH_EPSILON = 1e-6


@dataclass(frozen=True)
class Config:
    key_heads: int
    key_size: int
    value_heads: int
    value_size: int
    taps: int
    is_gguf: bool  # the converter reorders the value heads, and stores -exp(A_log)

    def key_head_of(self, value_head: int) -> int:
        if self.is_gguf:
            return value_head % self.key_heads
        return value_head * self.key_heads // self.value_heads


def read_config(settings: Settings) -> Config:
    key_heads = settings.integer("linear_num_key_heads", "ssm.group_count")
    value_heads_keys = ("linear_num_value_heads", "ssm.time_step_rank")
    value_heads = settings.integer(*value_heads_keys)
    if value_heads % key_heads:
        settings.refuse(*value_heads_keys, f"a multiple of the {key_heads} key heads")
    value_size = settings.integer("linear_value_head_dim", "ssm.inner_size")
    return Config(
        key_heads=key_heads,
        key_size=settings.integer("linear_key_head_dim", "ssm.state_size"),
        value_heads=value_heads,
        value_size=-(-value_size // value_heads) if settings.is_gguf else value_size,
        taps=settings.integer("linear_conv_kernel_dim", "ssm.conv_kernel", most=nodes.MAX_TAPS),
        is_gguf=settings.is_gguf,
    )


def mix(x: Tensor, weights: Weights, config: Config, norm_epsilon: float) -> Tensor:
    heads, key_width = config.value_heads, config.key_heads * config.key_size
    widths = (key_width, key_width, heads * config.value_size)
    inputs, gate = weights.parts(
        "delta_input_gate", x.width, delta_input=sum(widths), delta_gate=widths[2]
    )
    rate, time = weights.parts("delta_rate_time", x.width, delta_rate=heads, delta_time=heads)
    all_taps = np.split(_read_taps(weights, sum(widths), config.taps), np.cumsum(widths[:2]))

    queries, keys, values = (
        ops.convolve(ops.matmul(x, matrix), taps)
        for matrix, taps in zip(split_rows(inputs, *widths), all_taps, strict=True)
    )
    gates = ops.matmul(x, gate)
    decays = weights.vector("delta_decay", heads)
    recalled = ops.delta_rule(
        _with_length(queries, config.key_size, config.key_size**-0.5),
        _with_length(keys, config.key_size, 1),
        values,
        time_scores=ops.matmul(x, time),
        rate_scores=ops.matmul(x, rate),
        key_heads=[config.key_head_of(head) for head in range(heads)],
        log_decays=decays if config.is_gguf else -np.exp(decays),
        time_biases=weights.vector("delta_time_bias", heads),
    )
    normed = ops.rms_norm(recalled, weights.vector("delta_norm", config.value_size), norm_epsilon)
    return ops.matmul(ops.gate(normed, gates, "silu"), weights["delta_output"], x.width)


def _with_length(x: Tensor, head_size: int, length: float) -> Tensor:
    """A vector's length is its root mean square times the root of its size."""
    weight = np.full(head_size, length * head_size**-0.5, np.float32)
    return ops.rms_norm(x, weight, _LENGTH_EPSILON / head_size)


def _read_taps(weights: Weights, channels: int, taps: int) -> Floats:
    """[channels, taps]. Each format puts an axis of 1 in another place."""
    stored = weights["delta_taps"]
    if stored.shape in ((channels, 1, taps), (channels, taps, 1)):
        stored = replace(stored, shape=(channels, taps))
    require_shape(stored, channels, taps)
    return read_floats(stored)
