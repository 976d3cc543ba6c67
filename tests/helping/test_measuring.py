"""`ouzel plan` and `ouzel bench`, with a scripted GPU that helps the CPU."""

import json
import math
import os
from pathlib import Path

import pytest

from ouzel.backends import vulkan
from ouzel.backends.cpu import DEVICE
from ouzel.diagnostics.plan import helping
from ouzel.diagnostics.plan.microbenchmarks import ArithmeticCosts, MissCosts
from ouzel.diagnostics.plan.report import PlanReport, format_plan
from ouzel.diagnostics.plan.scenario import Estimate, Scenario
from ouzel.diagnostics.plan.speed import estimate_on_cpu
from ouzel.formats import open_checkpoint
from ouzel.llm.config import EngineConfig
from ouzel.llm.weightless import WeightlessModel
from ouzel.memory import make_plan
from tests import tiny
from tests.helping.scripting import BYTES_A_ROW

SHORT = ("--prompt-tokens=16", "--warmup-tokens=1", "--decode-tokens=3", "--threads=1")
COSTS = ArithmeticCosts(
    byte=0, byte_and_row=1e-8, other_ops=1e-3, other_ops_in_prompt=2e-3, attention_in_prompt=1e-3
)


@pytest.fixture
def children_have_a_card(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        f"import sys\nsys.path.append({str(Path(__file__).parents[2])!r})\n"
        "from tests.helping.scripting import CARD, ScriptedGpu\n"
        "ScriptedGpu(setattr).verdict.facts = CARD\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)


def speeds(path, tokens, **speedups):
    """Of the prompt, and of decoding."""
    config = EngineConfig(threads=1)
    model = WeightlessModel(lambda: open_checkpoint(path), config, DEVICE, math.inf)
    scenario = Scenario(model.program, make_plan(model.needs, 1 << 40, None, 8192), tokens)
    found = estimate_on_cpu(scenario, COSTS, MissCosts(), 1e9, speedups)
    return found.prompt_tokens_per_second, found.decode_tokens_per_second


@pytest.mark.parametrize("work", ["products", "experts", "attention"])
def test_a_race_changes_the_estimate_only_of_work_that_a_gpu_gets(path, monkeypatch, work):
    assert speeds(path, 256, **{work: 4}) == speeds(path, 256)  # the ops are too small
    monkeypatch.setattr(helping, "_FEWEST_MULTIPLICATIONS", 0)
    slower, alone, faster = (speeds(path, 256, **{work: speedup}) for speedup in (0.5, 1, 4))
    assert slower[0] < alone[0] < faster[0] < 4 * alone[0]
    assert slower[1] == alone[1] == faster[1]
    assert speeds(path, 16, **{work: 4}) == speeds(path, 16)  # too few rows


def test_a_race_does_not_change_the_estimate_of_float_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(helping, "_FEWEST_MULTIPLICATIONS", 0)
    path = tiny.write_gguf(tmp_path / "floats.gguf", ["F16"], layers=1)
    assert speeds(path, 256, products=4, experts=4) == speeds(path, 256)


@pytest.mark.slow
@pytest.mark.usefixtures("children_have_a_card")
def test_a_plan_for_auto_has_the_cpu_alone_in_the_budgets_in_which_run_has(command, path):
    def backend_in(budget_bytes):
        run = command("run", path, "Hi", "--json", "--max-tokens=1", f"--memory={budget_bytes}")
        return json.loads(run.stdout)["stats"]["backend"]

    figures = json.loads(command("plan", path, "--memory=2GiB", "--threads=1", "--json").stdout)
    estimates = [Estimate(**estimate) for estimate in figures.pop("estimates")]
    report = PlanReport(**figures, estimates=estimates)
    smallest, helped = report.smallest_budget_bytes, report.smallest_helped_budget_bytes
    assert f"{backend_in(smallest)}+vulkan" == backend_in(helped) == report.backend
    budgets = [estimate.budget_bytes for estimate in estimates]
    assert (budgets, budgets[0]) == (sorted({*budgets, helped}), smallest)
    assert [bool(each.gpu_memory) for each in estimates] == [n >= helped for n in budgets]
    assert report.race_speedups == {"products": 4, "experts": 2, "attention": 4}

    text = format_plan(report)
    assert max(map(len, text.splitlines()[1:])) <= 80
    assert "its race (products 4.0x, experts 2.0x, attention 4.0x)" in " ".join(text.split())
    assert (text.count("would go:"), "PCIe" in text) == (2, False)


@pytest.mark.slow
@pytest.mark.usefixtures("children_have_a_card")
def test_bench_lets_auto_decide_at_each_budget_and_keeps_the_limit_of_the_cpu(command, path):
    result = command("bench", path, *SHORT, "--memory=300MiB", "--memory=1GiB", "--json")
    report = json.loads(result.stdout)
    machine, (small, large) = report["machine"], report["runs"]
    assert (machine["gpu"], machine["gpu_bytes_per_second"]) == ("Scripted GPU", None)
    assert f"{small['backend']}+vulkan" == large["backend"]
    assert [run["prompt"]["link_bytes"] for run in (small, large)] == [0, 16 * BYTES_A_ROW]
    assert [bool(run["gpu_budget_bytes"]) for run in (small, large)] == [False, True]
    by_ram = machine["ram_bytes_per_second"] / large["decode"]["weight_bytes_per_token"]
    assert large["decode"]["limit_tokens_per_second"] == pytest.approx(by_ram)


@pytest.mark.slow
def test_looking_for_a_gpu_that_is_absent_takes_next_to_no_memory(command, path):
    def peak_bytes(gpus):
        run = command("run", path, "Hi", "--json", "--max-tokens=1", env={"OUZEL_GPUS": gpus})
        return json.loads(run.stdout)["stats"]["peak_memory_bytes"]

    if vulkan.DEVICE.may_have_hardware():
        pytest.skip("this machine may have a GPU")
    assert peak_bytes("vulkan") < peak_bytes("") + (3 << 20)  # which a budget's margin covers
