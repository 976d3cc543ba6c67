"""Mamba-2: each head keeps a decaying sum of keys (B) times values (x), read by queries (C)."""

from dataclasses import dataclass

from ouzel import elementary
from ouzel.graph import Names, Tensor, Weights, nodes, ops, require_shape, split_rows
from ouzel.models import decoder
from ouzel.models.settings import Settings

_UNLIMITED = ([0, float("inf")], [0, {"__float__": "Infinity"}])


def names(module: str) -> Names:
    parts = {
        "input": ("in_proj.weight", "in.weight"),
        "taps": ("conv1d.weight", "conv1d.weight"),
        "tap_bias": ("conv1d.bias", "conv1d.bias"),
        "dt_bias": ("dt_bias", "dt.bias"),
        "decay": ("A_log", "a"),
        "skip": ("D", "d"),
        "norm": ("norm.weight", "norm.weight"),
        "output": ("out_proj.weight", "out.weight"),
    }
    return decoder.expand("mamba_*", f"{module}.*", "blk.{}.ssm_*", parts)


@dataclass(frozen=True)
class Config:
    heads: int
    head_size: int
    groups: int  # of heads, which share their keys and queries
    key_size: int
    taps: int
    has_tap_biases: bool | None
    is_gguf: bool  # the converter stores -exp(A_log)


def read_config(settings: Settings) -> Config:
    settings.choice("mamba_hidden_act", None, "silu")
    for key in ("use_bias", "mamba_proj_bias"):
        settings.choice(key, None, False)
    limit_keys = ("mamba_dt_limit", "time_step_limit")
    if settings.get(limit_keys, default=_UNLIMITED[0]) not in _UNLIMITED:
        settings.refuse(limit_keys, None, "no limit")

    heads = settings.integer("mamba_num_heads", "ssm.time_step_rank")
    group_keys = (("mamba_n_groups", "n_groups"), "ssm.group_count")
    if heads % (groups := settings.integer(*group_keys)):
        settings.refuse(*group_keys, f"a divisor of the {heads} heads")
    size = settings.integer("mamba_head_dim", "ssm.inner_size")
    bias_keys = ("mamba_conv_bias", "use_conv_bias")
    return Config(
        heads=heads,
        head_size=-(-size // heads) if settings.is_gguf else size,
        groups=groups,
        key_size=settings.integer("ssm_state_size", "ssm.state_size"),
        taps=settings.integer(
            ("mamba_d_conv", "conv_kernel"), "ssm.conv_kernel", most=nodes.MAX_TAPS
        ),
        has_tap_biases=None if settings.is_gguf else settings.flag(bias_keys, None, True),
        is_gguf=settings.is_gguf,
    )


def mix(x: Tensor, weights: Weights, config: Config, norm_epsilon: float) -> Tensor:
    heads, groups, width = config.heads, config.groups, config.heads * config.head_size
    widths = (width, groups * config.key_size, groups * config.key_size)
    channels = sum(widths)
    require_shape(weights["mamba_input"], width + channels + heads, x.width)
    matrices = split_rows(weights["mamba_input"], width, channels, heads)
    gates, inputs, dt_scores = (ops.matmul(x, matrix) for matrix in matrices)

    has_biases = weights.has("mamba_tap_bias", config.has_tap_biases)
    biases = weights.vector("mamba_tap_bias", channels) if has_biases else None
    inputs = ops.causal_conv1d(inputs, weights.floats("mamba_taps", channels, config.taps), biases)
    values, keys, queries = ops.split(inputs, *widths)
    decays = weights.floats("mamba_decay", heads)
    mixed = ops.linear_attention(
        queries,
        keys,
        values,
        dt_scores=dt_scores,
        key_heads=[head * groups // heads for head in range(heads)],
        log_decays=decays if config.is_gguf else -elementary.exp_each(decays),
        dt_biases=weights.vector("mamba_dt_bias", heads),
    )
    skipped = ops.multiply_add(values, weights.floats("mamba_skip", heads).repeat(config.head_size))

    normed = ops.rms_norm(ops.gate(mixed + skipped, gates, "silu"), width // groups, norm_epsilon)
    norm = weights.floats(
        "mamba_norm", *((groups, width // groups) if config.is_gguf else (width,))
    )
    return ops.matmul(ops.multiply_add(normed, norm.ravel()), weights["mamba_output"], x.width)
