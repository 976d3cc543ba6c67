"""Cached latents, and the ops that compress, select and attend to them."""

import numpy as np
import pytest

from ouzel.graph import ops
from tests.driving import Driver, assert_close, assert_same_bits

pytestmark = pytest.mark.usefixtures("any_kernels")


def whole(bench, *shape):
    """Small integers, whose scores are exact and often tie."""
    return bench.store(bench.rng.integers(-3, 4, shape).astype(np.float32))


@pytest.mark.parametrize("float32_kv", [False, True])
@pytest.mark.parametrize(
    ("rows", "heads", "size", "value_size"), [(1, 1, 1, 1), (600, 2, 7, 7), (35, 33, 1024, 5)]
)
def test_latent_attention(bench, rows, heads, size, value_size, float32_kv):
    queries, entries = bench.normal(rows, heads * size), bench.normal(rows, size)

    def function(tokens):
        cache = ops.cache_latent(ops.embed(tokens, entries))
        options = {"value_size": value_size, "scale": 3 * size**-0.5}
        return ops.attend_latent(ops.embed(tokens, queries), cache, **options)

    bench.check(function, rows, float32_kv=float32_kv)


@pytest.mark.parametrize(("window", "stride"), [(1, 1), (5, 3), (33, 32), (65, 50)])
def test_a_window_beside_selected_groups(bench, window, stride):
    tables = [bench.normal(170, n) for n in (3 * 33, 33, 33)]
    tables += [whole(bench, 170, n) for n in (2 * 3, 2, 3)]
    sinks = bench.rng.standard_normal(3, np.float32)

    def function(tokens):
        queries, recent, earlier, *index, keys = (ops.embed(tokens, table) for table in tables)
        selection = ops.indexer_top_k(*index, ops.cache_latent(keys, stride=stride), 2)
        sources = ops.cache_latent(recent, window=window), ops.cache_latent(earlier, stride=stride)
        options = {"value_size": 33, "scale": 0.3, "selection": selection, "sinks": sinks}
        return ops.attend_latent(queries, *sources, **options)

    bench.check(function, 170)


@pytest.fixture(scope="module")
def references():
    """Slow answers of the reference back end. Every bench draws the same tensors."""
    return {}


@pytest.mark.slow
def test_a_selection_from_more_entries_than_are_scored_at_once(bench, references):
    rows = 2 * 8192 + 100
    tables = [bench.normal(rows, 4), bench.normal(rows, 4)]
    tables += [whole(bench, rows, n) for n in (3 * 5, 3, 5)]

    def function(tokens):
        queries, entries, *index, keys = (ops.embed(tokens, table) for table in tables)
        selection = ops.indexer_top_k(*index, ops.cache_latent(keys), 300)
        options = {"value_size": 4, "scale": 1, "selection": selection}
        return ops.attend_latent(queries, ops.cache_latent(entries), **options)

    program, tokens = bench.program(function), list(range(rows))
    actual = Driver(program).logits(tokens, 4096)
    if "selection" not in references:
        references["selection"] = Driver(program, threads=None).logits(tokens, 512)
    assert_close(actual, references["selection"], 3e-6)
    # The last step has few rows, which a GPU scores in another way.
    assert_same_bits(Driver(program, threads=1).logits(tokens, 1030), actual)


@pytest.mark.parametrize(
    ("width", "stride", "overlaps"), [(1, 1, True), (260, 4, True), (9, 33, False)]
)
def test_compressing(bench, width, stride, overlaps):
    columns = width * (1 + overlaps)
    values, scores = bench.normal(80, columns), bench.normal(80, columns)
    biases = bench.rng.standard_normal((stride, columns), np.float32)

    def function(tokens):
        return ops.compress_kv(
            ops.embed(tokens, values), ops.embed(tokens, scores) * 3, biases, width
        )

    bench.check(function, 80)
