"""Hyper-connections: the residual is several streams, and each row computes how they mix.

DeepSeek's (mHC) weigh whole streams, and mix them with each other. Qwen's gate each column.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ouzel.graph import Names, Tensor, Weights, nodes, ops
from ouzel.models import decoder
from ouzel.models.settings import Settings


@dataclass(frozen=True)
class Config:
    count: int
    iterations: int  # of Sinkhorn's algorithm
    epsilon: float
    norm_epsilon: float


def read_config(settings: Settings, norm_epsilon: float) -> Config:
    return Config(
        count=settings.integer("hc_mult", "hyper_connection.count", most=nodes.MAX_STREAMS),
        iterations=settings.integer(
            "hc_sinkhorn_iters", "hyper_connection.sinkhorn_iterations", most=1000
        ),
        epsilon=settings.number("hc_eps", "hyper_connection.epsilon"),
        norm_epsilon=norm_epsilon,
    )


def connect(
    x: Tensor, weights: Weights, config: Config, role: str, part: Callable[[Tensor], Tensor]
) -> Tensor:
    """The residual connection `x + part(x)`, for an x of [rows, streams * width]."""
    sizes = (config.count, config.count, config.count**2)
    reads, writes, swaps = ops.split(_scores(x, weights, config, role, *sizes), *sizes)
    result = part(_read(x, reads, config))
    written = ops.hyper_connection(result, ops.sigmoid(writes) * 2, streams=1)
    mixing = ops.sinkhorn(swaps, config.iterations, config.epsilon)
    return written + ops.hyper_connection(x, mixing, config.count)


def collapse(x: Tensor, weights: Weights, config: Config, role: str) -> Tensor:
    return _read(x, _scores(x, weights, config, role, config.count), config)


def _scores(x: Tensor, weights: Weights, config: Config, role: str, *sizes: int) -> Tensor:
    normed = ops.rms_norm(x, x.width, config.norm_epsilon)
    scores = ops.matmul(normed, weights[f"{role}_fn"], sum(sizes))
    scales = weights.vector(f"{role}_scale", len(sizes)).repeat(sizes)
    return ops.multiply_add(scores, scales, weights.vector(f"{role}_base", scores.width))


def _read(x: Tensor, scores: Tensor, config: Config) -> Tensor:
    floor = np.full(config.count, config.epsilon, np.float32)
    shares = ops.multiply_add(ops.sigmoid(scores), offsets=floor)
    return ops.hyper_connection(x, shares, config.count)


@dataclass(frozen=True)
class Gated:
    count: int
    rank: int  # of the product that makes the gates


def read_gated(settings: Settings) -> Gated:
    count_keys = ("hc_count", "hyper_connection.count")
    return Gated(
        count=settings.integer(*count_keys, 4, least=2, most=nodes.MAX_STREAMS),
        rank=settings.integer("hc_lowrank", "hyper_connection.low_rank", 320),
    )


def gated_names(role: str, module: str, gguf_stem: str) -> Names:
    parts = {
        "norm": ("hc_norm", "norm"),
        "down": ("input_mix_weight_down", "down"),
        "up": ("input_mix_weight_up", "up"),
        "write": ("block_inject_weight", "inject"),
    }
    return {
        **decoder.expand(f"{role}_*", f"{module}.*.weight", f"{gguf_stem}_*.weight", parts),
        f"{role}_down_write": ((), f"{gguf_stem}_down_inject.weight"),
    }


@dataclass(frozen=True)
class GatedStreams:
    """Each method takes an x of [rows, streams * width]. The streams' norms are the only ones."""

    config: Gated
    norms: decoder.Config

    def norm(self, x: Tensor, weights: Weights, role: str) -> Tensor:
        weight = weights.vector(role, x.width) + self.norms.norm_offset
        return ops.norm_streams(x, weight.reshape(self.config.count, -1), self.norms.norm_epsilon)

    def connect(self, x: Tensor, weights: Weights, role: str, part: decoder.Part) -> Tensor:
        """The residual connection `x + part(norm(x))`."""
        count, normed = self.config.count, self.norm(x, weights, f"{role}_norm")
        rows = {f"{role}_down": self.config.rank, f"{role}_write": count}
        matrices = weights.parts(f"{role}_down_write", x.width, **rows)
        narrow, writes = (ops.matmul(normed, matrix) for matrix in matrices)
        result = part(self._read(normed, narrow, weights, role), weights)
        return ops.add_to_streams(x, result, ops.sigmoid(writes / count) * 2)

    def collapse(self, x: Tensor, weights: Weights, role: str) -> Tensor:
        normed = self.norm(x, weights, f"{role}_norm")
        narrow = ops.matmul(normed, weights[f"{role}_down"], self.config.rank)
        return self._read(normed, narrow, weights, role)

    def _read(self, normed: Tensor, narrow: Tensor, weights: Weights, role: str) -> Tensor:
        narrow = narrow / self.config.count
        silu = ops.gate(narrow, narrow, "sigmoid")
        gates = ops.matmul(silu, weights[f"{role}_up"], normed.width)
        return ops.mix_streams(normed, gates, self.config.count)
