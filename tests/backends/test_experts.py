"""Each way to choose experts and to store them."""

from dataclasses import replace

import numpy as np
import pytest

from ouzel.graph import Gating, Routing, Stack, ops
from tests.backends.bench import ROUNDING

pytestmark = pytest.mark.usefixtures("any_kernels")

COUNT = 12
_RANDOM = np.random.default_rng(0)
_BIASES = _RANDOM.random(COUNT, np.float32)
ROUTINGS = {
    "unnormalized": Routing(3, normalizes=False),
    "biased-scores": Routing(3, score_biases=_BIASES),
    "sigmoid": Routing(3, "sigmoid", normalizes=False, choice_biases=_BIASES),
    "groups": Routing(5, "sigmoid", choice_biases=_BIASES - 2, groups=4, kept_groups=2),
    "table": Routing(3, "sqrtsoftplus", table=_RANDOM.integers(COUNT, size=(70, 3), dtype="u2")),
}


def check(bench, routing, gate, up, down, gating, share=ROUNDING):
    x, scores = bench.normal(70, up.inputs), bench.normal(70, COUNT)

    def function(tokens):
        routes = ops.route(ops.embed(tokens, scores), routing, 2.5)
        return ops.experts(ops.embed(tokens, x), routes, gate, up, down, gating)

    bench.check(function, 70, share, slots=2)


def stack(bench, type_name, outputs, inputs, *, is_transposed=False):
    shape = (inputs, outputs) if is_transposed else (outputs, inputs)
    stored = bench.weights(type_name, COUNT, *shape)[0]
    return Stack(stored, range(shape[0]), is_transposed=is_transposed)


@pytest.mark.parametrize("name", ROUTINGS)
def test_routing_to_experts_without_a_gate(bench, name):
    check(bench, ROUTINGS[name], None, stack(bench, "F32", 9, 7), stack(bench, "F32", 7, 9), "relu")


@pytest.mark.parametrize(
    ("type_name", "is_transposed", "hidden", "share"),
    [("BF16", True, 2100, ROUNDING), ("F16", True, 33, ROUNDING), ("Q8_0", False, 96, 0.01)],
)
def test_alternating_rows_with_biases(bench, type_name, is_transposed, hidden, share):
    def biased(outputs, inputs):
        matrices = stack(bench, type_name, outputs, inputs, is_transposed=is_transposed)
        return replace(matrices, biases=bench.weights("BF16", COUNT, outputs)[0])

    gating = Gating("silu", gate_limit=0.7, limit=0.9, offset=1, sharpness=1.702)
    check(bench, Routing(2), None, biased(2 * hidden, 32), biased(32, hidden), gating, share)
