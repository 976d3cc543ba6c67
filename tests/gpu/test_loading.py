"""A model on the GPU as a program meets it, and each reason why it may not get there."""

import logging
import re

import numpy as np
import pytest

import ouzel
from ouzel.backends.cuda import compiling, driver
from ouzel.backends.cuda.device import CudaDevice
from ouzel.backends.device import NoGpuError
from ouzel.graph import nodes
from ouzel.llm import loading, weightless
from ouzel.tracing import read_trace
from tests import tiny
from tests.families import FAMILIES, case, folders

IDS = tiny.random_tokens(70)
SHORT = {"max_tokens": 4, "temperature": 1, "seed": 1, "ignore_eos": True, "logprobs": 2}
MIB = 1 << 20


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """More experts than the smallest budgets hold."""
    path = tmp_path_factory.mktemp("gpu") / "tiny.gguf"
    return tiny.write_gguf(path, ["Q4_0"], layers=2, experts=40)


@pytest.fixture
def notes(caplog):
    caplog.set_level(logging.INFO, "ouzel")
    return lambda: [note for note in caplog.messages if note.startswith("computing on the CPU")]


def smallest_on_gpu(path, **options):
    with pytest.raises(ouzel.BudgetError) as refusal:
        ouzel.load(path, gpu_memory="1MiB", **options)
    return int(re.fullmatch(r'.*works is gpu_memory="(\d+)MiB"', str(refusal.value))[1]) * MIB


def test_the_answer_is_the_same_at_the_smallest_budgets_and_at_ample_ones(
    gpu, path, smallest_budget
):
    memory = smallest_budget(path, device="cuda")
    gpu_memory = smallest_on_gpu(path, memory=memory)
    with ouzel.load(path, memory=memory, gpu_memory=gpu_memory, device="cuda") as model:
        assert (model.budget_bytes, model.gpu_budget_bytes) == (memory, gpu_memory)
        tight = model.generate(IDS[:9], **SHORT)
    with ouzel.load(path) as model:
        ample = model.generate(IDS[:9], **SHORT)
    assert tight.logprobs == ample.logprobs
    assert tight.stats.backend == ample.stats.backend == f"cuda-sm{gpu.capability}"
    assert tight.stats.decode_disk_bytes > ample.stats.decode_disk_bytes == 0
    assert tight.stats.decode_link_bytes > ample.stats.decode_link_bytes > 0
    assert tight.stats.prompt_link_bytes > ample.stats.prompt_link_bytes > 0


@pytest.mark.parametrize("spare_bytes", [0, 40 * MIB])
def test_the_driver_is_asked_for_no_more_than_the_budgets_leave(
    emulated_gpu, smallest_budget, tmp_path, spare_bytes
):
    """The experts are several times what the pools may be rounded up by."""

    def multiply_experts(tensors):
        for name, (kind, data) in tensors.items():
            if "_exps" in name:
                tensors[name] = kind, np.tile(data, (100, 1, 1))
        router = tiny.random_weights("Q4_0", (800, 256), np.random.default_rng(0))
        tensors["blk.0.ffn_gate_inp.weight"] = "Q4_0", router

    path = tiny.write_gguf(tmp_path / "large.gguf", ["Q4_0"], layers=1, edit=multiply_experts)
    before = emulated_gpu.pinned_bytes
    memory = smallest_budget(path, device="cuda") + spare_bytes
    gpu_memory = smallest_on_gpu(path, memory=memory) + spare_bytes
    with ouzel.load(path, memory=memory, gpu_memory=gpu_memory, device="cuda") as model:
        model.generate(IDS[:9], **SHORT)
        activity = model.engine.activity()
        pools_bytes = activity.spending.trunk + activity.spending.experts
        own_bytes = (
            model.engine.core.runner.backend.ram_bytes - 48 * MIB
        )  # without the real driver's
        assert 0 < emulated_gpu.pinned_bytes - before <= pools_bytes + own_bytes
        assert sum(activity.spending) <= memory
        assert sum(activity.gpu_spending) <= activity.gpu_budget_bytes == gpu_memory
    assert 0 < emulated_gpu.peak_bytes <= gpu_memory - 24 * MIB  # likewise
    assert emulated_gpu.pinned_bytes == before


