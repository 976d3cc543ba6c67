import json
import math
import time
from collections import namedtuple
from dataclasses import astuple, replace
from itertools import pairwise

import psutil
import pytest

from ouzel.backends.cpu import DEVICE
from ouzel.diagnostics.plan import load
from ouzel.diagnostics.plan.microbenchmarks import (
    ArithmeticCosts,
    MissCosts,
    time_arithmetic,
    time_misses,
)
from ouzel.diagnostics.plan.report import PlanReport, format_plan
from ouzel.diagnostics.plan.scenario import Estimate, Scenario
from ouzel.diagnostics.plan.speed import estimate_on_cpu
from ouzel.formats import open_checkpoint
from ouzel.llm.config import EngineConfig
from ouzel.llm.weightless import WeightlessModel
from ouzel.memory import make_plan
from tests import tiny
from tests.families import FAMILIES, ONE_OF_EACH_KIND, case, folders

SETTINGS = EngineConfig(memory=None, threads=1)


@pytest.fixture(scope="module")
def report(command, mixed_gguf):
    figures = json.loads(command("plan", mixed_gguf, "--memory=300MiB", "--json").stdout)
    estimates = [Estimate(**estimate) for estimate in figures.pop("estimates")]
    return PlanReport(**figures, estimates=estimates)


def test_the_smallest_budget_works_and_the_peak_is_not_underestimated(report, command, mixed_gguf):
    smallest = report.estimates[0]
    assert smallest.budget_bytes == report.smallest_budget_bytes
    flags = ("--raw", "--json", "--ignore-eos", "--max-tokens=128")
    run = command("run", mixed_gguf, "a" * 128, *flags, f"--memory={smallest.budget_bytes}")
    peak = json.loads(run.stdout)["stats"]["peak_memory_bytes"]
    assert peak <= smallest.peak_memory_bytes < peak + (16 << 20)


def test_the_report_fits_a_terminal_and_marks_the_budget(report):
    lines = format_plan(report).splitlines()[1:]
    assert max(map(len, lines)) <= 80
    assert "Where 300 MiB would go:" in lines
    assert sum(line.lstrip().startswith("> 300 MiB") for line in lines) == 1
    assert f"--memory {report.smallest_budget_bytes >> 20}MiB" in lines[-1]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({}, "longer than the longest context in 300 MiB"),
        ({"agent_seconds": 20}, "under a minute"),
        ({"agent_seconds": 65}, "about 1 minute "),
        ({"agent_seconds": 830}, "about 14 minutes"),
        ({"busy_share": 0.5}, "too busy to measure: other programs took 50%"),
    ],
)
def test_the_report_tells_of_an_agents_wait_and_of_a_busy_machine(report, changes, words):
    text = format_plan(replace(report, **{"busy_share": 0.1} | changes))
    assert words in text
    assert ("too busy" in text) == ("busy_share" in changes)
    assert max(map(len, text.splitlines()[1:])) <= 80


def test_an_agents_prompt_is_estimated_if_it_fits(forked_command, tmp_path):
    keys = {"granitemoe.context_length": 20_000}
    path = tiny.write_gguf(tmp_path / "long.gguf", ["Q8_0"], layers=1, keys=keys)
    figures = json.loads(forked_command("plan", path, "--memory=400MiB", "--json").stdout)
    assert figures["agent_seconds"] > 0
    assert 0 <= figures["busy_share"] <= 1


def test_only_others_work_on_our_cpus_counts_as_load(monkeypatch):
    times, seconds = namedtuple("times", "user guest steal idle iowait"), [0]

    def cpu_times(percpu):  # one CPU is half ours, one partly stolen, and one not allowed
        shares = [(1, 0.5, 0, 0, 0), (0, 0, 0.3, 0.2, 0.5), (1, 0, 0, 0, 0)]
        return [times(*(share * seconds[0] for share in cpu)) for cpu in shares]

    with monkeypatch.context() as patch:
        patch.setattr(psutil, "cpu_times", cpu_times)
        patch.setattr(load, "allowed_cpus", lambda: {0, 1})
        patch.setattr(time, "monotonic", lambda: seconds[0])
        patch.setattr(time, "process_time", lambda: seconds[0] / 2)
        meter, seconds[0] = load.OthersLoad(), 10
        assert meter.share() == pytest.approx((0.5 + 0.3) / 2)


