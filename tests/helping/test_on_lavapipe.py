"""The commands with a real Vulkan driver. OUZEL_LAVAPIPE names a conda prefix that has one."""

import json
from contextlib import closing
from functools import partial

import pytest

from ouzel.backends import vulkan
from ouzel.backends.offload import verdicts
from ouzel.diagnostics.doctor import gpu as doctor
from ouzel.llm.config import EngineConfig
from ouzel.memory import limits
from ouzel.memory.process import resident_bytes
from ouzel.server.model_manager import ModelManager
from tests.helping.test_measuring import SHORT
from tests.offload.lavapipe import use_lavapipe

pytestmark = pytest.mark.slow

NAMED = ("--device=vulkan", "--threads=1")


@pytest.fixture(autouse=True)
def lavapipe(monkeypatch, tmp_path_factory):
    """The tests share one verdict, since the comparison takes a while."""
    use_lavapipe(monkeypatch, tmp_path_factory.mktemp("loader"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "lavapipe"))


def test_doctor_passes_a_software_renderer_over_and_would_find_the_bits_of_the_cpu(monkeypatch):
    monkeypatch.setattr(vulkan.VulkanDevice, "may_have_hardware", lambda _: True)
    assert doctor.check_gpu().reason == "Vulkan finds only a software renderer"

    examine = partial(verdicts.examine, takes_software=True, is_afresh=True)
    monkeypatch.setattr(verdicts, "examine", lambda api, threads, **_: examine(api, threads))
    monkeypatch.setattr(limits, "default_threads", lambda: 1)
    found = doctor.check_gpu()
    (helper,) = found.helpers
    assert (helper.name.startswith("llvmpipe"), helper.checks > 30) == (True, True)
    assert (helper.failure, helper.failures, found.is_broken) == (None, [], False)
    assert [race.work for race in helper.races] == ["products", "experts", "attention"]
    print("\n".join(found.describe()))


def test_a_plan_counts_the_driver_and_its_smallest_budgets_work(command, path, monkeypatch):
    monkeypatch.setenv("OUZEL_GPU_WITHOUT", "unified-memory,cpu")
    plan = json.loads(command("plan", path, *NAMED, "--memory=2GiB", "--json").stdout)
    memory, gpu_memory = plan["smallest_budget_bytes"], plan["smallest_gpu_budget_bytes"]
    flags = (*NAMED, f"--memory={memory}", f"--gpu-memory={gpu_memory}")
    run = command(
        "run", path, "a" * 32, "--raw", "--ignore-eos", "--max-tokens=2", "--json", *flags
    )
    stats = json.loads(run.stdout)["stats"]
    assert stats["backend"] == plan["backend"]
    assert stats["prompt_link_bytes"] > 0
    assert stats["peak_memory_bytes"] <= plan["estimates"][0]["peak_memory_bytes"] <= memory
    assert "leave its help out" in " ".join(command("plan", path, *flags).stdout.split())


def test_bench_names_a_smallest_budget_that_works_with_unified_memory(command, path):
    refusal = command("bench", path, *SHORT, *NAMED, "--memory=1GiB", "--memory=300MiB")
    flag = "=".join(refusal.stderr.split()[-2:])
    assert (refusal.returncode, flag.startswith("--memory=")) == (1, True)
    text = command("bench", path, *SHORT, *NAMED, flag).stdout
    assert all(words in text for words in ("GPU:  llvmpipe", "+vulkan)", "other ops"))
    assert max(map(len, text.splitlines())) <= 100


def test_a_server_loads_its_model_again_with_the_same_help(path):
    memory = resident_bytes() + (2 << 30)  # a budget includes what earlier tests have left
    manager = ModelManager([str(path)], EngineConfig(device="vulkan", threads=1, memory=memory))
    context = manager.model.context
    manager.load("tiny")
    with closing(manager.model) as model:
        assert model.generate("Hi", max_tokens=1).stats.backend.endswith("+vulkan")
        assert (model.context, manager.gpu_budget_bytes) == (context, None)
