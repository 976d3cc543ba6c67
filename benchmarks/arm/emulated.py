"""Builds this checkout for 64-bit Arm, with a Python to run it under qemu."""

import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

import nanobind

ROOT = Path(__file__).parents[2]
TOOLS = ("aarch64-linux-gnu-g++", "qemu-aarch64", "micromamba")
# Like an Apple M1, this CPU has dot products, and no matrix instructions.
QEMU = ("qemu-aarch64", "-cpu", "neoverse-n1", "-L", "/usr/aarch64-linux-gnu")

_VERSION = "{}.{}".format(*sys.version_info)
_CMAKE = Path(sys.executable).with_name("cmake")
_CROSS = {
    "CMAKE_SYSTEM_NAME": "Linux",
    "CMAKE_SYSTEM_PROCESSOR": "aarch64",
    "CMAKE_C_COMPILER": "aarch64-linux-gnu-gcc",
    "CMAKE_CXX_COMPILER": "aarch64-linux-gnu-g++",
    "CMAKE_BUILD_TYPE": "Release",
    "CMAKE_MAKE_PROGRAM": Path(sys.executable).with_name("ninja"),
}


def cross_build(source: Path, folder: Path, target: str, **settings: object) -> None:
    defines = [f"-D{key}={value}" for key, value in (_CROSS | settings).items()]
    _run(_CMAKE, "-S", source, "-B", folder, "-GNinja", *defines)
    _run(_CMAKE, "--build", folder, "--target", target)


@dataclass(frozen=True)
class ArmPython:
    """Everything lies in `folder`, where a later `install` does only what has changed."""

    folder: Path = ROOT / "build/arm"

    def install(self) -> None:
        prefix, packages = self.folder / "python", self.folder / "packages"
        if not prefix.exists():
            python = ("-c", "conda-forge", f"python={_VERSION}")
            _run("micromamba", "create", "-qy", "--platform=linux-aarch64", "-p", prefix, *python)
        if not packages.exists():
            needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
            platforms = [f"--platform=manylinux_2_{minor}_aarch64" for minor in (17, 28, 31, 34)]
            pip = (sys.executable, "-m", "pip", "install", "-q", "--only-binary=:all:")
            _run(*pip, *platforms, "--target", packages, *needed)
        cross_build(
            ROOT,
            self.folder / "module",
            "all",
            Python_EXECUTABLE=sys.executable,
            Python_INCLUDE_DIR=prefix / f"include/python{_VERSION}",
            nanobind_DIR=nanobind.cmake_dir(),
        )
        shutil.rmtree(packages / "ouzel", ignore_errors=True)
        shutil.copytree(
            ROOT / "src/ouzel", packages / "ouzel", ignore=shutil.ignore_patterns("*.so")
        )
        (module,) = (self.folder / "module").glob("_native*.so")
        shutil.copy(module, packages / "ouzel/_native.so")

    def command(self, *qemu_options: str) -> list[str]:
        python = str(self.folder / f"python/bin/python{_VERSION}")
        return [*QEMU, *qemu_options, "-E", f"PYTHONPATH={self.folder / 'packages'}", python]


def _run(*command: object) -> None:
    subprocess.run(list(map(str, command)), stdout=sys.stderr, check=True)
