"""Ouzel links for macOS and for Windows, and the Windows builds run under Wine."""

import json
import os
import platform
import shutil
import struct
import subprocess
import sys
import tomllib
from collections.abc import Callable
from pathlib import Path

import nanobind
import pytest

from native.toolchain.build_backend import HERE, ZIG
from ouzel.diagnostics.doctor.kernels import TESTED_DIGEST
from ouzel.diagnostics.kernel_checks.comparing import instruction_sets

pytestmark = pytest.mark.slow

Runner = Callable[..., bytes]

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build/windows"  # kept, so that only what has changed is compiled again
COMPILER = "x86_64-w64-mingw32-g++-posix"
# Windows aligns the stack to 16 bytes, and GCC spills wider vectors to it as if it were more.
FLAGS = "-O1 -Wa,-muse-unaligned-vector-move"
PYTHON = "{}.{}".format(*sys.version_info)  # CMake wants headers that match this interpreter
PIP = (sys.executable, "-m", "pip", "install", "-q", "--no-compile", "--only-binary=:all:")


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


def fetch_python(system: str) -> Path:
    """conda-forge's Python for a system. Like all that follows, it is kept for the next run."""
    require("micromamba")
    prefix = ROOT / "build/zig" / system / "python"
    if not prefix.exists():
        create = ["micromamba", "create", "-qy", f"--platform={system}", "-p", prefix]
        subprocess.run([*create, "-c", "conda-forge", f"python={PYTHON}"], check=True)
    return prefix


def fetch_zig() -> Path:
    folder = ROOT / "build/zig" / ZIG.replace("==", "-")
    if not folder.exists():
        subprocess.run([*PIP, "--target", folder, ZIG], check=True)
    return folder / "ziglang/zig"


def build_with_zig(folder: Path, target: str, **settings: object) -> None:
    """Builds the module as pip does on a machine without a compiler, but for another system."""
    require("cmake", "ninja")
    settings |= {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_TOOLCHAIN_FILE": HERE / "zig.cmake",
        "CMAKE_MAKE_PROGRAM": shutil.which("ninja"),
        "CMAKE_FIND_USE_SYSTEM_ENVIRONMENT_PATH": "OFF",  # so that it finds no binutils
        "CMAKE_FIND_USE_CMAKE_SYSTEM_PATH": "OFF",
        "OUZEL_ZIG": fetch_zig(),
        "OUZEL_ZIG_TARGET": target,
        "Python_EXECUTABLE": sys.executable,
        "nanobind_DIR": nanobind.cmake_dir(),
    }
    defines = [f"-D{key}={value}" for key, value in settings.items()]
    subprocess.run(["cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", *defines], check=True)
    subprocess.run(["cmake", "--build", folder], check=True)


class MachO:
    """The libraries that a program or library for macOS loads, and its symbols."""

    def __init__(self, path: Path) -> None:
        self._data = path.read_bytes()
        self.libraries: set[str] = set()
        self.defined: set[str] = set()
        self.unresolved: set[str] = set()  # which the linker found in no library

        magic, cpu, command_count = struct.unpack_from("<2I8xI", self._data)
        assert (magic, cpu) == (0xFEEDFACF, 0x0100000C), "not a Mach-O file for 64-bit Arm"
        at, load_dylib, symbol_table = 32, 0xC, 0x2
        for _ in range(command_count):
            command, size, first, count, strings = struct.unpack_from("<5I", self._data, at)
            if command == load_dylib:
                self.libraries.add(self._text(at + first))
            elif command == symbol_table:
                self._read_symbols(self._data[first : first + 16 * count], strings)
            at += size

    def _read_symbols(self, table: bytes, strings: int) -> None:
        in_section, undefined = (0x0E, 0x0F, 0x1E, 0x1F), 0x01  # other kinds are for debuggers
        for name, kind, library in struct.iter_unpack("<IB2xB8x", table):
            if kind in in_section:
                self.defined.add(self._text(strings + name))
            elif kind == undefined and library in (0, 0xFE):  # either means "any library"
                self.unresolved.add(self._text(strings + name))

    def _text(self, start: int) -> str:
        return self._data[start : self._data.index(0, start)].decode()


