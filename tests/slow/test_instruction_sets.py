"""The instruction sets that this CPU lacks pass the native tests on an emulator."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ouzel import _native

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="needs Linux on x86-64"
    ),
]

ROOT = Path(__file__).parents[2]
NATIVE_SETS = [kernels.name for kernels in _native.available_kernels()]
VNNI_SETS = ["avx512-vnni", "avx-vnni"]
# CMake and Ninja are installed beside the interpreter.
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

# Runs pytest with another build of the native module.
PYTEST_WITH_MODULE = """
import importlib.util, sys, pytest
spec = importlib.util.spec_from_file_location("ouzel._native", sys.argv[1])
sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
spec.loader.exec_module(module)
sys.exit(pytest.main(sys.argv[2:]))
"""


def run(*command):
    result = subprocess.run(
        command, cwd=ROOT, env=os.environ | {"PATH": PATH}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def need(*tools):
    for tool in tools:
        if not shutil.which(tool, path=PATH):
            pytest.skip(f"needs {tool}")


def build(name, **settings):
    """Builds in a folder that later runs reuse, and with little optimization, to be quick."""
    need("cmake", "ninja")
    folder = ROOT / "build" / name
    usual = {"CMAKE_CXX_FLAGS": "-O1", "OUZEL_TESTS": "ON", "Python_EXECUTABLE": sys.executable}
    settings = usual | settings
    run("cmake", "-B", folder, "-GNinja", *(f"-D{key}={value}" for key, value in settings.items()))
    run("cmake", "--build", folder)
    return folder


def build_vnni(**settings):
    is_emulated = not set(VNNI_SETS) <= set(NATIVE_SETS)
    if "avx2" not in NATIVE_SETS:
        pytest.skip("needs a CPU with AVX2")
    if is_emulated and not Path("/usr/include/simde/x86/avx512/dpbusd.h").exists():
        pytest.skip("needs SIMDe 0.7.4 or later (libsimde-dev)")
    sets = "avx512;avx_vnni"
    return build("vnni", OUZEL_INSTRUCTION_SETS=sets, OUZEL_SIMDE=is_emulated, **settings)


def sets_that_pass(*command):
    (line,) = (line for line in run(*command).splitlines() if line.startswith("instruction sets:"))
    return line.split()[2:]


@pytest.fixture(scope="module")
def arm_tests():
    need("aarch64-linux-gnu-g++", "qemu-aarch64")
    folder = build(
        "aarch64",
        CMAKE_SYSTEM_NAME="Linux",
        CMAKE_SYSTEM_PROCESSOR="aarch64",
        CMAKE_CXX_COMPILER="aarch64-linux-gnu-g++",
        CMAKE_EXE_LINKER_FLAGS="-static",
    )
    return folder / "native_tests"


@pytest.mark.parametrize(
    ("cpu", "sets"), [("neoverse-n1", ["neon", "portable"]), ("cortex-a72", ["portable"])]
)
def test_arm_passes_with_and_without_dot_products(arm_tests, cpu, sets):
    assert sets_that_pass("qemu-aarch64", "-cpu", cpu, arm_tests) == sets


def test_the_vnni_kernels_pass():
    assert sets_that_pass(build_vnni() / "native_tests") == [*VNNI_SETS, "portable"]


def test_the_vnni_kernels_match_numpy():
    nanobind = pytest.importorskip("nanobind")
    folder = build_vnni(OUZEL_TESTS="OFF", nanobind_DIR=nanobind.cmake_dir())
    (module,) = folder.glob("_native*.so")
    files = [f"tests/backends/test_{name}.py" for name in ("ops", "affine", "minifloats")]
    chosen = ["-m", "", "-k", "vnni", *files]
    report = run(sys.executable, "-c", PYTEST_WITH_MODULE, module, "-v", *chosen)
    assert all(f"[{name}" in report for name in VNNI_SETS)


def test_no_set_is_offered_that_linux_does_not_report():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    needs = {"avx512-vnni": "avx512_vnni", "avx-vnni": "avx_vnni", "avx2": "avx2"}
    assert NATIVE_SETS[:-1] == [name for name in needs if name in NATIVE_SETS]
    assert all(needs[name] in flags for name in NATIVE_SETS[:-1])


def test_neon_shares_no_function_with_the_portable_set(arm_tests):
    """Of two copies the linker keeps either, and a CPU without dot products cannot run NEON's."""
    (kernels,) = arm_tests.parent.glob("**/neon/kernels.cpp.o")
    symbols = run("aarch64-linux-gnu-nm", "--demangle", kernels).splitlines()
    shared = [symbol for symbol in symbols if " W " in symbol]
    assert shared
    assert [symbol for symbol in shared if "Neon" not in symbol] == []
