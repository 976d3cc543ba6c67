"""Each native op against NumPy, on every instruction set and at awkward sizes."""

import gguf
import numpy as np
import pytest

from ouzel.formats import WEIGHT_TYPES, LocalFile, StoredTensor
from ouzel.graph import Stack, ops, record
from ouzel.memory import inventory
from tests.driving import Driver, assert_close, assert_same_bits
from tests.tiny import random_weights

pytestmark = pytest.mark.usefixtures("instruction_set")

ROUNDING = 3e-6  # of float32 sums in another order, as a share of the results' range


class Bench:
    """Stores tensors at an odd offset, and runs a forward pass on both back ends."""

    def __init__(self, folder):
        self.rng = np.random.default_rng(0)
        self._folder = folder

    def store(self, data, type_name="F32", shape=None):
        path = self._folder / str(len(list(self._folder.iterdir())))
        path.write_bytes(b"odd" + data.tobytes())
        kind = WEIGHT_TYPES[type_name]
        return StoredTensor(path.name, kind, shape or data.shape, LocalFile(path), 3)

    def normal(self, *shape):
        return self.store(self.rng.standard_normal(shape, np.float32))

    def weights(self, type_name, *shape):
        """Stored weights, and their values as the gguf package decodes them."""
        data = random_weights(type_name, shape, self.rng)
        values = gguf.quants.dequantize(data, gguf.GGMLQuantizationType[type_name])
        return self.store(data, type_name, shape), values

    def program(self, function):
        def forward(tokens):
            x = ops.output_rows(function(tokens))
            return ops.matmul(x, self.store(np.eye(x.width, dtype=np.float32)))

        return record(forward)

    def check(self, function, rows, share=ROUNDING, **options):
        program, tokens = self.program(function), list(range(rows))
        actual = Driver(program, **options).logits(tokens)
        assert_close(actual, Driver(program, threads=None, **options).logits(tokens), share)
        assert_same_bits(Driver(program, **options).logits(tokens, chunk=1), actual)


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setattr(inventory, "_TILE_BYTES", 4096)  # so that small matrices have many tiles
    return Bench(tmp_path)


def widths(type_name):
    block = WEIGHT_TYPES[type_name].block_values
    return [1, 7, 33, 264] if block == 1 else [block, 3 * block]


@pytest.mark.parametrize("type_name", WEIGHT_TYPES)
def test_embeddings_decode_as_the_gguf_package_decodes_them(bench, type_name):
    for width in widths(type_name):
        table, values = bench.weights(type_name, 35, width)
        program = bench.program(lambda tokens, table=table: ops.embed(tokens, table))
        assert_close(Driver(program).logits(list(range(35))), values, 1e-7)


@pytest.mark.parametrize("type_name", WEIGHT_TYPES)
@pytest.mark.parametrize(("rows", "outputs"), [(1, 1), (2, 31), (65, 33), (131, 100)])
def test_products_match_the_decoded_weights(bench, type_name, rows, outputs):
    for width in widths(type_name):
        # Each block is a scale times integers that reach 127, so 8 bits hold it exactly.
        x = bench.rng.integers(-127, 128, (rows, width)).astype(np.float32)
        x[:, ::32] = 127
        x *= np.repeat(bench.rng.uniform(0.1, 1, (rows, width)), 32, 1)[:, :width].astype(
            np.float32
        )
        table, (matrix, values) = bench.store(x), bench.weights(type_name, outputs, width)
        program = bench.program(lambda t, a=table, b=matrix: ops.matmul(ops.embed(t, a), b))

        together = Driver(program).logits(list(range(rows)))
        exact = x.astype(np.float64) @ values.T
        assert np.abs(together - exact).max() <= 1e-6 * (np.abs(x) @ np.abs(values.T)).max()
        assert_same_bits(Driver(program, tiles=0).logits(list(range(rows)), chunk=1), together)


