"""The processor: what it is, what it can do, and how much of it we may use."""

import os
import platform
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module

from ouzel.diagnostics.doctor.finding import Finding
from ouzel.memory import limits
from ouzel.memory.cores import sysctl
from ouzel.memory.sysfs import read_text

# The CPU features that kernels use, by NumPy's names. ASIMDDP is Arm's dot product.
_FEATURES = (
    "SSE42", "AVX", "AVX2", "FMA3", "F16C", "AVX512F", "AVX512VL", "AVX512BW", "AVX512DQ",
    "AVX512VNNI", "NEON", "ASIMDDP", "SVE",
)  # fmt: skip


@dataclass(frozen=True)
class Cpu(Finding):
    name: str
    architecture: str
    features: list[str]
    cpus: int
    usable_cpus: int
    threads: int  # the default of --threads
    is_translated: bool  # whether Rosetta runs this process

    def describe(self) -> Iterator[str]:
        yield f"{self.name} ({self.architecture}{', under Rosetta' if self.is_translated else ''})"
        yield " ".join(self.features) or "no vector features"
        yield f"{self.usable_cpus} of {self.cpus} CPUs usable; --threads defaults to {self.threads}"

    def advise(self) -> Iterator[str]:
        if self.is_translated:
            yield (
                "This Python is built for Intel, and Rosetta translates it. Install an arm64 "
                "Python, and Ouzel in that, to get the NEON kernels."
            )
        if self.usable_cpus < self.cpus:
            yield (
                f"A quota or an affinity mask leaves Ouzel {self.usable_cpus} of {self.cpus} CPUs. "
                "For faster prompts, raise it (with Docker, --cpus or --cpuset-cpus)."
            )


def check_cpu() -> Cpu:
    has = import_module("numpy._core._multiarray_umath").__cpu_features__
    return Cpu(
        name=cpu_name(),
        architecture=platform.machine(),
        features=[feature for feature in _FEATURES if has.get(feature)],
        cpus=os.cpu_count() or 1,
        usable_cpus=limits.usable_cpus(),
        threads=limits.default_threads(),
        is_translated=sys.platform == "darwin" and any(sysctl("sysctl.proc_translated", 4)),
    )


def cpu_name() -> str:
    if sys.platform == "win32":
        import winreg

        place = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"
        name = platform.processor()  # only a family and a model number
        with suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, place) as key:
            name = str(winreg.QueryValueEx(key, "ProcessorNameString")[0])
    elif sys.platform == "darwin":
        name = sysctl("machdep.cpu.brand_string", 256).rstrip(b"\0").decode()
    else:  # on Arm, only some boards have a name here
        found = re.search(r"^(?:model name|Model)\s*:(.+)", read_text("proc/cpuinfo"), re.M)
        name = found[1] if found else ""
    return " ".join(name.split()) or "unnamed"
