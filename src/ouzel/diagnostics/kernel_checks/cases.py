"""The kernel checks: small programs that together hold every op and every weight type."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import NamedTuple, get_args

import numpy as np

from ouzel.diagnostics.kernel_checks import forwards
from ouzel.diagnostics.kernel_checks.samples import Samples
from ouzel.formats import WEIGHT_TYPES, Group
from ouzel.formats.planes import E8M0, FP4, FP8
from ouzel.formats.weight_types import AFFINE_TYPES
from ouzel.graph import Activation, Program, Tensor, add_prefetches, ops, record

# Tolerances, as shares of the largest result: for float32 sums, and for 8-bit activations.
_ROUNDING, _QUANTIZING = 2e-5, 5e-2
_AFFINE_GROUPS = {"F16": 32, "BF16": 64, "F32": 128}  # a size to try with each type of scale
_MINIFLOATS = (
    (FP8, WEIGHT_TYPES["F32"], Group(128, 128, skipped_rows=111)),
    (FP8, E8M0, Group(32, 32)),
    (FP4, E8M0, Group(1, 32)),
)


class Case(NamedTuple):
    name: str
    program: Program
    tolerance: float
    float32_kv: bool


def cases(samples: Samples, only_types: Collection[str] = ()) -> Iterator[Case]:
    def case(
        name: str,
        forward: Callable[..., Tensor],
        *arguments: object,
        tolerance: float = _ROUNDING,
        float32_kv: bool = False,
    ) -> Case:
        def to_logits(tokens: Tensor) -> Tensor:
            x = ops.output_rows(forward(samples, tokens, *arguments))
            return ops.matmul(x, samples.floats(np.eye(x.width, dtype=np.float32)))

        return Case(name, add_prefetches(record(to_logits)), tolerance, float32_kv)

    for name, weights in _weight_forms(samples):
        if only_types and name not in only_types:
            continue
        yield case(f"embedding {name}", forwards.embedding, weights)
        yield case(f"matmul {name}", forwards.product, weights)
        yield case(f"experts {name}", forwards.experts, weights, tolerance=_QUANTIZING)
    for activation in get_args(Activation):
        yield case(f"gate {activation}", forwards.gate, activation)
    yield case("norm", forwards.norm)
    yield case("rope by halves", forwards.rope, False)
    yield case("rope by neighbours", forwards.rope, True)
    yield case("attention", forwards.attention, None)
    yield case("attention in a window", forwards.attention, 33)
    yield case("attention in float32", forwards.attention, None, float32_kv=True)
    yield case("latent attention", forwards.latent_attention, 1)
    yield case("compressed attention", forwards.latent_attention, 3, float32_kv=True)
    yield case("compressor", forwards.compressor)
    yield case("hyper-connections", forwards.hyper_connections)
    yield case("causal conv1d", forwards.causal_conv1d)
    yield case("token shift", forwards.token_shift)
    yield case("gated delta rule", forwards.gated_delta_rule)
    yield case("Kimi delta attention", forwards.kimi_delta_attention)
    yield case("selective scan", forwards.selective_scan)
    for name in ("F32", "F16", "BF16", "Q8_0"):
        weights = partial(samples.weights, WEIGHT_TYPES[name])
        yield case(f"products by head {name}", forwards.products_by_head, weights)
    yield case("experts with biases", forwards.experts_with_biases)
    yield case("routed layers", forwards.routed_layers)


def _weight_forms(samples: Samples) -> Iterator[tuple[str, forwards.Weights]]:
    for name, type in WEIGHT_TYPES.items():
        yield name, partial(samples.weights, type)
    for type in AFFINE_TYPES.values():
        for name, group in _AFFINE_GROUPS.items():
            weights = partial(samples.affine, type, group=group, scale_type=WEIGHT_TYPES[name])
            yield f"{type.name}/{name}", weights
    for type, scale_type, block in _MINIFLOATS:
        weights = partial(samples.minifloats, type, group=block, scale_type=scale_type)
        yield f"{type.name}/{scale_type.name}", weights
