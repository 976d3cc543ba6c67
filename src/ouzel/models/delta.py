"""Gated DeltaNet: linear attention with a matrix of state for each head, and no KV cache."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ouzel import elementary
from ouzel.graph import Activation, Names, Tensor, Weights, nodes, ops, split_rows
from ouzel.models.settings import Settings

_DELTA = "model.layers.{}.linear_attn"
NAMES: Names = {
    "delta_input": (f"{_DELTA}.in_proj_qkv.weight", "blk.{}.attn_qkv.weight"),
    "delta_gate": (f"{_DELTA}.in_proj_z.weight", "blk.{}.attn_gate.weight"),
    "delta_input_gate": ((), "blk.{}.attn_qkv_gate.weight"),
    "delta_beta": (f"{_DELTA}.in_proj_b.weight", "blk.{}.ssm_beta.weight"),
    "delta_dt": (f"{_DELTA}.in_proj_a.weight", "blk.{}.ssm_alpha.weight"),
    "delta_beta_dt": ((), "blk.{}.ssm_beta_alpha.weight"),
    # Qwen3-Next holds the same rows by key head: its q, k, v and z, and its b and a.
    "delta_input_gate_by_head": (f"{_DELTA}.in_proj_qkvz.weight", "blk.{}.ssm_in.weight"),
    "delta_beta_dt_by_head": (f"{_DELTA}.in_proj_ba.weight", "blk.{}.ssm_ba.weight"),
    "delta_dt_bias": (f"{_DELTA}.dt_bias", "blk.{}.ssm_dt.bias"),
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
    is_gguf: bool  # the converter stores -exp(A_log)
    is_reordered: bool  # value heads cycle through the key heads, as in Qwen3.5's GGUF files
    gate: Activation = "silu"  # of the result

    def key_head_of(self, value_head: int) -> int:
        if self.is_reordered:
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
        is_reordered=settings.model_type.startswith("qwen35"),
    )


def is_recurrent(
    index: int, layer: Settings, interval_key: str, interval: int | None = None
) -> bool:
    """Whether a layer is recurrent. Without a list, all but the last of each interval are."""
    keys = ("layer_types", "attention.recurrent_layers")
    if layer.get(*keys) is None:
        return (index + 1) % layer.integer(interval_key, interval_key, interval) != 0
    kinds = (True, False) if layer.is_gguf else ("linear_attention", "full_attention")
    return layer.choice(*keys, *kinds) == kinds[0]


def mix(x: Tensor, weights: Weights, config: Config, norm_epsilon: float) -> Tensor:
    heads = config.value_heads
    *inputs, gates = _project(x, weights, config)
    ends = np.cumsum([part.width for part in inputs])
    all_taps = np.split(weights.floats("delta_taps", int(ends[-1]), config.taps), ends[:-1])
    queries, keys, values = map(ops.causal_conv1d, inputs, all_taps)

    if "delta_beta_dt_by_head" in weights:
        both = ops.matmul(x, weights["delta_beta_dt_by_head"], 2 * heads)
        beta, dt = ops.split(both, *[heads // config.key_heads] * 2)
    else:
        matrices = weights.parts("delta_beta_dt", x.width, delta_beta=heads, delta_dt=heads)
        beta, dt = (ops.matmul(x, matrix) for matrix in matrices)
    decays = weights.vector("delta_decay", heads)
    mixed = ops.linear_attention(
        with_length(queries, config.key_size, elementary.inverse_root(config.key_size)),
        with_length(keys, config.key_size, 1),
        values,
        dt_scores=dt,
        beta_scores=beta,
        key_heads=[config.key_head_of(head) for head in range(heads)],
        log_decays=decays if config.is_gguf else -elementary.exp_each(decays),
        dt_biases=weights.vector("delta_dt_bias", heads),
    )
    normed = ops.rms_norm(mixed, weights.vector("delta_norm", config.value_size), norm_epsilon)
    return ops.matmul(ops.gate(normed, gates, config.gate), weights["delta_output"], x.width)


def with_length(x: Tensor, head_size: int, length: float) -> Tensor:
    """L2-normalize each head to `length`, as an RMS norm with a constant weight."""
    weight = np.full(head_size, length * elementary.inverse_root(head_size), np.float32)
    return ops.rms_norm(x, weight, _LENGTH_EPSILON / head_size)


def _project(x: Tensor, weights: Weights, config: Config) -> Sequence[Tensor]:
    """Project x to queries, keys, values and output gates."""
    key, value = config.key_heads * config.key_size, config.value_heads * config.value_size
    if "delta_input_gate_by_head" in weights:
        joined = ops.matmul(x, weights["delta_input_gate_by_head"], 2 * (key + value))
        return ops.split(joined, *(width // config.key_heads for width in (key, key, value, value)))
    inputs, gate = weights.parts(
        "delta_input_gate", x.width, delta_input=2 * key + value, delta_gate=value
    )
    return [ops.matmul(x, matrix) for matrix in (*split_rows(inputs, key, key, value), gate)]
