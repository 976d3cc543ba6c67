"""FP8 and FP4 weights, whose scales lie apart, on every instruction set."""

from dataclasses import replace

import numpy as np
import pytest

from ouzel.formats import Group, read_floats
from ouzel.formats.planes import E8M0, FP4, FP8
from ouzel.graph import Routing, Stack, ops
from tests.driving import Driver

pytestmark = pytest.mark.usefixtures("any_kernels")

# The type, its scales' type, its groups, and a width: most pass the eight scales read at once.
FORMS = {
    "FP8/F32": (FP8, "F32", Group(128, 128), 1157),
    "FP8/BF16": (FP8, "BF16", Group(128, 128), 44),
    "FP8/E8M0": (FP8, "E8M0", Group(32, 32), 296),
    "FP4/E8M0": (FP4, "E8M0", Group(1, 32), 352),
}
EACH_FORM = pytest.mark.parametrize("form", FORMS)


def weights(bench, form, *outer, columns=None):
    """Any codes, under scales that differ enough to show a neighbour's."""
    type, scale_type, group, width = FORMS[form]
    shape = (*outer, columns or width)
    nbytes = np.prod(shape) // type.block_values * type.block_bytes
    grid = (*outer[:-1], -(-outer[-1] // group.rows), -(-shape[-1] // group.columns))
    values = bench.rng.uniform(0.2, 2, grid) / (1000 if type == FP8 else 30)
    bits = values.astype(np.float32).view(np.uint32)
    if scale_type == "E8M0":
        scales = replace(bench.store((bits >> 23).astype(np.uint8)), type=E8M0)
    else:
        data = bits if scale_type == "F32" else (bits >> 16).astype(np.uint16)
        scales = bench.store(data, scale_type)
    codes = bench.store(bench.rng.integers(256, size=nbytes, dtype=np.uint8))
    return replace(codes, type=type, shape=shape, planes=(scales,), group=group)


@EACH_FORM
@pytest.mark.parametrize(("rows", "start", "stop"), [(65, 127, 129), (3, 37, 330)])
def test_products_of_any_rows_match_the_decoded_weights(bench, form, rows, start, stop):
    matrix = weights(bench, form, 330)
    bench.check_product(matrix.between(start, stop), read_floats(matrix)[start:stop], rows)


@EACH_FORM
def test_embeddings_are_the_decoded_weights_from_the_file_and_from_the_trunk(bench, form):
    whole = weights(bench, form, 330)
    table, tokens = whole.between(37, 330), [0, 26, 27, 90, 91, 127, 128, 218, 219, 292]

    def tied(tokens):
        x = ops.embed(tokens, table)
        return x + ops.matmul(ops.matmul(x, table), bench.normal(x.width, 293)) * 0

    for tiles in (0, None):
        actual = Driver(bench.program(tied), tiles=tiles).logits(tokens)
        error = 2**-21 if Driver.gpu else 0  # the last product keeps 22 bits of a number there
        np.testing.assert_allclose(actual, read_floats(whole)[37:][tokens], rtol=error)


@pytest.mark.parametrize(("form", "share"), [("FP8/F32", 3e-6), ("FP4/E8M0", 0.01)])
def test_fused_experts_may_part_inside_a_group(bench, form, share):
    table, scores = bench.normal(40, 160), bench.normal(40, 5)
    gate, up = Stack(weights(bench, form, 5, 192, columns=160), range(192)).halves()
    down = Stack(weights(bench, form, 5, 160, columns=96), range(160))

    def function(tokens):
        routes = ops.route(ops.embed(tokens, scores), Routing(2))
        return ops.experts(ops.embed(tokens, table), routes, gate, up, down, "silu")

    bench.check(function, 40, share, slots=2)  # FP4 meets activations in 8 bits
