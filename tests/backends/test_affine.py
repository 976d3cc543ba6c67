"""Weights whose scales and offsets lie apart from their codes, on every instruction set."""

import pytest

from ouzel.formats import read_floats
from ouzel.formats.weight_types import AFFINE_TYPES
from ouzel.graph import Routing, Stack, ops
from tests.driving import Driver, assert_close

pytestmark = pytest.mark.usefixtures("any_kernels")

FORMS = pytest.mark.parametrize(
    ("group", "scale_type", "groups"), [(32, "F16", 1), (64, "BF16", 11), (128, "F32", 8)]
)


@FORMS
@pytest.mark.parametrize("bits", AFFINE_TYPES)
@pytest.mark.parametrize(("rows", "outputs"), [(1, 1), (65, 33), (3, 100)])
def test_products_match_the_decoded_weights(bench, bits, group, scale_type, groups, rows, outputs):
    matrix = bench.affine(bits, (outputs, groups * group), group, scale_type)
    bench.check_product(matrix, read_floats(matrix), rows)


@FORMS
@pytest.mark.parametrize("bits", AFFINE_TYPES)
def test_embeddings_match_the_decoded_weights(bench, bits, group, scale_type, groups):
    table = bench.affine(bits, (35, groups * group), group, scale_type)
    program = bench.program(lambda tokens: ops.embed(tokens, table))
    assert_close(Driver(program).logits(list(range(35))), read_floats(table), 1e-6)


def test_experts_may_mix_widths(bench):
    table, scores = bench.normal(40, 128), bench.normal(40, 5)
    gate, up = (Stack(bench.affine(bits, (5, 64, 128)), range(64)) for bits in (4, 8))
    down = Stack(bench.affine(4, (5, 128, 64)), range(128))

    def function(tokens):
        routes = ops.route(ops.embed(tokens, scores), Routing(2))
        return ops.experts(ops.embed(tokens, table), routes, gate, up, down, "silu")

    bench.check(function, 40, 0.01, slots=2)  # activations are rounded to 8 bits