def test_requests_that_share_steps_get_the_answers_that_they_get_alone(gpu, path):
    prompts = [IDS[:3], IDS[3:12], IDS[12:13]]
    with ouzel.load(path, device="cuda") as model:
        alone = [model.generate(prompt, **SHORT).logprobs for prompt in prompts]
    with ouzel.load(path, device="cuda") as model:
        streams = [model.stream(prompt, **SHORT) for prompt in prompts]
        turns = list(zip(*streams, strict=True))  # each joins while the earlier ones decode
    assert [[piece.logprob for piece in pieces] for pieces in zip(*turns, strict=True)] == alone


@pytest.mark.parametrize("family", [case(name, name) for name in ("gemma4-moe", "qwen3_5-moe")])
def test_a_cached_prompt_gives_the_same_answer_from_memory_and_from_a_folder(gpu, family, tmp_path):
    path = folders.write_text_only(tmp_path / "model", FAMILIES[family])
    longer = IDS + IDS[:5]
    with ouzel.load(path, device="cuda") as model:
        fresh = model.generate(longer, **SHORT)
    with ouzel.load(path, device="cuda", prompt_cache=tmp_path / "cache") as model:
        model.generate(IDS, max_tokens=1)
        from_memory = model.generate(longer, **SHORT)
    with ouzel.load(path, device="cuda", prompt_cache=tmp_path / "cache") as model:
        from_folder = model.generate(longer, **SHORT)
    assert fresh.logprobs == from_memory.logprobs == from_folder.logprobs
    assert min(from_memory.stats.cached_tokens, from_folder.stats.cached_tokens) >= 32
    with ouzel.load(path, device="cpu", prompt_cache=tmp_path / "cache") as model:
        assert model.generate(longer, **SHORT).stats.cached_tokens == 0  # its bits differ


def test_a_trace_has_the_routes_that_the_cpu_takes(gpu, path, tmp_path):
    for name in ("cpu", "cuda"):
        with ouzel.load(path, device=name, trace=tmp_path / name) as model:
            model.logits(IDS[:6])
    on_cpu, on_gpu = read_trace(tmp_path / "cpu"), read_trace(tmp_path / "cuda")
    assert on_gpu.hit.all()
    # Activations are rounded differently, which may tip a near tie.
    assert np.mean(np.sort(on_gpu.experts) == np.sort(on_cpu.experts)) > 0.8


def fail_to_compile(*_):
    raise NoGpuError("the kernels do not compile (why); run pip")


def fail_to_load(modules, *_):
    return [b"absent.so"] * len(modules)


OBSTACLES = {
    "extra is not installed; run pip install": lambda _: (driver, "has_extra", lambda: False),
    "no NVIDIA driver is installed": lambda _: (driver, "DRIVER_LIBRARY", "libabsent.so"),
    "capability 6.1, and the kernels need 7.5": lambda facts: (facts, "capability", 61),
    "older than CUDA 12; update it": lambda facts: (facts, "version", 11080),
    "the kernels do not compile": lambda _: (compiling, "images", fail_to_compile),
    "the GPU failed .invalid argument.": lambda _: (compiling, "images", fail_to_load),
}


@pytest.mark.parametrize("cause", OBSTACLES)
def test_an_obstacle_is_one_line_with_cuda_and_a_note_with_auto(
    emulated_gpu, path, monkeypatch, notes, cause, tmp_path
):
    monkeypatch.setattr(driver, "_gpus", {})
    monkeypatch.setattr(driver.shutil, "which", lambda name: f"/usr/bin/{name}")
    monkeypatch.setattr(*OBSTACLES[cause](emulated_gpu))
    with pytest.raises(ouzel.OuzelError, match=rf'^.*{cause}.* use device="cpu"$'):
        ouzel.load(path, device="cuda")
    with ouzel.load(path, trace=tmp_path / "trace") as model:
        assert model.generate(IDS[:2], **SHORT).stats.backend.startswith("cpu")
        assert model.gpu_budget_bytes is None
    (note,) = notes()
    assert re.search(cause, note)


