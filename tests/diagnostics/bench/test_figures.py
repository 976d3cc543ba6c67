import random
from dataclasses import replace

import pytest

from ouzel.backends import Counters
from ouzel.diagnostics.bench.budgets import choose_budgets
from ouzel.diagnostics.bench.results import DecodeTotals, Interval, Machine
from ouzel.diagnostics.bench.throttling import judge

MACHINE = Machine(disk_bytes_per_second=100, ram_bytes_per_second=1000, ram_probe_bytes=1)
GIB = 1 << 30


def cost(**values):
    return Counters(**dict.fromkeys(Counters._fields, 0) | values)


def test_the_limit_is_taken_token_by_token_and_leaves_out_unused_reads():
    totals = DecodeTotals(MACHINE)
    totals.add(4, cost(disk_bytes=500, unused_disk_bytes=200, weight_bytes=1000, disk_seconds=3))
    totals.add(4, cost(weight_bytes=1000, trunk_seconds=1, expert_lookups=4, expert_hits=3))
    decode = totals.result()
    assert (decode.share_of_limit, decode.limit_tokens_per_second) == ((3 + 1) / 8, 2 / (3 + 1))
    assert (decode.disk_bytes_per_token, decode.hit_rate) == (250, 0.75)
    assert decode.seconds_per_token["sampling"] == (8 - 3 - 1) / 2


@pytest.mark.parametrize(
    ("spent", "seconds"),
    [
        ({}, 0.1),
        ({"to_gpu_bytes": 1000, "from_gpu_bytes": 500}, 2),
        ({"to_gpu_bytes": 500, "from_gpu_bytes": 1500}, 3),
        ({"to_gpu_bytes": 1000, "disk_bytes": 400}, 4),
    ],
)
def test_on_a_gpu_the_slowest_of_its_memory_pcie_and_the_disk_sets_the_limit(spent, seconds):
    totals = DecodeTotals(replace(MACHINE, link_bytes_per_second=500, gpu_bytes_per_second=10_000))
    picks = {"expert_lookups": 4, "expert_hits": 3, "gpu_hits": 1}
    totals.add(5, cost(weight_bytes=1000, gpu_seconds=4, **picks, **spent))
    decode = totals.result()
    assert decode.limit_tokens_per_second == pytest.approx(1 / seconds)
    assert (decode.hit_rate, decode.gpu_hit_rate) == (0.75, 0.25)
    assert (decode.seconds_per_token["gpu"], decode.seconds_per_token["sampling"]) == (4, 1)


def verdict(busy=(1,) * 12, read=(100,) * 12, disk=(100,) * 12, step=30):
    """By interval: seconds of arithmetic, bytes read, and the disk's speed."""
    intervals = []
    for seconds, nbytes, speed in zip(busy, read, disk, strict=False):
        totals, wait = DecodeTotals(MACHINE), nbytes / speed
        totals.add(seconds + wait, cost(weight_bytes=500, disk_bytes=nbytes, disk_seconds=wait))
        intervals.append(Interval(end_seconds=step * len(intervals), decode=totals.result()))
    result = judge(intervals, MACHINE)
    return result.verdict, result.cause


def test_a_changing_hit_rate_neither_hides_throttling_nor_looks_like_it():
    warming, hot = range(240, 0, -20), [1] * 5 + [1.4] * 7
    assert verdict(read=warming) == verdict(read=warming[::-1]) == ("steady", None)
    assert verdict(busy=hot, read=warming) == ("throttles", "processor")
    assert verdict(disk=[100] * 6 + [50] * 6) == ("throttles", "disk")


def test_noise_is_not_throttling():
    assert verdict(busy=[3] + [1] * 9 + [3, 1]) == ("steady", None)
    assert verdict(busy=[1, 2] * 6) == verdict(busy=[1, 1, 2]) == ("unclear", None)
    assert verdict(busy=[1] * 6 + [2] * 6, step=1) == ("unclear", None)
    rng = random.Random(0)
    verdicts = [verdict(busy=[rng.uniform(0.7, 1.3) for _ in range(12)])[0] for _ in range(200)]
    assert verdicts.count("throttles") <= 2


@pytest.mark.parametrize(
    ("available", "budgets"), [(32, [2, 4, 8, 16]), (8, [1, 2, 4, 6]), (0.1, [0.25])]
)
def test_default_budgets_reach_resident_or_what_is_available(available, budgets):
    chosen = choose_budgets(GIB // 4, 14_400_000_000, int(available * GIB))
    assert [nbytes / GIB for nbytes in chosen] == budgets
