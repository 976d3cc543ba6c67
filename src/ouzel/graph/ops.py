"""What a forward pass calls. Each function checks its weights' shapes and records one op."""

from collections.abc import Sequence

import numpy as np

from ouzel.errors import ModelError
from ouzel.formats import Floats, StoredTensor
from ouzel.graph import nodes
from ouzel.graph.tensor import Tensor
from ouzel.graph.weights import Stack, require_shape


def embed(tokens: Tensor, table: StoredTensor) -> Tensor:
    require_shape(table, None, None)
    return tokens.emit(nodes.Embed((), (tokens.like(table.shape[1]),), table))


def output_rows(x: Tensor) -> Tensor:
    return x.emit(nodes.OutputRows((x,), (Tensor(x.width, x.tape, is_output=True),)))


def gate(x: Tensor, gate: Tensor, activation: nodes.Activation) -> Tensor:
    assert gate.width in (1, x.width)
    return x.emit(nodes.Gate((x, gate), (x.like(),), activation))


def soft_cap(x: Tensor, cap: float) -> Tensor:
    return x.emit(nodes.SoftCap((x,), (x.like(),), cap))


def deal(x: Tensor, head_size: int) -> tuple[Tensor, Tensor]:
    assert x.width % (2 * head_size) == 0
    even, odd = x.like(x.width // 2), x.like(x.width // 2)
    x.emit(nodes.Deal((x,), (even, odd), head_size))
    return even, odd


def rms_norm(x: Tensor, weight: Floats, epsilon: float) -> Tensor:
    assert x.width % len(weight) == 0
    return x.emit(nodes.RmsNorm((x,), (x.like(),), weight, epsilon))


def matmul(x: Tensor, matrix: StoredTensor, width: int | None = None) -> Tensor:
    """`width` is that of the result, where the config fixes it."""
    require_shape(matrix, width, x.width)
    return x.emit(nodes.Matmul((x,), (x.like(matrix.shape[0]),), (matrix,)))


def rotation(tokens: Tensor, frequencies: Floats) -> Tensor:
    return tokens.emit(nodes.Rotation((), (tokens.like(2 * len(frequencies)),), frequencies))


def rope(x: Tensor, rotation: Tensor, head_size: int, *, pairs_neighbours: bool = False) -> Tensor:
    assert x.width % head_size == 0
    assert rotation.width <= head_size
    return x.emit(nodes.Rope((x, rotation), (x.like(),), head_size, pairs_neighbours))


def attend(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    head_size: int,
    scale: float,
    window: int | None = None,
) -> Tensor:
    """Consecutive query heads share a key head."""
    assert keys.width == values.width
    assert queries.width % keys.width == keys.width % head_size == 0
    assert head_size <= nodes.MAX_HEAD_SIZE
    op = nodes.Attend((queries, keys, values), (queries.like(),), head_size, scale, window)
    return queries.emit(op)


def convolve(x: Tensor, taps: Floats) -> Tensor:
    """`taps` is [width, taps]."""
    assert len(taps) == x.width
    assert taps.shape[1] <= nodes.MAX_TAPS
    return x.emit(nodes.Convolve((x,), (x.like(),), taps.T))


def delta_rule(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    *,
    time_scores: Tensor,
    rate_scores: Tensor,
    key_heads: Sequence[int],
    log_decays: Floats,
    time_biases: Floats,
) -> Tensor:
    """`key_heads` gives the key head of each value head."""
    heads, key_size = len(key_heads), keys.width // (max(key_heads) + 1)
    assert heads == time_scores.width == rate_scores.width == len(log_decays) == len(time_biases)
    assert queries.width == keys.width
    assert values.width % heads == 0
    inputs = (queries, keys, values, time_scores, rate_scores)
    op = nodes.DeltaRule(
        inputs, (values.like(),), key_size, tuple(key_heads), log_decays, time_biases
    )
    return values.emit(op)


def route(scores: Tensor, top_k: int, expert_scales: Floats | None = None) -> tuple[Tensor, Tensor]:
    if top_k > scores.width:
        raise ModelError(f"the config picks {top_k} experts of {scores.width}; restore the config")
    if expert_scales is None:
        expert_scales = np.ones(scores.width, np.float32)
    assert len(expert_scales) == scores.width
    ids, weights = scores.like(top_k), scores.like(top_k)
    scores.emit(nodes.Route((scores,), (ids, weights), expert_scales))
    return ids, weights


def experts(
    x: Tensor,
    routes: tuple[Tensor, Tensor],
    gate: Stack,
    up: Stack,
    down: Stack,
    activation: nodes.Activation,
) -> Tensor:
    hidden = len(gate.rows)
    require_shape(gate[0], hidden, x.width)
    require_shape(up[0], hidden, x.width)
    require_shape(down[0], x.width, hidden)
    return x.emit(nodes.Experts((x, *routes), (x.like(),), gate, up, down, activation))
