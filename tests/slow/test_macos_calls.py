"""The native code for macOS, built on Linux against stand-ins for what only macOS has."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux" or not shutil.which("g++"), reason="needs GCC"),
]

NATIVE = Path(__file__).parents[2] / "native"
STAND_INS = Path(__file__).parent / "macos"
SOURCES = """platform/file platform/region platform/thread platform/posix/posix platform/posix/macos
    runtime/bandwidth runtime/thread_pool tests/main tests/platform_test"""
APPLE_HEADERS = ["mach/mach_traps.h", "mach/thread_switch.h", "mach/vm_inherit.h", "pthread/qos.h"]
WRAPPED = ["fcntl", "fstatfs", "madvise", "msync", "sched_yield"]


def test_the_code_for_macos_makes_the_right_calls(tmp_path):
    for name in APPLE_HEADERS:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    sources = [STAND_INS / "calls_test.cpp", *(NATIVE / f"{name}.cpp" for name in SOURCES.split())]
    includes = [f"-I{NATIVE}", f"-I{tmp_path}", "-include", STAND_INS / "darwin.h"]
    linking = ["-pthread", *(f"-Wl,--wrap={name}" for name in WRAPPED), "-o", tmp_path / "tests"]
    subprocess.run(["g++", "-std=c++20", *includes, *sources, *linking], check=True)
    result = subprocess.run([tmp_path / "tests"], capture_output=True, text=True, timeout=60)
    assert " passed, 0 failed" in result.stdout