@pytest.mark.parametrize("type_name", [name for name in WEIGHT_TYPES if name.startswith("Q")])
@pytest.mark.parametrize("byte", [0xFF, 0x80, 0x7F])
def test_the_largest_codes_do_not_overflow(bench, type_name, byte):
    kind = WEIGHT_TYPES[type_name]
    blocks = np.full((1, 256 // kind.block_values, kind.block_bytes), byte, np.uint8)
    scales = {"Q6_K": [-1], "Q8_0": [0], "Q4_0": [0], "Q5_0": [0]}.get(type_name, [0, 1])
    blocks.view(np.float16)[..., scales] = 1
    values = gguf.quants.dequantize(blocks.reshape(1, -1), gguf.GGMLQuantizationType[type_name])
    x = np.array([[1] * 256, [-1] * 256], np.float32)
    table, matrix = bench.store(x), bench.store(blocks, type_name, (1, 256))
    program = bench.program(lambda tokens: ops.matmul(ops.embed(tokens, table), matrix))
    np.testing.assert_allclose(Driver(program).logits([0, 1]), x @ values.T, rtol=1e-5, atol=0.01)


@pytest.mark.parametrize("width", [1, 31, 33, 64])
def test_norms_sums_and_scales(bench, width):
    table, weight = bench.normal(19, width), bench.normal(width)

    def function(tokens):
        x = ops.embed(tokens, table)
        return ops.rms_norm(x, weight, 0.01) * 1.5 + x

    bench.check(function, 19)


@pytest.mark.parametrize("pairs_neighbours", [False, True])
@pytest.mark.parametrize("head_size", [2, 34])
def test_rope(bench, pairs_neighbours, head_size):
    table = bench.normal(70, 3 * head_size)
    frequencies = bench.rng.random(head_size // 2, np.float32)

    def function(tokens):
        rotation = ops.rotation(tokens, frequencies)
        return ops.rope(ops.embed(tokens, table), rotation, pairs_neighbours=pairs_neighbours)

    bench.check(function, 70)


@pytest.mark.parametrize("float32_state", [False, True])
@pytest.mark.parametrize(
    ("rows", "key_heads", "group", "head_size"),
    [(1, 1, 1, 2), (33, 2, 3, 34), (100, 3, 2, 64), (64, 1, 29, 8), (31, 1, 1, 1024)],
)
def test_attention(bench, rows, key_heads, group, head_size, float32_state):
    tables = [bench.normal(rows, key_heads * head_size * n) for n in (group, 1, 1)]

    def function(tokens):
        parts = [ops.embed(tokens, table) for table in tables]
        return ops.attend(*parts, head_size, 3 * head_size**-0.5)

    bench.check(function, rows, float32_state=float32_state)


def test_float16_state_rounds_as_numpy_does_and_never_overflows(bench):
    values = np.float32([1e-9, 3e-8, 6.1e-5, -1.00049, 1.00146, 2049, 65504, 65519, 1e6, -1e9])
    zeros, table = bench.store(np.zeros((1, 10), np.float32)), bench.store(values[None])

    def function(tokens):
        return ops.attend(*(ops.embed(tokens, t) for t in (zeros, zeros, table)), 10, 1)

    expected = values.clip(-65504, 65504).astype(np.float16).astype(np.float32)
    assert_same_bits(Driver(bench.program(function)).logits([0])[0], expected)


@pytest.mark.parametrize(("rows", "count", "top_k"), [(1, 1, 1), (5, 9, 9), (300, 5, 2)])
@pytest.mark.parametrize(
    ("types", "width", "hidden", "share"),
    [
        (("F32", "BF16", "F16"), 31, 33, ROUNDING),
        (("Q4_0", "F16", "Q8_0"), 64, 96, 0.01),  # activations are rounded to 8 bits
        (("BF16", "Q5_K", "Q6_K"), 256, 256, 0.01),
    ],
)
def test_routed_experts(bench, rows, count, top_k, types, width, hidden, share):
    table = bench.normal(rows, width)
    scores = bench.store(bench.rng.integers(4, size=(rows, count)).astype(np.float32))  # with ties
    shapes = [(hidden, width), (hidden, width), (width, hidden)]
    stacks = [
        Stack(bench.weights(name, count, *shape)[0], range(shape[0]))
        for name, shape in zip(types, shapes, strict=True)
    ]

    def function(tokens):
        routes = ops.route(ops.embed(tokens, scores), top_k)
        return ops.experts(ops.embed(tokens, table), routes, count, *stacks)

    bench.check(function, rows, share, slots=2)
