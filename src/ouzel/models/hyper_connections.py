"""Hyper-connections: the residual is several streams, and each row computes how they mix.

DeepSeek's (mHC) weigh whole streams, and mix them with each other. Qwen's gate each column.
"""

from dataclasses import dataclass

import numpy as np

from ouzel.graph import Names, Tensor, Weights, nodes, ops
from ouzel.models import decoder
from ouzel.models.settings import Settings

_ROLES = [f"{part}_{kind}" for part in ("attn", "ffn") for kind in ("fn", "base", "scale")]
NAMES: Names = {
    role: ((f"{decoder.LAYER}.hc_{role}", f"layers.{{}}.hc_{role}"), f"blk.{{}}.hc_{role}.weight")
    for role in _ROLES
}


@dataclass(frozen=True)
class Config:
    count: int
    iterations: int  # of Sinkhorn's algorithm
    epsilon: float


def read_config(settings: Settings) -> Config:
    return Config(
        count=settings.integer("hc_mult", "hyper_connection.count", most=nodes.MAX_STREAMS),
        iterations=settings.integer(
            "hc_sinkhorn_iters", "hyper_connection.sinkhorn_iterations", most=1000
        ),
        epsilon=settings.number("hc_eps", "hyper_connection.epsilon"),
    )


class MixedStreams:
    """DeepSeek's streams. But for `copied`, each method takes an x of [rows, streams * width]."""

    def __init__(self, config: Config, norms: decoder.Config) -> None:
        self._config, self._norms = config, norms

    def copied(self, x: Tensor) -> Tensor:
        """x in every stream."""
        return ops.join(*[x] * self._config.count)

    def layer(self, x: Tensor, weights: Weights, attend: decoder.Part, mlp: decoder.Part) -> Tensor:
        x = self._connect(x, weights, "attn", "attention_norm", attend)
        return self._connect(x, weights, "ffn", "mlp_norm", mlp)

    def collapse(self, x: Tensor, weights: Weights, role: str) -> Tensor:
        return self._read(x, self._scores(x, weights, role, self._config.count))

    def _connect(
        self, x: Tensor, weights: Weights, role: str, norm: str, part: decoder.Part
    ) -> Tensor:
        """The residual connection `x + part(norm(x))`."""
        config = self._config
        sizes = (config.count, config.count, config.count**2)
        reads, writes, swaps = ops.split(self._scores(x, weights, role, *sizes), *sizes)
        result = part(self._norms.norm(self._input(x, reads), weights, norm), weights)
        written = ops.hyper_connection(result, ops.sigmoid(writes) * 2, streams=1)
        mixing = ops.sinkhorn(swaps, config.iterations, config.epsilon)
        return written + ops.hyper_connection(x, mixing, config.count)

    def _input(self, x: Tensor, reads: Tensor) -> Tensor:
        """What a part takes from the streams, given its own scores for them."""
        return self._read(x, reads)

    def _scores(self, x: Tensor, weights: Weights, role: str, *sizes: int) -> Tensor:
        normed = ops.rms_norm(x, x.width, self._norms.norm_epsilon)
        scores = ops.matmul(normed, weights[f"{role}_fn"], sum(sizes))
        scales = weights.vector(f"{role}_scale", len(sizes)).repeat(sizes)
        return ops.multiply_add(scores, scales, weights.vector(f"{role}_base", scores.width))

    def _read(self, x: Tensor, scores: Tensor) -> Tensor:
        floor = np.full(self._config.count, self._config.epsilon, np.float32)
        shares = ops.multiply_add(ops.sigmoid(scores), offsets=floor)
        return ops.hyper_connection(x, shares, self._config.count)


class LateStreams(MixedStreams):
    """Each part reads by the scores of the part before it. The first reads the first stream."""

    _reads: Tensor | None = None

    def read_late(self, x: Tensor) -> Tensor:
        count = self._config.count
        return (
            self._read(x, self._reads)
            if self._reads
            else ops.split(x, *[x.width // count] * count)[0]
        )

    def _input(self, x: Tensor, reads: Tensor) -> Tensor:
        mixed, self._reads = self.read_late(x), reads
        return mixed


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
