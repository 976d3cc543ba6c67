"""NVFP4, packed integers and weights with a factor, on every instruction set."""

from functools import partial

import pytest

from ouzel.backends.samples import Samples
from ouzel.formats import read_floats
from ouzel.graph import Routing, Stack, ops
from tests.driving import Driver, assert_close

pytestmark = pytest.mark.usefixtures("any_kernels")

FORMS = [
    "AFFINE4/centred", "AFFINE4/zero points", "AFFINE8/centred", "AFFINE8/zero points",
    "FP8/whole", "FP4_16", "NVFP4/factor",
]  # fmt: skip


@pytest.fixture(params=FORMS)
def weights(request, tmp_path_factory):
    samples = Samples(tmp_path_factory.mktemp("samples") / "samples")

    def make(*shape):
        made = dict(samples.weight_forms())[request.param](*shape)
        samples.save()
        return made

    return make


@pytest.mark.parametrize(("rows", "first", "outputs"), [(1, 0, 1), (65, 3, 33), (2, 13, 100)])
def test_products_by_any_rows_match_the_decoded_weights(bench, weights, rows, first, outputs):
    matrix = weights(first + outputs, 19 * 128).between(first, first + outputs)
    bench.check_product(matrix, read_floats(matrix), rows)


def test_a_matrix_may_take_several_tiles(bench, weights, monkeypatch):
    monkeypatch.setattr("ouzel.memory.inventory._TILE_BYTES", 1)
    matrix = weights(300, 128).between(5, 300)
    bench.check_product(matrix, read_floats(matrix), 3)


def test_embeddings_match_the_decoded_weights(bench, weights):
    table = weights(35, 384)
    program = bench.program(partial(ops.embed, table=table))
    assert_close(Driver(program).logits(list(range(35))), read_floats(table), 1e-6)


def test_each_expert_has_its_own_scales(bench, weights):
    table, scores = bench.normal(40, 128), bench.normal(40, 5)
    gate, up = Stack(weights(5, 256, 128), range(256)).halves()
    down = Stack(weights(5, 128, 128), range(128))

    def function(tokens):
        routes = ops.route(ops.embed(tokens, scores), Routing(2))
        return ops.experts(ops.embed(tokens, table), routes, gate, up, down, "silu")

    bench.check(function, 40, 0.01, slots=2)  # activations are rounded to 8 bits