def test_the_module_links_for_apple_silicon() -> None:
    python = fetch_python("osx-arm64")
    folder = python.with_name("module")
    build_with_zig(
        folder,
        "aarch64-macos.11.0",
        CMAKE_SYSTEM_NAME="Darwin",
        CMAKE_SYSTEM_PROCESSOR="arm64",
        Python_INCLUDE_DIR=python / f"include/python{PYTHON}",
    )
    (path,) = folder.glob("_native*.so")
    module = MachO(path)
    assert module.libraries == {"/usr/lib/libSystem.B.dylib"}
    assert {"_PyInit__native", "__ZN5ouzel12kNeonKernelsE"} <= module.defined
    assert "_PyErr_Occurred" in module.unresolved
    assert not module.unresolved - MachO(python / f"bin/python{PYTHON}").defined


@pytest.fixture(scope="module")
def windows_python() -> Path:
    """A Python for Windows, in which this checkout and its dependencies are installed."""
    require(COMPILER)
    python = fetch_python("win-64")
    folder, packages = python.with_name("module"), python / "Lib/site-packages"
    build_with_zig(
        folder,
        "x86_64-windows-gnu",
        CMAKE_SYSTEM_NAME="Windows",
        CMAKE_SYSTEM_PROCESSOR="AMD64",
        Python_INCLUDE_DIR=python / "include",
        Python_LIBRARY=python / f"libs/python{PYTHON.replace('.', '')}.lib",
    )
    if not (packages / "numpy").exists():
        needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
        subprocess.run([*PIP, "--platform=win_amd64", "--target", packages, *needed], check=True)
    shutil.rmtree(packages / "ouzel", ignore_errors=True)
    shutil.copytree(ROOT / "src/ouzel", packages / "ouzel", ignore=shutil.ignore_patterns("*.so"))
    (module,) = folder.glob("_native*.so")  # named for the Python that runs the build
    shutil.copy(module, packages / "ouzel/_native.pyd")
    source, library = Path(__file__).with_name("process_prng.cpp"), python / "bcryptprimitives.dll"
    subprocess.run([COMPILER, "-shared", "-static", source, "-o", library], check=True)
    return python / "python.exe"


@pytest.fixture
def on_windows(wine_environment: dict[str, str], windows_python: Path) -> Runner:
    """Runs that Python with some arguments, and gives what it prints."""
    # NumPy needs more of the C library than Wine's has, and this Python brings Microsoft's.
    wine_environment["WINEDLLOVERRIDES"] += ";ucrtbase=n,b"

    def run(*arguments: str | Path) -> bytes:
        command = ["wine", windows_python, *arguments]
        result = subprocess.run(
            command, env=wine_environment, input=b"", capture_output=True, timeout=600
        )
        assert result.returncode == 0, (result.stdout + result.stderr).decode(errors="replace")
        return result.stdout

    # Wine claims to be Windows 7, which Python's packages have left behind.
    subprocess.run(["wine", "winecfg", "-v", "win10"], env=wine_environment, check=True)
    return run


def test_the_windows_module_gives_the_tested_digest(on_windows: Runner, tmp_path: Path) -> None:
    report = json.loads(on_windows("-m", "ouzel", "doctor", f"Z:{tmp_path}", "--json"))
    digests = {name: checked["digest"] for name, checked in report["kernels"]["sets"].items()}
    assert digests == dict.fromkeys(instruction_sets(), TESTED_DIGEST)


def test_the_windows_module_gives_the_same_answer(on_windows: Runner, mixed_gguf: Path) -> None:
    run = ["-m", "ouzel", "run", "--raw", "--json", "--max-tokens=8", "--seed=1", "--ignore-eos"]
    expected = json.loads(subprocess.check_output([sys.executable, *run, mixed_gguf, "abc"]))
    assert json.loads(on_windows(*run, f"Z:{mixed_gguf}", "abc"))["tokens"] == expected["tokens"]
