"""When a model is given a GPU's help, and what it then shares with one that is not."""

import logging
import re

import pytest

import ouzel
from ouzel.backends import vulkan
from ouzel.backends.offload import device, gpu, verdicts
from ouzel.llm import loading
from ouzel.llm.config import EngineConfig
from ouzel.llm.weightless import host_resources
from tests.batch.files import read_lines, text_of, write_lines
from tests.families import case
from tests.offload.faulty import DISCRETE, INTEGRATED, Fault
from tests.offload.loads import IDS, SHORT, approve, counts_of, is_helped


@pytest.fixture
def machine(faulty, monkeypatch):
    """It has an integrated GPU."""
    monkeypatch.setattr(vulkan, "_DEVICE_FILES", ["/dev/null"])
    faulty.device_type = INTEGRATED
    return faulty


@pytest.fixture
def reason_for_cpu(small_gguf, caplog):
    """Loads with `auto`, and gives why it took no GPU, if it did not."""

    def load(**options):
        caplog.clear()
        with caplog.at_level(logging.INFO, "ouzel"):
            model = ouzel.load(small_gguf, threads=1, **options)
        with model:
            answer = model.generate(IDS[:2], **SHORT)
        notes = [note for note in caplog.messages if note.startswith("computing")]
        assert len(notes) == (not is_helped(answer))
        return notes[0].removeprefix("computing on the CPU, as ") if notes else None

    return load


def test_auto_starts_no_check_without_a_device_file(machine, reason_for_cpu, monkeypatch):
    monkeypatch.setattr(vulkan, "_DEVICE_FILES", ["/nonexistent/*"])
    monkeypatch.delattr(verdicts, "examine")
    assert reason_for_cpu() == "there is no GPU for Vulkan"


def test_auto_never_takes_a_software_renderer(machine, reason_for_cpu):
    machine.device_type = 0
    approve(speedup=9)
    assert reason_for_cpu() == "Vulkan finds only a software renderer"


@pytest.mark.parametrize(
    "kind", [case(INTEGRATED, "integrated", is_quick=True), case(DISCRETE, "card")]
)
def test_auto_takes_a_gpu_only_if_it_has_won_its_race(machine, reason_for_cpu, kind):
    machine.device_type = kind
    approve(speedup=1.02)
    assert re.fullmatch("the llvmpipe .* would not make prompts faster", reason_for_cpu())
    approve(speedup=2)
    assert reason_for_cpu() is None
    assert machine.child_launches == 0


@pytest.mark.slow
def test_naming_a_gpu_skips_the_race_and_auto_then_runs_it_once(
    machine, reason_for_cpu, small_gguf
):
    with ouzel.load(small_gguf, device="vulkan") as model:
        assert is_helped(model.generate(IDS[:2], **SHORT))
    verdict = verdicts.examine("vulkan", None, takes_software=False)
    assert verdict.comparison
    assert not verdict.races

    before = machine.child_launches
    reason = reason_for_cpu()
    assert (launches := machine.child_launches) > before
    verdict = verdicts.examine("vulkan", 1, takes_software=False)
    assert machine.child_launches == launches
    assert all(lap.cpu > 1e8 < lap.with_gpu for lap in verdict.races[1])
    assert (reason is None) == (verdict.speedup(1) >= device._LEAST_SPEEDUP)


@pytest.mark.slow
def test_a_slower_gpu_is_taken_by_name(machine, small_gguf):
    approve(speedup=0.1)
    with ouzel.load(small_gguf, device="vulkan", threads=1) as model:
        assert is_helped(model.generate(IDS[:2], **SHORT))


def test_a_budget_without_room_for_the_check_takes_no_gpu(
    machine, reason_for_cpu, small_gguf, smallest_budget, monkeypatch
):
    monkeypatch.delattr(verdicts, "examine")
    assert reason_for_cpu(memory="300MiB").startswith("checking the GPU takes")
    with pytest.raises(ouzel.OuzelError, match=r'at least memory="\d+MiB", or use device="cpu"$'):
        ouzel.load(small_gguf, device="vulkan", memory="300MiB")


@pytest.mark.slow
def test_auto_leaves_a_small_budget_to_the_weights(
    machine, reason_for_cpu, small_gguf, smallest_budget
):
    approve(speedup=2)
    assert reason_for_cpu(memory=device.CHECK_BYTES).startswith("the weights need the memory")
    assert reason_for_cpu(memory=device.CHECK_BYTES + 2 * small_gguf.stat().st_size) is None
    ouzel.load(small_gguf, device="vulkan", memory=device.CHECK_BYTES).close()


