"""The shipped kernels and the Metal host give the CPU's bits, and keep Metal's rules meanwhile."""

import logging
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import ouzel
from ouzel.backends.offload import device, verdicts
from ouzel.backends.offload.checking import GpuChecker
from ouzel.backends.offload.gpu import KERNELS, SHADERS, Counts, Gpu
from ouzel.formats import open_checkpoint
from ouzel.graph import nodes
from ouzel.models import record_model
from tests import tiny
from tests.driving import Driver, assert_same_bits, ignore
from tests.families import FAMILIES, folders, mlx_folders
from tests.offload.metal import compiling
from tests.offload.metal.standing_in import StandIn

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("kernels")]

IDS = tiny.random_tokens(70)
OPTIONS = {"max_tokens": 3, "temperature": 1, "seed": 1, "ignore_eos": True, "logprobs": 5}
IN_MLX = {name: FAMILIES[name] for name in mlx_folders.FAMILIES} | mlx_folders.OTHER_FAMILIES


@pytest.fixture(scope="module")
def kernels(sanitizers: None) -> None:
    """They are built here, so that no time limit of the check's counts that."""
    for kernel in KERNELS:
        compiling.build((SHADERS / f"{kernel}.metal").read_text())


@pytest.fixture
def mac(
    metal: StandIn, monkeypatch: pytest.MonkeyPatch, tmp_path_factory: pytest.TempPathFactory
) -> StandIn:
    """For `ouzel.load`. The GPU is checked once, in a child, and takes all the work that it can."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "metal-verdicts"))
    monkeypatch.setenv("OUZEL_GPU_WITHOUT", "cpu")
    monkeypatch.setattr(device, "CHECK_BYTES", 0)  # so that the smallest budget can stream
    monkeypatch.setattr(device, "resident_bytes", lambda: 0)  # as `smallest_budget` does
    return metal


@pytest.fixture(scope="module")
def large_gguf(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Its experts fill two slabs, which share a page."""

    def multiply_experts(tensors: dict[str, Any]) -> None:
        for name, (kind, data) in tensors.items():
            if "_exps" in name:
                tensors[name] = kind, np.tile(data, (60, 1, 1))
        router = tiny.random_weights("Q4_0", (480, 256), np.random.default_rng(0))
        tensors["blk.0.ffn_gate_inp.weight"] = "Q4_0", router

    path = tmp_path_factory.mktemp("metal") / "large.gguf"
    return tiny.write_gguf(path, ["Q4_0"], layers=1, edit=multiply_experts)


def generate(path: Path, **options: Any) -> Any:
    with ouzel.load(path, **options) as model:
        return model.generate(IDS, **OPTIONS)


def test_every_case_of_the_check_agrees(metal: StandIn, tmp_path: Path) -> None:
    agreement = GpuChecker("metal").compare(tmp_path)
    assert [case for case, agrees in agreement.items() if not agrees] == []
    assert metal.census().slab_launches > len(agreement) > 20


def assert_same_at_two_budgets(
    mac: StandIn, path: Path, smallest_bytes: int, *, is_helped: bool = True
) -> list[Any]:
    expected, results = generate(path, device="cpu"), []
    for memory in (smallest_bytes, None):
        before = mac.census().launches
        results.append(generate(path, device="metal", memory=memory))
        assert results[-1].logprobs == expected.logprobs
        assert results[-1].stats.backend == f"{expected.stats.backend}+metal"
        warm_ups = 2 * len(KERNELS)
        assert (mac.census().launches - before > warm_ups) == is_helped
    return results


