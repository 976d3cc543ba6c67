"""Each native op against NumPy, on every instruction set and at awkward sizes."""

import numpy as np
import pytest

from ouzel.formats import WEIGHT_TYPES
from ouzel.graph import Routing, Stack, ops
from ouzel.memory import inventory
from tests.backends.bench import ROUNDING
from tests.driving import Driver, assert_close, assert_same_bits
from tests.tiny import gguf_values, write_scales

pytestmark = pytest.mark.usefixtures("any_kernels")

QUANTIZED = [name for name, kind in WEIGHT_TYPES.items() if kind.block_values > 1]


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
        bench.check_product(*bench.weights(type_name, outputs, width), rows)


@pytest.mark.parametrize("rows", [1, 70])
def test_a_float32_matrix_may_have_many_outputs(bench, rows):
    """A GPU has another kernel for those with few."""
    bench.check_product(*bench.weights("F32", 515, 300), rows)


@pytest.mark.parametrize("type_name", ["Q4_0", "Q6_K", "BF16"])
def test_a_row_may_be_longer_than_a_kernel_takes_in_one_round(bench, type_name):
    bench.check_product(*bench.weights(type_name, 17, 19 * 256), 9)


@pytest.mark.parametrize("type_name", QUANTIZED)
@pytest.mark.parametrize("byte", [0xFF, 0x80, 0x7F])
def test_the_largest_codes_do_not_overflow(bench, type_name, byte):
    kind = WEIGHT_TYPES[type_name]
    blocks = np.full((1, 256 // kind.block_values, kind.block_bytes), byte, np.uint8)
    write_scales(type_name, blocks, 1)
    values = gguf_values(type_name, blocks.reshape(1, -1))
    x = np.array([[1] * 256, [-1] * 256], np.float32)
    table, matrix = bench.store(x), bench.store(blocks, type_name, (1, 256))
    program = bench.program(lambda tokens: ops.matmul(ops.embed(tokens, table), matrix))
    np.testing.assert_allclose(Driver(program).logits([0, 1]), x @ values.T, rtol=1e-5, atol=0.01)


@pytest.mark.parametrize("width", [1, 31, 33, 64])
@pytest.mark.parametrize("heads", [1, 3])
def test_norms_sums_and_scales(bench, width, heads):
    table, weight = bench.normal(19, heads * width), bench.rng.standard_normal(width, np.float32)

    def function(tokens):
        x = ops.embed(tokens, table)
        return ops.rms_norm(x, weight, 0.01) * 1.5 + x

    bench.check(function, 19)


@pytest.mark.parametrize("activation", ["silu", "gelu", "sigmoid"])
@pytest.mark.parametrize(("width", "gate_width"), [(1, 1), (33, 33), (33, 1)])
@pytest.mark.parametrize("spread", [3, 1000])
def test_gates_and_soft_caps(bench, activation, width, gate_width, spread):
    x, gates = bench.normal(19, width), bench.normal(19, gate_width)

    def function(tokens):
        gated = ops.gate(ops.embed(tokens, x), ops.embed(tokens, gates) * spread, activation)
        return ops.soft_cap(gated, 2.5)

    bench.check(function, 19)


def test_heads_are_dealt_in_turn(bench):
    table = bench.normal(9, 6 * 5)

    def function(tokens):
        even, odd = ops.split(ops.embed(tokens, table), 5, 5)
        return even * 3 + odd

    bench.check(function, 9)


@pytest.mark.parametrize("pairs_neighbours", [False, True])
@pytest.mark.parametrize(("head_size", "pairs"), [(2, 1), (34, 17), (34, 5)])
def test_rope(bench, pairs_neighbours, head_size, pairs):
    table = bench.normal(70, 3 * head_size)
    frequencies = bench.rng.random(pairs, np.float32)

    def function(tokens):
        rotation = ops.rotation(tokens, frequencies)
        return ops.rope(
            ops.embed(tokens, table), rotation, head_size, pairs_neighbours=pairs_neighbours
        )

    bench.check(function, 70)


@pytest.mark.parametrize("float32_kv", [False, True])
@pytest.mark.parametrize(
    ("rows", "key_heads", "group", "head_size"),
    [
        (1, 1, 1, 2),
        (33, 2, 3, 34),
        (100, 3, 2, 64),
        (64, 1, 29, 8),
        (35, 1, 2, 512),
        (31, 1, 1, 1024),
    ],
)
def test_attention(bench, rows, key_heads, group, head_size, float32_kv):
    tables = [bench.normal(rows, key_heads * head_size * n) for n in (group, 1, 1)]

    def function(tokens):
        parts = [ops.embed(tokens, table) for table in tables]
        return ops.attend(*parts, head_size, 3 * head_size**-0.5)

    bench.check(function, rows, float32_kv=float32_kv)


@pytest.mark.parametrize("window", [1, 5, 31, 32, 33, 65, 1000])
def test_attention_in_a_window(bench, window):
    tables = [bench.normal(170, 2 * 10 * n) for n in (2, 1, 1)]

    def function(tokens):
        parts = [ops.embed(tokens, table) for table in tables]
        return ops.attend(*parts, 10, 1, window) + ops.attend(*parts, 10, 1, window // 2 + 1)

    bench.check(function, 170)


@pytest.mark.slow
@pytest.mark.parametrize("window", [None, 1090])
def test_attention_over_more_pages_than_a_gpu_has_partitions(bench, window):
    tables = [bench.normal(1150, 128 * n) for n in (2, 1, 1)]
    program = bench.program(
        lambda tokens: ops.attend(*(ops.embed(tokens, t) for t in tables), 128, 0.2, window)
    )
    tokens = list(range(1150))
    actual = Driver(program).logits(tokens)
    assert_close(actual, Driver(program, threads=None).logits(tokens), ROUNDING)
    assert_same_bits(Driver(program).logits(tokens, chunk=1145), actual)


@pytest.mark.parametrize(("width", "taps"), [(1, 1), (33, 4), (515, 2), (7, 16)])
def test_convolution(bench, width, taps):
    table, weights = bench.normal(70, width), bench.rng.standard_normal((width, taps), np.float32)
    bench.check(lambda tokens: ops.causal_conv1d(ops.embed(tokens, table), weights), 70)


@pytest.mark.parametrize(
    ("key_heads", "key_size", "value_size"),
    [([0], 1, 1), ([0, 1, 0, 1], 7, 33), ([0, 0, 0, 1, 1, 1], 128, 15)],
)
def test_the_delta_rule(bench, key_heads, key_size, value_size):
    heads, key_width = len(key_heads), len(set(key_heads)) * key_size
    widths = (key_width, key_width, heads * value_size, heads, heads)
    tables = [bench.normal(70, width) for width in widths]
    log_decays, dt_biases = -bench.rng.random((2, heads), np.float32)

    def function(tokens):
        queries, keys, values, dt, beta = (ops.embed(tokens, table) for table in tables)
        keys = ops.rms_norm(keys, np.full(key_size, key_size**-0.5, np.float32), 1e-6)
        return ops.linear_attention(
            queries, keys, values, dt_scores=dt * 50, beta_scores=beta,
            key_heads=key_heads, log_decays=log_decays, dt_biases=dt_biases,
        )  # fmt: skip

    bench.check(function, 70)


def test_a_float16_kv_cache_rounds_as_numpy_does_and_never_overflows(bench):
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
    scales = bench.rng.random(count, np.float32)
    shapes = [(hidden, width), (hidden, width), (width, hidden)]
    stacks = [
        Stack(bench.weights(name, count, *shape)[0], range(shape[0]))
        for name, shape in zip(types, shapes, strict=True)
    ]

    def function(tokens):
        routes = ops.route(ops.embed(tokens, scores), Routing(top_k), scales)
        return ops.experts(
            ops.embed(tokens, table), routes, *stacks, "silu" if count == 5 else "gelu"
        )

    bench.check(function, rows, share, slots=2)


@pytest.mark.parametrize("window", [None, 3])
def test_attention_with_sinks(bench, window):
    tables = [bench.normal(40, 2 * 10 * n) for n in (2, 1, 1)]
    sinks = np.float32([-100, 0, 2, 100])

    def function(tokens):
        return ops.attend(*(ops.embed(tokens, table) for table in tables), 10, 1, window, sinks)

    bench.check(function, 40)


@pytest.mark.parametrize("tiles", [None, 0])
@pytest.mark.parametrize(("heads", "inputs", "outputs"), [(1, 1, 1), (3, 9, 70), (2, 1024, 300)])
def test_each_head_meets_its_own_matrix_either_way_round(
    bench, monkeypatch, heads, inputs, outputs, tiles
):
    monkeypatch.setattr(inventory, "_TILE_BYTES", 1 << 20)  # a transposed matrix is one tile
    table = bench.normal(70, heads * inputs)
    matrices = [bench.weights("BF16", outputs, inputs)[0] for _ in range(heads)]

    def function(tokens):
        wide = ops.head_matmul(ops.embed(tokens, table), matrices)
        return ops.head_matmul(wide, matrices, is_transposed=True)

    bench.check(function, 70, tiles=tiles)


@pytest.mark.parametrize(("heads", "key_size", "value_size"), [(1, 1, 1), (3, 256, 17)])
def test_a_selective_scan_and_kimi_delta_attention(bench, heads, key_size, value_size):
    tables = [bench.normal(70, heads * n) for n in (key_size, key_size, key_size, value_size, 1)]
    log_decays, dt_biases = -bench.rng.random((2, heads), np.float32)

    def function(tokens):
        queries, keys, decays, values, scores = (ops.embed(tokens, table) for table in tables)
        parts = (queries, ops.rms_norm(keys, key_size, 1e-6) * key_size**-0.5, values)
        timing = {"dt_scores": scores, "log_decays": log_decays, "dt_biases": dt_biases}
        scanned = ops.linear_attention(*parts, key_heads=range(heads), **timing)
        decays = ops.sigmoid(decays * 5) * -5
        return scanned + ops.kimi_delta_attention(*parts, log_decays=decays, beta_scores=scores)

    bench.check(function, 70)


@pytest.mark.parametrize(
    ("type_name", "outputs", "columns"),
    [("BF16", 7, 10312), pytest.param("F16", 19, 2560, marks=pytest.mark.slow)],
)
def test_a_product_of_few_long_rows_of_floats(bench, type_name, outputs, columns):
    matrix, x = bench.weights(type_name, outputs, columns)[0], bench.normal(27, columns)
    program = bench.program(lambda tokens: ops.matmul(ops.embed(tokens, x), matrix))
    tokens = list(range(27))
    together = Driver(program).logits(tokens)
    assert_close(together, Driver(program, threads=None).logits(tokens), 3e-6)
    for chunk in (1, 3):
        assert_same_bits(Driver(program).logits(tokens[:3], chunk), together[:3])
