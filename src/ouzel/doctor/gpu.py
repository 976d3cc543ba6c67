"""The GPUs that are present. This release computes on none of them."""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from ouzel.doctor.cpu import cpu_name
from ouzel.doctor.finding import Finding
from ouzel.errors import OuzelError

_PATIENCE_SECONDS = 10
_QUERY = ("--query-gpu=name,memory.total,driver_version", "--format=csv,noheader")


@dataclass(frozen=True)
class Gpus(Finding):
    devices: list[str]
    is_used: bool = False

    def describe(self) -> Iterator[str]:
        yield from self.devices or ["no NVIDIA or Apple GPU found"]
        yield "this release computes on the CPU only"


def check_gpu() -> Gpus:
    if sys.platform == "darwin" and (chip := cpu_name()).startswith("Apple"):
        return Gpus([f"{chip}, which shares the CPU's memory"])
    tool = shutil.which("nvidia-smi")
    return Gpus(_ask_nvidia(tool) if tool else [])


def _ask_nvidia(tool: str) -> list[str]:
    answer = subprocess.run(
        [tool, *_QUERY], capture_output=True, errors="replace", timeout=_PATIENCE_SECONDS
    )
    if answer.returncode:
        cause = (answer.stdout + answer.stderr).strip().partition("\n")[0] or "no message"
        raise OuzelError(f"nvidia-smi failed ({cause}); this release does not need the GPU")
    rows = re.findall(r"^(.+), (.+), (.+)$", answer.stdout, re.M)
    return [f"{name}, {memory}, driver {driver}" for name, memory, driver in rows]