def test_every_type_of_gguf_gives_the_cpus_bits_streamed_and_in_place(
    mac: StandIn, mixed_gguf: Path, smallest_budget: Callable[..., int]
) -> None:
    smallest_bytes = smallest_budget(mixed_gguf, device="metal")
    tight, ample = assert_same_at_two_budgets(mac, mixed_gguf, smallest_bytes)
    assert tight.stats.decode_disk_bytes > ample.stats.decode_disk_bytes
    assert mac.census().slab_launches > 0


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_gives_the_cpus_bits(
    mac: StandIn, name: str, tmp_path: Path, smallest_budget: Callable[..., int]
) -> None:
    """It is quantized if mlx-lm can do that. Or else the GPU has only its attention, unless
    that is relative, which stays on the CPU.
    """
    if name in IN_MLX:
        source = mlx_folders.write_source(tmp_path / "source", IN_MLX[name])
        path = mlx_folders.convert(source, tmp_path / "model", q_bits=4, q_group_size=32)
    else:
        path = folders.write_published(tmp_path / "model", FAMILIES[name])
    is_relative = record_model(open_checkpoint(path)).program.all(nodes.AttendRelative)
    smallest_bytes = smallest_budget(path, device="metal")
    assert_same_at_two_budgets(mac, path, smallest_bytes, is_helped=not is_relative)
    assert mac.census().slab_launches > 0 or name not in IN_MLX


@pytest.mark.parametrize("working_set", [8 << 30, 24 << 20], ids=["ample", "below-a-slab"])
def test_slabs_are_released_before_their_pools_shrink(
    metal: StandIn, large_gguf: Path, working_set: int
) -> None:
    metal.set(working_set=working_set)
    program = record_model(open_checkpoint(large_gguf)).program
    expected, driver = Driver(program, threads=1).logits(IDS), Driver(program, threads=1)
    with closing(driver.backend):
        driver.backend.set_offload(Gpu("metal").start(KERNELS[:2], 4 << 20, is_alone=True))
        driver.arrange(len(IDS), len(IDS))
        driver.backend.preload(experts=True, progress=ignore)
        slabs = []
        for tiles, slots in [(None, None), (3, 451), (None, 7), (0, 100), (None, None)]:
            driver.resize(tiles, slots)
            assert_same_bits(driver.logits(IDS), expected)
            slabs.append(metal.census().buffers - 2)  # beside the staging memory
    assert slabs[0] == (3 if working_set > 64 << 20 else 2)
    assert metal.census().buffers <= 2


def test_the_cpu_works_beside_a_gpu_whose_progress_it_cannot_see(
    metal: StandIn, tmp_path: Path
) -> None:
    """Metal need not show either side the other's marks, so both may do a task."""
    path = tiny.write_gguf(tmp_path / "tiny.gguf", ["Q4_0"], layers=1)
    program, tokens = record_model(open_checkpoint(path)).program, tiny.random_tokens(1600)
    expected, driver = Driver(program).logits(tokens), Driver(program)
    with closing(driver.backend):
        driver.backend.set_offload(offload := Gpu("metal").start(KERNELS[:2], 24 << 20))
        assert_same_bits(driver.logits(tokens), expected)
    assert Counts(*offload.counts()).claimed_tasks > 0


@pytest.mark.parametrize("commit", [5, 6, 9, 16])
def test_a_failed_command_buffer_leaves_the_step_to_the_cpu(
    mac: StandIn, mixed_gguf: Path, caplog: pytest.LogCaptureFixture, commit: int
) -> None:
    expected = generate(mixed_gguf, device="cpu")
    verdicts.examine("metal", None, takes_software=False)
    mac.set(failing_commit=commit)
    with caplog.at_level(logging.WARNING, "ouzel"), ouzel.load(mixed_gguf, device="metal") as model:
        assert model.generate(IDS, **OPTIONS).logprobs == expected.logprobs
        assert mac.census().objects == 0
    assert caplog.messages == [
        "computing on the CPU from here on, as the Apple M1 stand-in failed: "
        "Metal stopped its work: Internal Error (0000000e)"
    ]


def test_a_gpu_that_fails_in_the_checks_child_is_not_used(mac: StandIn, mixed_gguf: Path) -> None:
    mac.set(failing_commit=9, build="24A001")  # for which there is no verdict yet
    with pytest.raises(ouzel.OuzelError, match="failed its check: Metal stopped its work"):
        ouzel.load(mixed_gguf, device="metal")
    assert mac.census().launches == 0
