"""Small programs that together hold every op and every weight type, at awkward sizes."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, get_args

import numpy as np

from ouzel.engine.checking.samples import Samples
from ouzel.formats import WEIGHT_TYPES, Group, StoredTensor
from ouzel.formats.planes import E8M0, FP4, FP8
from ouzel.formats.weight_types import AFFINE_TYPES
from ouzel.graph import Activation, Program, Routing, Stack, Tensor, add_forecasts, ops, record

ROWS = 70  # more than two pages of state

# As shares of the largest result: float32 sums in another order, and activations in 8 bits.
_ROUNDING, _QUANTIZING = 2e-5, 5e-2
_WIDTH = 256  # whole blocks of every type
_AFFINE_GROUPS = {"F16": 32, "BF16": 64, "F32": 128}  # a size to try with each type of scale
_MINIFLOATS = (
    (FP8, WEIGHT_TYPES["F32"], Group(128, 128, skipped_rows=111)),
    (FP8, E8M0, Group(32, 32)),
    (FP4, E8M0, Group(1, 32)),
)

_Weights = Callable[..., StoredTensor]  # from a shape


class Case(NamedTuple):
    name: str
    program: Program
    tolerance: float
    float32_state: bool


def cases(samples: Samples) -> Iterator[Case]:
    def case(
        name: str,
        forward: Callable[..., Tensor],
        *arguments: object,
        tolerance: float = _ROUNDING,
        float32_state: bool = False,
    ) -> Case:
        def to_logits(tokens: Tensor) -> Tensor:
            x = ops.output_rows(forward(samples, tokens, *arguments))
            return ops.matmul(x, samples.floats(np.eye(x.width, dtype=np.float32)))

        return Case(name, add_forecasts(record(to_logits)), tolerance, float32_state)

    for name, weights in _weight_forms(samples):
        yield case(f"embedding {name}", _embedding, weights)
        yield case(f"matmul {name}", _product, weights)
        yield case(f"experts {name}", _experts, weights, tolerance=_QUANTIZING)
    for activation in get_args(Activation):
        yield case(f"gate {activation}", _gate, activation)
    yield case("norm", _norm)
    yield case("rope by halves", _rope, False)
    yield case("rope by neighbours", _rope, True)
    yield case("attention", _attention, None)
    yield case("attention in a window", _attention, 33)
    yield case("attention in float32", _attention, None, float32_state=True)
    yield case("convolution", _convolution)
    yield case("delta rule", _delta_rule)
    yield case("routed layers", _routed_layers)


def _weight_forms(samples: Samples) -> Iterator[tuple[str, _Weights]]:
    for name, type in WEIGHT_TYPES.items():
        yield name, partial(samples.weights, type)
    for type in AFFINE_TYPES.values():
        for name, group in _AFFINE_GROUPS.items():
            weights = partial(samples.affine, type, group=group, scale_type=WEIGHT_TYPES[name])
            yield f"{type.name}/{name}", weights
    for type, scale_type, block in _MINIFLOATS:
        weights = partial(samples.minifloats, type, group=block, scale_type=scale_type)
        yield f"{type.name}/{scale_type.name}", weights


def _input(samples: Samples, tokens: Tensor, width: int) -> Tensor:
    return ops.embed(tokens, samples.floats(samples.normal(ROWS, width)))


def _embedding(samples: Samples, tokens: Tensor, weights: _Weights) -> Tensor:
    return ops.embed(tokens, weights(ROWS, _WIDTH))


def _product(samples: Samples, tokens: Tensor, weights: _Weights) -> Tensor:
    x = ops.embed(tokens, samples.exact_in_8_bits(ROWS, 3 * _WIDTH))
    return ops.matmul(x, weights(33, x.width))


def _experts(samples: Samples, tokens: Tensor, weights: _Weights) -> Tensor:
    x = ops.embed(tokens, samples.exact_in_8_bits(ROWS, _WIDTH))
    routes = ops.route(_input(samples, tokens, 3), Routing(2), samples.normal(3))
    stack = Stack(weights(3, _WIDTH, _WIDTH), range(_WIDTH))
    return ops.experts(x, routes, stack, stack, stack, "silu")


def _gate(samples: Samples, tokens: Tensor, activation: Activation) -> Tensor:
    x, gate = ops.split(_input(samples, tokens, 66), 11, 11)
    return ops.soft_cap(ops.gate(x, gate * 3, activation), 2.5)


def _norm(samples: Samples, tokens: Tensor) -> Tensor:
    x = _input(samples, tokens, 99)
    return ops.rms_norm(x, samples.normal(33), 0.01) + x


def _rope(samples: Samples, tokens: Tensor, pairs_neighbours: bool) -> Tensor:
    rotation = ops.rotation(tokens, np.tanh(samples.normal(13)))
    return ops.rope(_input(samples, tokens, 68), rotation, 34, pairs_neighbours=pairs_neighbours)


def _attention(samples: Samples, tokens: Tensor, window: int | None) -> Tensor:
    queries, keys, values = (_input(samples, tokens, 34 * heads) for heads in (6, 2, 2))
    return ops.attend(queries, keys, values, 34, 0.5, window)


def _convolution(samples: Samples, tokens: Tensor) -> Tensor:
    return ops.convolve(_input(samples, tokens, 33), samples.normal(33, 4))


def _delta_rule(samples: Samples, tokens: Tensor) -> Tensor:
    queries, keys, values, times, rates = (_input(samples, tokens, n) for n in (14, 14, 132, 4, 4))
    return ops.recall(
        queries,
        ops.rms_norm(keys, np.full(7, 7**-0.5, np.float32), 1e-6),  # longer keys would diverge
        values,
        time_scores=times,
        rate_scores=rates,
        key_heads=[0, 1, 0, 1],
        log_decays=-np.abs(samples.normal(4)),
        time_biases=samples.normal(4),
    )


def _routed_layers(samples: Samples, tokens: Tensor) -> Tensor:
    """Two, so that the first forecasts the second. Each picks all: no near tie can tip."""
    x = _input(samples, tokens, 31)
    for _ in range(2):
        normed = ops.rms_norm(x, samples.normal(31), 1e-6)
        routes = ops.route(
            ops.matmul(normed, samples.floats(samples.normal(5, 31) / 6)), Routing(5)
        )
        gate, up, down = (samples.floats(samples.normal(5, 31, 31) / 6) for _ in range(3))
        stacks = (Stack(gate, range(31)), Stack(up, range(31)), Stack(down, range(31)))
        x = x + ops.experts(normed, routes, *stacks, "gelu")
    return x
