"""Attention over the paged KV cache, on the GPU."""

import pytest

from tests.families import case
from tests.offload.comparing import total_rows
from tests.offload.programs import Programs, seeds


def random_attention(make, rows, heads, group, size, window):
    """With the larger scale, the softmax often moves its reference, and some weights are zero."""
    queries, keys, values = (make.normal(rows, n * heads * size) for n in (group, 1, 1))
    sinks = make.pick(None, 3 * make.normal(heads * group))
    return make.attention(queries, keys, values, size, make.pick(1, 7) * size**-0.5, window, sinks)


@seeds(quick=4, total=30)
def test_spans_windows_sinks_and_groups(helper, tmp_path, seed):
    make = Programs(tmp_path, seed)
    # A step of one short span is never offloaded, so each has two.
    steps = [[make.pick(1, 31, 33, 130), make.pick(1, 2, 40), make.pick(0, 0, 5)] for _ in range(3)]
    heads, group, size = make.pick(1, 2), make.pick(1, 2, 3, 5), make.pick(1, 7, 32, 33, 70)
    window = make.pick(None, None, 1, 5, 32, 33, 100, 1 << 40)
    program = random_attention(make, total_rows(steps), heads, group, size, window)
    helper.check(program, steps, make.pick(100_000, 1 << 20), float32_kv=make.pick(False, True))


@pytest.mark.parametrize("float32_kv", [False, True])
@pytest.mark.parametrize("size", [case(n, str(n), n == 1024) for n in (96, 255, 576, 1023, 1024)])
def test_large_heads(helper, tmp_path, size, float32_kv):
    program = random_attention(Programs(tmp_path, size), 45, 1, 1, size, None)
    helper.check(program, [[33, 2], [9, 1]], float32_kv=float32_kv)


def test_more_queries_in_a_row_than_in_a_task(helper, tmp_path):
    helper.check(random_attention(Programs(tmp_path), 12, 1, 67, 8, 3), [[5], [7]])


@pytest.mark.parametrize("window", [None, 45, 300])
@pytest.mark.parametrize("lane_bytes", [17_000, 90_000])
def test_a_lane_that_holds_few_pages_takes_several_launches(helper, tmp_path, lane_bytes, window):
    """The smaller one holds one page, and fewer queries than a task could have."""
    steps = [[400, 3], [70, 5]]
    program = random_attention(Programs(tmp_path), total_rows(steps), 1, 1, 20, window)
    helper.check(program, steps, lane_bytes, unhelped=1)


@pytest.mark.slow
@pytest.mark.parametrize("window", [None, 2100])
def test_a_context_longer_than_one_launch_takes(helper, tmp_path, window):
    steps = [[4500], [33]]
    program = random_attention(Programs(tmp_path), total_rows(steps), 1, 1, 16, window)
    helper.check(program, steps, unhelped=1)


def test_a_page_that_no_lane_holds_stays_on_the_cpu(helper, tmp_path):
    program = random_attention(Programs(tmp_path), 40, 1, 1, 256, None)
    _, (counts,) = helper.compare(program, [[40]], offload=helper.start(20_000))
    assert not any(counts)
