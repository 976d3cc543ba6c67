"""Hyper-connections (mHC): the residual is several streams, and each row computes how they mix."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ouzel.graph import Tensor, Weights, nodes, ops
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
