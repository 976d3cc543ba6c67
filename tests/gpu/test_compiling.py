"""NVRTC builds every kernel without a GPU, and what it builds is kept."""

from pathlib import Path

import pytest

from ouzel.backends.cuda import compiling, driver, modules
from ouzel.backends.cuda.lowering import Lowering
from ouzel.backends.device import NoGpuError
from ouzel.backends.storage import Files
from ouzel.diagnostics.kernel_checks.cases import CaseBuilder
from ouzel.formats.planes import FP4, FP4_16, FP8
from ouzel.formats.weight_types import AFFINE_TYPES, WEIGHT_TYPES
from ouzel.kernels import find_kernels
from ouzel.memory import take_inventory

TYPES = [*WEIGHT_TYPES, *(type.name for type in (*AFFINE_TYPES.values(), FP4, FP4_16, FP8))]
EVERY_MODULE = [
    modules.ROWS,
    modules.NARROW,
    modules.EXPERTS,
    modules.DRAWING,
    *map(modules.attention, (2, 2, 4, 4), (1, 9, 4, 16)),
    modules.attention(2, 2, is_relative=True),
    modules.attention(4, 1, for_patches=True),
    *map(modules.indexer, (2, 4)),
    *map(modules.linear_attention, (1, 128, 256)),
    *map(modules.matmul, TYPES),
    *(modules.matmul(name, is_transposed=True) for name in ("BF16", "FP8", "Q8_0")),
]

needs_nvrtc = pytest.mark.skipif(not driver.has_extra(), reason="needs the cuda extra")


@pytest.fixture
def compiled(monkeypatch, tmp_path):
    """The modules that a stand-in for NVRTC has been given."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    given = []

    def compile_modules(missing, capability):
        given.extend(missing)
        return [repr((module, capability)).encode() for module in missing]

    monkeypatch.setattr(compiling, "compile_modules", compile_modules)
    return given


def test_every_file_of_kernels_is_among_the_modules():
    assert {module.file for module in EVERY_MODULE} == {
        p.name for p in modules.KERNELS.glob("*.cu")
    }


def test_the_kernels_describe_a_step_with_the_native_cores_own_header():
    header = Path(__file__).parents[2] / "native/gpu/step.cuh"
    assert (modules.KERNELS / "_step.cuh").read_bytes() == header.read_bytes()


@pytest.mark.slow
@needs_nvrtc
@pytest.mark.parametrize("capability", [75, 86, 90])
def test_every_kernel_compiles(capability):
    images = compiling.compile_modules(EVERY_MODULE, capability)
    assert len(set(images)) == len(EVERY_MODULE)
    for image in images:
        assert image.startswith(b"\x7fELF")
        assert capability in image[48:50]  # the header's flags: CUDA 13 moved it by a byte


@pytest.mark.slow
@needs_nvrtc
def test_the_kernels_that_are_written_for_light_ops_compile(tmp_path):
    cases = CaseBuilder(tmp_path / "samples").cases(only_types=["Q4_0"])
    programs = [(case.program, take_inventory(case.program, float32_kv=False)) for case in cases]
    lowered = (Lowering(*both, Files(), find_kernels()).modules for both in programs)
    written = {module for each in lowered for module in each if module.file == modules.ROWS.file}
    assert len(set(compiling.compile_modules([*written], 75))) == len(written) > 20


@pytest.mark.slow
@needs_nvrtc
def test_a_gpu_that_nvrtc_does_not_know_gets_ptx():
    assert b".entry multiply_few" in compiling.compile_modules([modules.NARROW], 990)[0]


@pytest.mark.slow
def test_a_failure_is_one_line():
    with pytest.raises(NoGpuError, match=r"^the kernels do not compile \(.+\); run pip .+$"):
        compiling.compile_modules([modules.matmul("Q9_9")], 86)


def test_a_module_is_compiled_once_for_each_kind_of_gpu(compiled):
    first, second, third = EVERY_MODULE[:3]
    images = compiling.images([first, second], 86, 12040)
    assert compiling.images([second, third, first], 86, 12040)[::2] == images[::-1]
    assert compiling.images([first], 75, 12040) != images[:1]
    assert compiled == [first, second, third, first]


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: b"", bytes.swapcase])
def test_a_damaged_file_is_compiled_again(compiled, damage):
    images = compiling.images([modules.ROWS], 86, 12040)
    (file,) = compiling.kernels_folder().iterdir()
    file.write_bytes(damage(file.read_bytes()))
    for _ in range(2):
        assert compiling.images([modules.ROWS], 86, 12040) == images
    assert len(compiled) == 2


def test_a_cache_that_cannot_be_written_only_costs_time(compiled, tmp_path):
    (tmp_path / "ouzel").write_text("in the way")
    assert compiling.images([modules.ROWS], 86, 0) == compiling.images([modules.ROWS], 86, 0)
    assert len(compiled) == 2
