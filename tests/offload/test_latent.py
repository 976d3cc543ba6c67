"""Latent attention on the GPU."""

import pytest

from ouzel.graph import ops
from tests.families import case
from tests.offload.comparing import total_rows
from tests.offload.programs import Programs, seeds


def plain(make, rows, heads, size, value_size):
    queries, entries = make.normal(rows, heads * size), make.normal(rows, size)
    return make.latent_attention(queries, entries, value_size=value_size, scale=4 * size**-0.5)


@seeds(quick=4, total=24)
def test_windows_strides_selections_and_sinks(helper, tmp_path, seed):
    """With a stride and no window, the first rows see nothing at all."""
    make = Programs(tmp_path, seed)
    steps = [[make.pick(5, 33, 150), 4], [make.pick(1, 2, 9), make.pick(0, 3)]]
    heads, size = make.pick(1, 3, 16, 33), make.pick(1, 7, 32, 33, 70)
    window, stride = make.pick(None, 1, 5, 33), make.pick(1, 1, 3, 4)
    selected = make.pick(0, 1, 2, 17)
    options = {
        "value_size": make.random.randint(1, size),
        "scale": make.pick(1, 5) * size**-0.5,
        "sinks": make.pick(None, 3 * make.normal(heads)),
    }

    def forward(queries, recent, earlier, index_queries, index_weights, index_keys):
        sources = [ops.cache_latent(recent, window=window)] if window else []
        sources.append(ops.cache_latent(earlier, stride=stride))
        if selected:
            keys = ops.cache_latent(index_keys, stride=stride)
            options["selection"] = ops.indexer_top_k(index_queries, index_weights, keys, selected)
        return ops.attend_latent(queries, *sources, **options)

    widths = (heads * size, size, size, 2 * 3, 2, 3)
    program = make.record(forward, *(make.normal(total_rows(steps), n) for n in widths))
    lane_bytes, float32_kv = make.pick(400_000, 4 << 20), make.pick(False, True)
    helper.check(program, steps, lane_bytes, unhelped=seed % 4 > 0, float32_kv=float32_kv)


@pytest.mark.parametrize("earlier", [case(n, str(n), n < 2000) for n in (254, 1000, 2046, 2500)])
@pytest.mark.parametrize("lane_bytes", [80_000, 4 << 20])
def test_many_partitions(helper, tmp_path, lane_bytes, earlier):
    """The small lane holds the entries of one partition at a time."""
    steps = [[earlier], [4]]
    helper.check(plain(Programs(tmp_path), earlier + 4, 2, 9, 5), steps, lane_bytes, unhelped=1)


@pytest.mark.parametrize(
    "shape",
    [case((65, 33, 33), "65", True), case((128, 576, 512), "128"), case((2, 1024, 1024), "2")],
)
def test_many_heads_and_large_ones(helper, tmp_path, shape):
    helper.check(plain(Programs(tmp_path), 42, *shape), [[40], [2]], 8 << 20, unhelped=1)


@pytest.mark.slow
def test_more_rows_than_one_job_takes(helper, tmp_path):
    def forward(queries, entries):
        return ops.attend_latent(
            queries, ops.cache_latent(entries, window=3), value_size=2, scale=1
        )

    make = Programs(tmp_path)
    helper.check(make.record(forward, make.normal(520, 4), make.normal(520, 4)), [[520]])


@pytest.mark.parametrize("lane_bytes", [4000, 30_000])
def test_a_row_or_a_partition_that_no_lane_holds_stays_on_the_cpu(helper, tmp_path, lane_bytes):
    program, offload = plain(Programs(tmp_path), 303, 2, 9, 5), helper.start(lane_bytes)
    _, (counts,) = helper.compare(program, [[300], [3]], offload=offload, unhelped=1)
    assert counts.gpu_tasks == 0