def test_a_budget_that_run_would_refuse_is_refused(command, mixed_gguf):
    result = command("plan", mixed_gguf, "--memory=10MiB")
    assert (result.returncode, result.stdout) == (1, "")
    assert "the smallest budget that works" in result.stderr


@pytest.mark.parametrize("context", [1, 256, 5000])
def test_more_memory_is_never_slower_and_no_estimate_passes_its_budget(mixed_gguf, context):
    model = WeightlessModel(lambda: open_checkpoint(mixed_gguf), SETTINGS, DEVICE, math.inf)
    speeds = ArithmeticCosts(
        byte=1e-10, byte_and_row=1e-11, other_ops=1e-4, other_ops_in_prompt=1e-5
    )
    misses = MissCosts(byte=1e-8, byte_in_fewest_slots=2e-8)
    smallest = model.needs.smallest_budget(context)
    budgets = range(smallest - (2 << 20), smallest + (24 << 20), 1 << 20)
    plans = [make_plan(model.needs, n, context, 8192) for n in budgets]
    scenarios = [Scenario(model.program, plan, context) for plan in plans]
    estimates = [estimate_on_cpu(scenario, speeds, misses, 1e8) for scenario in scenarios]
    for less, more in pairwise(estimates):
        assert less.decode_tokens_per_second <= more.decode_tokens_per_second
        assert max(less.peak_memory_bytes, sum(less.memory.values())) <= less.budget_bytes
    assert estimates[0].disk_bytes_per_token > estimates[-1].disk_bytes_per_token == 0


@pytest.mark.parametrize("prompt_tokens", [128, 2048])
def test_a_prompt_reads_the_experts_once_if_they_load_in_the_background(
    mixed_gguf, monkeypatch, prompt_tokens
):
    model = WeightlessModel(lambda: open_checkpoint(mixed_gguf), SETTINGS, DEVICE, math.inf)
    plan = make_plan(model.needs, 1 << 40, 4096, 4096)
    scenario = Scenario(model.program, plan, 4096, prompt_tokens)
    free = ArithmeticCosts(byte=0, byte_and_row=0, other_ops=0, other_ops_in_prompt=0)

    def seconds(misses):
        return prompt_tokens / estimate_on_cpu(scenario, free, misses, 1e9).prompt_tokens_per_second

    slow = MissCosts(byte=1e-6, byte_in_fewest_slots=1e-6)
    assert seconds(slow) == seconds(MissCosts())
    monkeypatch.setattr("ouzel.memory.plan._LARGE_BYTES", 0)
    reading = 1e-6 * scenario.chunk_bytes
    assert 0.8 * reading < seconds(slow) - seconds(MissCosts()) <= reading


def test_the_microbenchmarks_read_nothing_of_the_model(mixed_gguf, tmp_path):
    (copy := tmp_path / "copy.gguf").write_bytes(mixed_gguf.read_bytes())
    program = WeightlessModel(lambda: open_checkpoint(copy), SETTINGS, DEVICE, math.inf).program
    copy.unlink()
    assert sum(astuple(time_arithmetic(program, SETTINGS, 100))) > 0
    assert time_misses(program, SETTINGS, stand_in=mixed_gguf).byte > 0


@pytest.mark.parametrize(
    "family", [case(name, name, name in ONE_OF_EACH_KIND) for name in FAMILIES]
)
def test_every_family_has_an_estimate(tmp_path, family):
    folder = folders.write_published(tmp_path, FAMILIES[family])
    model = WeightlessModel(lambda: open_checkpoint(folder), SETTINGS, DEVICE, math.inf)
    costs = time_arithmetic(model.program, SETTINGS, 70), time_misses(model.program, SETTINGS, None)
    scenario = Scenario(model.program, make_plan(model.needs, 1 << 40, 70, 70), 70)
    estimate = estimate_on_cpu(scenario, *costs, 1e9)
    assert (estimate.hit_rate, estimate.disk_bytes_per_token) == (1, 0)
    assert min(estimate.decode_tokens_per_second, estimate.prompt_tokens_per_second) > 0