def test_nobody_without_a_driver_is_told_to_install_the_extra(path, monkeypatch, notes):
    monkeypatch.setattr(driver, "has_extra", lambda: False)
    monkeypatch.setattr(driver.shutil, "which", lambda _: None)
    ouzel.load(path).close()
    (note,) = notes()
    assert "pip" not in note


@pytest.mark.parametrize("name", ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate_inp"])
def test_a_weight_that_is_not_a_number_is_noticed(gpu, tmp_path, name):
    def damage(tensors):
        _, blocks = tensors[f"blk.0.{name}.weight"]
        weights = np.zeros((len(blocks), 256), np.float32)
        weights[:, 3] = np.nan
        tensors[f"blk.0.{name}.weight"] = ("F32", weights)

    path = tiny.write_gguf(tmp_path / "damaged.gguf", ["Q4_0"], layers=1, edit=damage)
    with ouzel.load(path, device="cuda") as model, pytest.raises(ouzel.ModelError, match="numbers"):
        model.generate(IDS[:2], max_tokens=1)


def test_a_prompt_too_long_for_the_card_is_sent_to_the_cpu(emulated_gpu, path):
    emulated_gpu.total_bytes = emulated_gpu.mapped_bytes + smallest_on_gpu(path) * 9 // 8
    with ouzel.load(path) as model, pytest.raises(ouzel.ContextError, match=r'device="cpu"$'):
        model.generate(8000 * IDS[:1])


def test_a_model_past_a_limit_of_the_kernels_runs_on_the_cpu(gpu, tmp_path, notes, monkeypatch):
    monkeypatch.setattr("ouzel.backends.cuda.attention.MOST_SOURCES", 0)
    path = folders.write_published(tmp_path, FAMILIES["deepseek_v3"])
    with pytest.raises(ouzel.OuzelError, match=r'has: attention over .*; use device="cpu"$'):
        ouzel.load(path, device="cuda")
    with ouzel.load(path) as model:
        assert model.gpu_budget_bytes is None
    (note,) = notes()
    assert "attention over" in note


@pytest.mark.parametrize("name", ["cuda", "auto"])
def test_a_gpu_budget_that_cannot_be_kept_is_refused_on_either_device(emulated_gpu, path, name):
    with pytest.raises(ouzel.BudgetError, match=r"^the .* has only .* free, and .*; lower it$"):
        ouzel.load(path, device=name, gpu_memory="2GiB")
    with ouzel.load(path, device=name, gpu_memory=smallest_on_gpu(path, device=name)) as model:
        assert model.generate(IDS[:1], max_tokens=1).stats.backend.startswith("cuda")


def test_a_gpu_that_is_nearly_full_is_left_alone(emulated_gpu, path, notes):
    emulated_gpu.total_bytes = emulated_gpu.mapped_bytes + 20 * MIB
    with pytest.raises(ouzel.BudgetError, match=r"has only .* free, and .* needs .*; close other"):
        ouzel.load(path, device="cuda")
    with ouzel.load(path) as model:
        assert model.gpu_budget_bytes is None
    (note,) = notes()
    assert "has only" in note


def test_the_peak_of_trying_the_gpu_counts_against_the_budget(emulated_gpu, path, monkeypatch):
    peaks = iter([0])
    for module in (loading, weightless):
        monkeypatch.setattr(module, "peak_resident_bytes", lambda: next(peaks, 9 << 30))
    with pytest.raises(ouzel.BudgetError) as refusal:
        ouzel.load(path, memory="8GiB")
    assert refusal.value.smallest_bytes > 9 << 30


def test_a_gpu_budget_is_refused_beside_the_cpu(path):
    with pytest.raises(ouzel.RequestError, match='`gpu_memory` has no use with device="cpu"'):
        ouzel.load(path, device="cpu", gpu_memory="1GiB")


def test_an_op_that_a_device_does_not_list_sends_the_model_to_the_cpu(
    emulated_gpu, mixed_gguf, monkeypatch, caplog
):
    monkeypatch.setattr(CudaDevice, "ops", CudaDevice.ops - {nodes.Rope})
    with caplog.at_level("INFO", "ouzel"), ouzel.load(mixed_gguf) as model:
        assert model.generate([1], max_tokens=1).stats.backend.startswith("cpu")
    assert "on the CPU, as the GPU back end lacks what this model has: the op Rope" in caplog.text
