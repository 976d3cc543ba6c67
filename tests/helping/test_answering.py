"""Statistics, the server and batch jobs, with a GPU that helps, and after it is left out."""

import shutil
from contextlib import ExitStack, closing

import pytest

import ouzel
from ouzel.backends.cuda.device import CudaDevice
from ouzel.backends.device import Device, NoGpuError
from ouzel.cli.display import show_cost
from ouzel.llm.config import EngineConfig
from ouzel.server.async_engine import AsyncEngine
from ouzel.server.model_manager import ModelManager
from ouzel.server.page.routes import live_view
from tests import tiny
from tests.helping.scripting import BYTES_A_ROW, CARD, UNIFIED
from tests.server.calling import Server
from tests.server.scripted import listening
from tests.server.test_async_engine import metric

BRIEF = {"max_tokens": 2, "ignore_eos": True}


def manage(*paths, **options):
    config = EngineConfig.from_options({"speculate": "off", "context": 64, **options})
    return ModelManager(list(map(str, paths)), config)


@pytest.mark.parametrize("facts", [UNIFIED, CARD], ids=["unified", "card"])
def test_an_answer_names_the_gpu_unless_it_failed_meanwhile(scripted, path, capsys, facts):
    def cost(prompt):
        stats = model.generate(prompt, **BRIEF).stats
        show_cost(stats, model)
        return stats, capsys.readouterr().err.splitlines()[-1]

    scripted.verdict.facts = facts
    with ouzel.load(path, speculate="off") as model:
        helped, line = cost([5] * 8)
        assert helped.backend.endswith("+vulkan")
        assert line.startswith("GPU: the Scripted GPU helps with prompts")
        assert (
            line.endswith("8 KiB copied to it") == bool(model.gpu_budget_bytes) == (facts == CARD)
        )
        scripted.fails = True
        alone, line = cost([6] * 8)
        assert (f"{alone.backend}+vulkan", alone.prompt_link_bytes) == (helped.backend, 0)
        assert line == "GPU: the Scripted GPU has failed, and is left out"
        assert model.gpu_budget_bytes is None


def test_the_metrics_and_the_page_follow_a_card_until_it_is_left_out(scripted, path):
    def after_a_request(token):
        assert server.post("/v1/completions", {"prompt": [token] * 8, **BRIEF}).status == 200
        names = ("gpu_helping", "gpu_budget_bytes", "to_gpu_bytes_total")
        return [metric(server, name) for name in names], live_view(engine)["engine"]

    scripted.verdict.facts = CARD
    with ExitStack() as stack:
        engine, server = stack.enter_context(closing(AsyncEngine(manage(path)))), Server()
        server.reset(engine)
        server.port = stack.enter_context(listening(server))
        figures, shown = after_a_request(5)
        assert figures == [1, shown["gpu"]["budget_bytes"], 8 * BYTES_A_ROW]
        assert 0 < sum(shown["gpu"]["spending"].values()) <= shown["gpu"]["budget_bytes"]
        assert shown["backend"].endswith("+vulkan")
        assert shown["helper"] == {"name": "Scripted GPU", "is_left_out": False}
        scripted.fails = True
        figures, shown = after_a_request(6)
        assert figures == [0, 0, 8 * BYTES_A_ROW]
        assert (shown["gpu"], shown["helper"]["is_left_out"]) == (None, True)
        assert "vulkan" not in shown["backend"]


@pytest.mark.parametrize("device", ["auto", "vulkan"])
def test_a_reload_does_without_a_gpu_that_is_refused_by_then(scripted, path, device):
    manager = manage(path, device=device, context=None)
    context = manager.model.context
    for failure in (None, "its driver crashed", None):
        scripted.verdict.failure = failure
        manager.load("tiny")
        assert (manager.is_helped, manager.model.context) == (not failure, context)
    manager.unload()


def test_a_server_does_not_start_without_the_gpu_that_it_was_given(scripted, path):
    scripted.verdict.failure = "its driver crashed"
    with pytest.raises(ouzel.OuzelError, match="failed its check"):
        manage(path, device="vulkan")


def test_no_model_of_a_server_starts_a_gpu_again_that_has_failed(scripted, path, tmp_path):
    manager = manage(path, shutil.copy(path, tmp_path / "other.gguf"))
    manager.load("tiny")
    scripted.fails, starts = True, scripted.starts
    manager.model.generate([5, 6], **BRIEF)
    for name in ("other", "tiny"):
        manager.load(name)
        assert (manager.model.device.name, scripted.starts) == ("cpu", starts)
    manager.unload()


def test_a_replaced_model_with_larger_experts_gets_more_of_the_card(scripted, path, tmp_path):
    scripted.verdict.facts = CARD
    manager = manage(own := shutil.copy(path, tmp_path / "own.gguf"))
    first_bytes = manager.gpu_budget_bytes
    tiny.write_gguf(tmp_path / "new.gguf", ["F32"], layers=1).replace(own)
    manager.load("own")
    assert manager.gpu_budget_bytes > first_bytes
    manager.unload()


def test_a_model_that_was_planned_before_another_driver_is_planned_again(
    scripted, emulated_gpu, path, tmp_path, monkeypatch
):
    def refuse_once(_, __):
        monkeypatch.setattr(CudaDevice, "require_supported", Device.require_supported)
        raise NoGpuError("CUDA lacks an op")

    monkeypatch.setenv("OUZEL_GPUS", "cuda,vulkan")
    monkeypatch.setattr(CudaDevice, "require_supported", refuse_once)
    manager = manage(path, shutil.copy(path, tmp_path / "other.gguf"))
    assert scripted.starts == 2
    for name, device in {"tiny": "vulkan", "other": "cuda"}.items():
        manager.load(name)
        assert manager.model.device.name == device
    manager.unload()


def test_a_job_goes_on_with_or_without_help_but_never_on_cuda(scripted, job, monkeypatch):
    lines = [{"prompt": "a", "max_tokens": 1}] * 4
    job(lines, "--limit=1")
    monkeypatch.setenv("OUZEL_GPUS", "cuda,vulkan")
    monkeypatch.setattr(CudaDevice, "require_present", lambda *_: pytest.fail("CUDA was tried"))
    assert (len(job(lines, "--limit=2").results), scripted.starts) == (2, 2)
    scripted.verdict.failure = "its driver crashed"
    ended = job(lines)
    assert (ended.has_failed, len(ended.results), scripted.starts) == (False, 4, 2)
    assert "round differently" not in ended.said
