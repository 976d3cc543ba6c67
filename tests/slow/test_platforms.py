"""The native tests pass when they are built for Windows and run under Wine."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build/windows"  # kept, so that only what has changed is compiled again
COMPILER = "x86_64-w64-mingw32-g++-posix"
# Windows aligns the stack to 16 bytes, and GCC spills wider vectors to it as if it were more.
FLAGS = "-O1 -Wa,-muse-unaligned-vector-move"


def require(*tools):
    if missing := [tool for tool in tools if not shutil.which(tool)]:
        pytest.skip(f"needs {' and '.join(missing)}")


@pytest.fixture(scope="module")
def windows_tests():
    require("cmake", "ninja", COMPILER)
    settings = [
        "-DOUZEL_TESTS=ON",
        f"-DPython_EXECUTABLE={sys.executable}",
        "-DCMAKE_SYSTEM_NAME=Windows",
        "-DCMAKE_SYSTEM_PROCESSOR=AMD64",
        f"-DCMAKE_CXX_COMPILER={COMPILER}",
        f"-DCMAKE_CXX_FLAGS={FLAGS}",
    ]
    subprocess.run(["cmake", "-S", ROOT, "-B", BUILD, "-G", "Ninja", *settings], check=True)
    subprocess.run(["cmake", "--build", BUILD], check=True)
    return BUILD / "native_tests.exe"


@pytest.fixture
def wine_environment():
    require("wine", "wineserver")
    if platform.machine() != "x86_64":
        pytest.skip("needs an x86-64 machine")
    environment = os.environ | {
        "WINEPREFIX": str(ROOT / "build/wine"),
        "WINEDEBUG": "-all",
        # Wine would offer to download .NET and a browser, and would add entries to the desktop.
        "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe=",
        "DISPLAY": "",
        "LC_ALL": "C.UTF-8",  # for file names
    }
    yield environment
    subprocess.run(["wineserver", "--kill"], env=environment)  # only the server of this prefix


def test_the_windows_build_needs_no_library_of_its_compiler(windows_tests):
    require("x86_64-w64-mingw32-objdump")
    headers = subprocess.check_output(["x86_64-w64-mingw32-objdump", "-p", windows_tests])
    assert b"DLL Name: KERNEL32.dll" in headers
    assert b"DLL Name: lib" not in headers


def test_the_native_tests_pass_under_wine(wine_environment, windows_tests, capfd):
    subprocess.run(["wine", windows_tests], env=wine_environment, timeout=600, check=True)
    assert " passed, 0 failed" in capfd.readouterr().out
