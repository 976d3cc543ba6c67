"""Builds Ouzel with scikit-build-core, and with Zig's Clang where no compiler is good enough."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable
from functools import wraps
from importlib.util import find_spec
from pathlib import Path
from typing import ParamSpec

from scikit_build_core import build

Arguments = ParamSpec("Arguments")
Settings = dict[str, str | list[str]] | None

HERE = Path(__file__).resolve().parent
ZIG = "ziglang==0.17.1"  # each release changes which flags it takes


def usual_compilers() -> list[str]:
    if sys.platform == "win32":  # where many a MinGW on PATH cannot link with Python
        return []
    if sys.platform == "darwin" and not succeeds("xcode-select", "--print-path"):
        return []  # without Apple's tools, `c++` only opens a window that offers them
    return ["c++", "g++", "clang++"]


def succeeds(*command: str | Path) -> bool:
    try:
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError:
        return False
    return result.returncode == 0


def builds_probe(compiler: str) -> bool:
    """`compiler` is a program or a command line, as in CXX."""
    command = [compiler] if shutil.which(compiler) else shlex.split(compiler)
    with tempfile.TemporaryDirectory() as folder:
        return succeeds(*command, "-std=c++20", HERE / "probe.cpp", "-o", Path(folder, "probe"))


def find_compiler() -> str | None:
    """The one that CXX names, or else the first on PATH, if it can build Ouzel."""
    named = os.environ.get("CXX")
    return next(filter(builds_probe, [named] if named else usual_compilers()), None)


def zig_target() -> str:
    """The oldest CPU and system of this Python's kind. Zig's own default is this very CPU."""
    machine = sysconfig.get_platform() if sys.platform == "win32" else platform.machine()
    cpu = {"win-amd64": "x86_64", "win-arm64": "aarch64", "arm64": "aarch64"}.get(machine, machine)
    linux = "linux-gnu.2.28" if platform.libc_ver()[0] == "glibc" else "linux-musl"
    system = {"win32": "windows-gnu", "darwin": "macos.11.0", "linux": linux}.get(sys.platform)
    return f"{cpu}-{system or 'native'}"


def zig_environment(target: str) -> dict[str, str]:
    """The variables that make CMake compile for `target` with the installed ziglang."""
    package = find_spec("ziglang")
    if not package or not package.origin:
        sys.exit(f"error: no compiler can build Ouzel; install {ZIG} for {sys.executable}")
    return {
        "CMAKE_TOOLCHAIN_FILE": str(HERE / "zig.cmake"),
        "CMAKE_GENERATOR": "Ninja",
        "OUZEL_ZIG": str(Path(package.origin).with_name("zig.exe" if os.name == "nt" else "zig")),
        "OUZEL_ZIG_TARGET": target,
    }


def requiring_zig(hook: Callable[[Settings], list[str]]) -> Callable[[Settings], list[str]]:
    def get_requires(config_settings: Settings = None) -> list[str]:
        if find_compiler():
            return hook(config_settings)
        os.environ["CMAKE_GENERATOR"] = "Ninja"  # so that Ninja is required too
        return [*hook(config_settings), ZIG]

    return get_requires


def compiling(hook: Callable[Arguments, str]) -> Callable[Arguments, str]:
    @wraps(hook)
    def compile_with_chosen(*arguments: Arguments.args, **options: Arguments.kwargs) -> str:
        if compiler := find_compiler():
            os.environ["CXX"] = compiler
        else:
            print("No C++ compiler here can build Ouzel, so Zig's Clang will.", flush=True)
            os.environ.update(zig_environment(zig_target()))
        return hook(*arguments, **options)

    return compile_with_chosen


if sys.platform == "win32":  # CMake's default there is Visual Studio, whatever CXX says
    os.environ["CMAKE_GENERATOR"] = "Ninja"

get_requires_for_build_wheel = requiring_zig(build.get_requires_for_build_wheel)
get_requires_for_build_editable = requiring_zig(build.get_requires_for_build_editable)
get_requires_for_build_sdist = build.get_requires_for_build_sdist
prepare_metadata_for_build_wheel = build.prepare_metadata_for_build_wheel
prepare_metadata_for_build_editable = build.prepare_metadata_for_build_editable
build_wheel = compiling(build.build_wheel)
build_editable = compiling(build.build_editable)
build_sdist = build.build_sdist
