"""Weights whose scales and offsets lie apart from their codes, on every instruction set."""

from dataclasses import replace

import numpy as np
import pytest

from ouzel.formats import read_floats
from ouzel.formats.weight_types import AFFINE_TYPES
from ouzel.graph import Stack, ops
from tests.driving import Driver, assert_close

pytestmark = pytest.mark.usefixtures("instruction_set")

FORMS = pytest.mark.parametrize(
    ("group", "scale_type", "groups"), [(32, "F16", 1), (64, "BF16", 11), (128, "F32", 8)]
)


def affine(bench, bits, shape, group=64, scale_type="BF16"):
    codes = bench.rng.integers(256, size=(*shape[:-1], shape[-1] * bits // 8), dtype=np.uint8)
    scales = bench.rng.uniform(-1, 1, (*shape[:-1], shape[-1] // group)) * shape[-1] ** -0.5
    planes = []
    for values in (scales * 2.0 ** (2 - bits), scales * -1.9):
        if scale_type == "BF16":
            data = (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
        else:
            data = values.astype(np.float16 if scale_type == "F16" else np.float32)
        planes.append(bench.store(data, scale_type))
    return replace(bench.store(codes), type=AFFINE_TYPES[bits], shape=shape, planes=tuple(planes))


@FORMS
@pytest.mark.parametrize("bits", AFFINE_TYPES)
@pytest.mark.parametrize(("rows", "outputs"), [(1, 1), (65, 33), (3, 100)])
def test_products_match_the_decoded_weights(bench, bits, group, scale_type, groups, rows, outputs):
    matrix = affine(bench, bits, (outputs, groups * group), group, scale_type)
    bench.check_product(matrix, read_floats(matrix), rows)


@FORMS
@pytest.mark.parametrize("bits", AFFINE_TYPES)
def test_embeddings_match_the_decoded_weights(bench, bits, group, scale_type, groups):
    table = affine(bench, bits, (35, groups * group), group, scale_type)
    program = bench.program(lambda tokens: ops.embed(tokens, table))
    assert_close(Driver(program).logits(list(range(35))), read_floats(table), 1e-6)


def test_experts_may_mix_widths(bench):
    table, scores = bench.normal(40, 128), bench.normal(40, 5)
    gate, up = (Stack(affine(bench, bits, (5, 64, 128)), range(64)) for bits in (4, 8))
    down = Stack(affine(bench, 4, (5, 128, 64)), range(128))

    def function(tokens):
        routes = ops.route(ops.embed(tokens, scores), 2)
        return ops.experts(ops.embed(tokens, table), routes, gate, up, down, "silu")

    bench.check(function, 40, 0.01, slots=2)  # activations are rounded to 8 bits