def test_auto_leaves_a_given_context_its_memory_without_opening_the_gpu(
    machine, reason_for_cpu, small_gguf, smallest_budget, monkeypatch
):
    approve(speedup=2)
    monkeypatch.delattr(device, "Gpu")
    memory = device.CHECK_BYTES + 2 * small_gguf.stat().st_size
    assert reason_for_cpu(memory=memory, context=512).startswith("the weights need the memory")


@pytest.mark.slow
def test_auto_prefers_cuda_unless_ouzel_gpus_says_otherwise(machine, emulated_gpu, monkeypatch):
    def chosen():
        config = EngineConfig(threads=1)
        host = host_resources(config)
        return loading.on_best_device(config, lambda one: one.require_present(host) or one.name)

    approve(speedup=9)
    for names, name in [("vulkan,cuda", "vulkan"), ("cuda", "cuda"), ("", "cpu")]:
        monkeypatch.setenv("OUZEL_GPUS", names)
        assert chosen() == name
    monkeypatch.delenv("OUZEL_GPUS")
    assert chosen() == "cuda"
    monkeypatch.setattr("ouzel.backends.cuda.driver._gpus", {})
    emulated_gpu.capability = 61
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    assert chosen() == "cpu"
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    assert chosen() == "vulkan"


@pytest.mark.parametrize(
    ("name", "device_name"), [("OUZEL_GPUS", "auto"), ("OUZEL_GPU_WITHOUT", "vulkan")]
)
def test_a_wrong_word_in_a_variable_is_refused(small_gguf, monkeypatch, name, device_name):
    monkeypatch.setenv(name, "opengl")
    with pytest.raises(ouzel.RequestError, match=f"^{name} names opengl; use "):
        ouzel.load(small_gguf, device=device_name)


@pytest.mark.slow
def test_a_gpu_that_passed_and_then_does_not_start(machine, reason_for_cpu, monkeypatch):
    approve(speedup=2)
    machine.fail(Fault.ERROR, after=25)
    assert reason_for_cpu() == "the GPU failed: its driver ran out of memory"
    machine.assert_all_is_freed()
    monkeypatch.setattr(gpu, "VULKAN_LOADER", "libabsent.so")
    assert reason_for_cpu() == "the GPU failed: Vulkan is not installed"


@pytest.mark.slow
def test_a_machine_without_a_driver(machine, reason_for_cpu, monkeypatch):
    monkeypatch.setenv("VK_DRIVER_FILES", "/nonexistent.json")
    assert reason_for_cpu() == "no Vulkan driver is installed"


@pytest.mark.slow
def test_another_gpu_than_the_one_that_was_checked_is_not_used(
    machine, reason_for_cpu, monkeypatch
):
    def examine_and_swap(*arguments, **options):
        verdict = examine(*arguments, **options)
        machine.device_type = 0
        return verdict

    examine = verdicts.examine
    approve(speedup=2)
    monkeypatch.setattr(verdicts, "examine", examine_and_swap)
    assert "is not the GPU that was checked" in reason_for_cpu()


@pytest.mark.slow
@pytest.mark.parametrize("devices", [("cpu", "vulkan"), ("vulkan", "cpu")], ids="-".join)
def test_the_prompt_cache_is_shared_with_the_cpu(vulkan_gpu, small_gguf, tmp_path, devices):
    longer = IDS + IDS[:30]
    with ouzel.load(small_gguf, device="cpu") as model:
        fresh = model.generate(longer, **SHORT)
    for name, prompt in zip(devices, (IDS + IDS[:20], longer), strict=True):
        with ouzel.load(small_gguf, device=name, prompt_cache=tmp_path) as model:
            answer = model.generate(prompt, **SHORT)
            assert name == "cpu" or counts_of(model).gpu_tasks > 0
    assert answer.stats.cached_tokens >= 32
    assert answer.logprobs == fresh.logprobs


@pytest.mark.slow
def test_a_job_that_a_gpu_helped_goes_on_without_it(vulkan_gpu, small_gguf, command, tmp_path):
    source = write_lines(tmp_path / "in.jsonl", [{"prompt": f"Say {n} " * 5} for n in range(4)])

    def run(name, device_name):
        options = ["--max-tokens=5", "--seed=1", "--threads=1", f"--device={device_name}"]
        result = command("batch", small_gguf, source, "-o", tmp_path / name, *options)
        assert result.returncode == 0, result.stderr
        return [*map(text_of, read_lines(tmp_path / name))]

    expected = run("alone", "cpu")
    assert run("helped", "vulkan") == expected
    assert "+vulkan" in (tmp_path / "helped.job").read_text()
    write_lines(tmp_path / "helped", (tmp_path / "helped").read_text().splitlines()[:2])
    assert run("helped", "auto") == expected
