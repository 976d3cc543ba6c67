"""What the GPU is given of RAM and of its own memory, and when it must let go."""

import os
import re
import subprocess
import sys
from contextlib import closing

import pytest

import ouzel
from ouzel.backends.offload.device import CARD_DRIVER_BYTES, CHECK_BYTES
from ouzel.graph import Routing, Stack, ops
from tests.driving import Driver, assert_same_bits
from tests.offload.comparing import Helper, run_steps
from tests.offload.faulty import INTEGRATED
from tests.offload.loads import IDS, SHORT, approve, is_helped
from tests.offload.programs import Programs

LANES = 2


def check_resizing(faulty, program, pools):
    """Returns how many ranges of weights were wrapped after each step."""
    helper, wrapped = Helper(), []
    (expected,) = run_steps(Driver(program, threads=1), [[2]])
    driver, offload = Driver(program, threads=1), helper.start(8 << 20)
    with closing(driver.backend):
        driver.backend.set_offload(offload)
        for tiles, slots in pools:
            driver.resize(tiles, slots)
            before = offload.counts()[0]
            assert_same_bits(next(run_steps(driver, [[2]])), expected)
            assert offload.counts()[0] > before
            wrapped.append(faulty.wrapped_ranges - LANES)
    assert faulty.wrapped_ranges == LANES
    del helper, driver, offload
    faulty.assert_all_is_freed()
    return wrapped


def small_program(folder):
    make = Programs(folder)
    first, second, stack = (make.stack("Q8_0", n, 96, 96) for n in (1, 1, 9))

    def forward(x, scores):
        x = ops.matmul(ops.matmul(x, first[0]), second[0]) * 0.01
        return ops.experts(x, ops.route(scores, Routing(7)), stack, stack, stack, "silu")

    return make.record(forward, make.normal(2, 96), make.normal(2, 9))


POOLS = [(None, None), (2, 4), (0, 1), (2, 2), (None, None), (None, 8)]


def test_weights_are_read_in_place_and_let_go_before_their_pools_shrink(faulty, tmp_path):
    assert check_resizing(faulty, small_program(tmp_path), POOLS) == [2, 2, 1, 2, 2, 2]


@pytest.mark.parametrize("pose", [{"heap_bytes": 4096}, {"page_bytes": 64 << 10}], ids=str)
def test_weights_are_copied_for_a_gpu_with_a_small_heap_or_larger_pages(faulty, tmp_path, pose):
    if pose.get("page_bytes") == os.sysconf("SC_PAGE_SIZE"):
        pytest.skip("this system's pages are as large")
    for name, value in pose.items():
        setattr(faulty, name, value)
    assert not any(check_resizing(faulty, small_program(tmp_path), POOLS))


@pytest.mark.slow
def test_pools_of_several_slabs(faulty, tmp_path):
    """Each expert is 6 MiB, and the rows pick the first and the last few."""
    make = Programs(tmp_path)
    matrix, one = make.matrix("Q8_0", 2100, 1024), make.matrix("Q8_0", 1408, 1408)
    stack = Stack((one,) * 20, range(1408))
    scores = make.normal(2, 20)
    scores[:, [0, 17, 19]] += 9

    def forward(x, y, scores):
        products = [ops.matmul(x, matrix.between(i, 2000 + i)) for i in range(25)]
        mixed = ops.experts(y, ops.route(scores, Routing(3)), stack, stack, stack, "silu")
        return ops.join(*products, mixed)

    program = make.record(forward, make.normal(2, 1024), make.normal(2, 1408) / 30, scores)
    wrapped = check_resizing(faulty, program, [(None, None), (30, 9), (None, None)])
    assert wrapped[0] > 2


def test_a_card_stays_in_the_smallest_gpu_budget_and_is_given_no_weights(faulty, small_gguf):
    faulty.pose_as_card()
    approve()
    with pytest.raises(ouzel.BudgetError) as refusal:
        ouzel.load(small_gguf, device="vulkan", gpu_memory="64MiB")
    smallest = int(re.fullmatch(r'.*works is gpu_memory="(\d+)MiB"', str(refusal.value))[1]) << 20
    del refusal
    with pytest.raises(ouzel.BudgetError, match=r"has only .*; lower it"):
        ouzel.load(small_gguf, device="vulkan", gpu_memory="9000GiB")
    faulty.assert_all_is_freed()

    with ouzel.load(small_gguf, device="vulkan", gpu_memory=smallest) as model:
        assert is_helped(model.generate(IDS, **SHORT))
        assert model.gpu_budget_bytes == smallest
        assert sum(model.engine.activity().gpu_spending) <= smallest
        assert 0 < faulty.own_bytes <= smallest - CARD_DRIVER_BYTES
        assert faulty.wrapped_ranges == LANES
    faulty.assert_all_is_freed()


@pytest.mark.slow
def test_an_integrated_gpu_takes_no_memory_of_its_own(faulty, small_gguf, monkeypatch):
    monkeypatch.setenv("OUZEL_GPU_WITHOUT", "cpu")
    faulty.device_type = INTEGRATED
    approve()
    with ouzel.load(small_gguf, device="vulkan", gpu_memory="1MiB") as model:
        assert is_helped(model.generate(IDS, **SHORT))
        assert (model.gpu_budget_bytes, faulty.own_bytes) == (None, 0)
        assert faulty.wrapped_ranges > LANES
    faulty.assert_all_is_freed()


@pytest.mark.slow
def test_a_forked_child_leaves_the_driver_to_its_parent(vulkan_gpu, small_gguf):
    script = """if True:
        import os, signal, sys, ouzel
        model = ouzel.load(sys.argv[1], device="vulkan", threads=1)
        first = model.logits([1, 2, 3])
        if os.fork() == 0:
            signal.alarm(20)
            model.close()
            del model
            sys.exit()
        assert os.wait()[1] == 0
        assert (model.logits([1, 2, 3]) == first).all()
    """
    command = [sys.executable, "-W", "ignore", "-c", script, small_gguf]
    result = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.slow
def test_the_check_keeps_to_its_share_with_the_largest_kernels(vulkan_gpu, monkeypatch, tmp_path):
    """The driver has compiled nothing yet. The samples count too, as they may lie in RAM."""
    script = """if True:
        import pathlib, sys
        from ouzel.backends.offload.checking import GpuChecker
        from ouzel.memory.process import peak_resident_bytes
        checker, folder = GpuChecker("vulkan"), pathlib.Path(sys.argv[1])
        assert all(checker.compare(folder).values())
        checker.race(folder, 1)
        print(peak_resident_bytes() + sum(file.stat().st_size for file in folder.iterdir()))
    """
    monkeypatch.setenv("OUZEL_GPU_WITHOUT", "integer-dot,unified-memory")
    monkeypatch.setenv("MESA_SHADER_CACHE_DISABLE", "true")
    assert int(subprocess.check_output([sys.executable, "-c", script, tmp_path])) <= CHECK_BYTES
