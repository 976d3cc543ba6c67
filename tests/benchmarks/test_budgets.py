"""The claims must be able to fail, so most tests here bring one that is false."""

import sys
from dataclasses import replace

import pytest

from benchmarks import targets
from benchmarks.budgets import claims
from benchmarks.budgets.metering import Bench, Run, RunError
from tests import tiny

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the meter needs /proc")


@pytest.fixture
def bench(tmp_path):
    return Bench(tiny.write_gguf(tmp_path / "tiny.gguf", ["Q8_0"]))


@pytest.fixture
def verdicts(monkeypatch):
    monkeypatch.setattr(targets, "_results", results := [])
    return results


def pretend(bench, *runs):
    """Has the bench give these runs in turn, without running anything."""
    remaining = iter(runs)
    bench.generate = bench.logits = lambda *_, **__: next(remaining)


def answer(bytes_by_token, hit_rate=0.5, tokens=()):
    totals = [sum(bytes_by_token[:count]) for count in range(len(bytes_by_token) + 1)]
    result = {"disk_bytes": totals, "seconds": range(len(totals)), "tokens": tokens}
    result["unused_bytes"] = [0] * len(totals)
    return Run(result | {"stats": {"hit_rate": hit_rate}}, {"read_bytes": totals[-1]})


def test_a_run_is_metered_against_a_decimal_budget(bench, verdicts):
    run = bench.generate("0.3GB", prompt_tokens=5, tokens=3)
    assert len(run.result["tokens"]) == 3
    assert run.result["stats"]["prompt_tokens"] == 5
    assert 10e6 < run.report["footprint_bytes"] < 0.3e9
    assert verdicts == [True]


def test_a_refused_budget_is_reported_in_ouzels_words(bench):
    with pytest.raises(RunError, match="smallest budget that works"):
        bench.generate("1MiB", prompt_tokens=5, tokens=3)


@pytest.mark.parametrize(("heavy", "is_met"), [(128, True), (129, False), (256, False)])
def test_sampled_decode_counts_tokens_129_to_256(bench, verdicts, heavy, is_met):
    pretend(bench, answer([10**6 + (token == heavy) for token in range(1, 257)]))
    claims.sampled_decode_reads(bench, "1GiB", megabytes=1)
    assert verdicts == [is_met]


def test_a_disk_that_reports_no_reads_meets_no_target(bench, verdicts):
    pretend(bench, answer([0] * 256), answer([0]))
    claims.sampled_decode_reads(bench, "1GiB", megabytes=1)
    claims.prompt_reads(bench, "1GiB", prompt_tokens=5, files=1.05)
    assert verdicts == [False, False]


@pytest.mark.parametrize(("trunk_bytes", "is_met"), [(0, True), (2 << 20, False)])
def test_one_streamed_tile_is_not_a_resident_trunk(bench, verdicts, trunk_bytes, is_met):
    bench.anatomy = replace(bench.anatomy, layers=10, experts_per_token=8, expert_bytes=1e6)
    pretend(bench, answer([1e9] + [20e6 + trunk_bytes] * 64, hit_rate=0.75))
    claims.trunk_stays_resident(bench, "1GiB", prompt_tokens=5)
    assert verdicts == [is_met]


def test_a_run_that_reads_is_not_resident_and_one_other_token_is_a_miss(bench, verdicts):
    pretend(bench, answer([1e9, 1e9], tokens=[1, 2]), answer([1e9, 0], tokens=[1, 3]))
    claims.same_tokens_as_resident(bench, "1GiB", "2GiB", tokens=2)
    assert verdicts == [False, False]


def test_one_skipped_expert_or_other_logits_are_a_miss(bench, verdicts):
    def logits(experts_read, digest):
        cost = {"token_bytes": experts_read * bench.anatomy.expert_bytes, "token_seconds": 1}
        return Run({"digest": digest, "are_sound": True, **cost}, {})

    every = 10 * bench.anatomy.layers
    pretend(bench, logits(every, "a"), logits(every - 1, "b"))
    claims.same_logits(bench, ("1GiB", "2GiB"), experts=10)
    assert verdicts == [True, False, False]
