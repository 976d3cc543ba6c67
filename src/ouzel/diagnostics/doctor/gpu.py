"""The GPUs that are present, and whether Ouzel would compute on one."""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from ouzel.backends.cuda import find_gpu
from ouzel.backends.device import NoGpuError, device_named
from ouzel.backends.offload import OffloadDevice
from ouzel.diagnostics.doctor.cpu import cpu_name
from ouzel.diagnostics.doctor.finding import Finding
from ouzel.diagnostics.doctor.helper import HelperCheck, check_helper
from ouzel.diagnostics.doctor.kernels import CheckResults, check_set
from ouzel.errors import OuzelError
from ouzel.llm.loading import considered_gpus
from ouzel.sizes import format_size

_TIMEOUT_SECONDS = 10
_QUERY = ("--query-gpu=name,memory.total,driver_version", "--format=csv,noheader")
_SLOW_PCIE_BYTES_PER_SECOND = 5e9  # four lanes of PCIe 3.0 give less, and eight give more


@dataclass(frozen=True, kw_only=True)
class Card:
    """The GPU that CUDA would compute on."""

    name: str
    compute_capability: str
    free_bytes: int
    total_bytes: int
    link_bytes_per_second: float  # of PCIe
    memory_bytes_per_second: float


@dataclass(frozen=True)
class Gpus(Finding):
    devices: list[str]
    is_used: bool = False
    reason: str | None = None  # why no GPU is used
    card: Card | None = None
    kernels: CheckResults | None = None
    helpers: list[HelperCheck] = field(default_factory=list)
    auto: str = "cpu"  # the device that `auto` takes, if the model and the budget allow
    passed_over: dict[str, str] = field(default_factory=dict)  # why it does not take each of these

    @property
    def is_broken(self) -> bool:
        return bool(self.kernels and self.kernels.failures)

    def describe(self) -> Iterator[str]:
        yield from self.devices or ([] if self.card or self.helpers else ["no usable GPU found"])
        if card := self.card:
            lead = "Ouzel computes on the " if self.auto == "cuda" else ""
            yield f"{lead}{card.name}, compute capability {card.compute_capability}"
            yield (
                f"{format_size(card.free_bytes)} free of {format_size(card.total_bytes)}; "
                f"memory {card.memory_bytes_per_second / 1e9:,.0f} GB/s, "
                f"PCIe {card.link_bytes_per_second / 1e9:.1f} GB/s"
            )
        if self.kernels:
            yield f"kernels: {self.kernels}"
        for helper in self.helpers:
            yield from helper.describe()
            api = helper.device.title()
            if helper.device == self.auto:
                yield f"--device auto lets {api} help with prompts, unless the budget is tight"
            elif not helper.reason:
                yield f"--device auto takes {api} where {self.auto} cannot run a model"
            elif self.is_used:
                yield f"--device auto passes {api} over, as {helper.reason}"
        if self.reason:
            yield f"Ouzel computes on the CPU, as {self.reason}"

    def advise(self) -> Iterator[str]:
        has_nvidia = bool(self.devices or self.card) and sys.platform != "darwin"
        if self.is_broken:
            yield "Answers from the GPU may be wrong. Use --device cpu, and report this block."
        elif has_nvidia and (reason := self.passed_over.get("cuda")):
            yield f"The GPU {'does not decode' if self.is_used else 'is idle'}, as {reason}."
        elif self.card and self.card.link_bytes_per_second < _SLOW_PCIE_BYTES_PER_SECOND:
            yield (
                "PCIe to the GPU is slow, and every expert that is not there must cross it. "
                "Move the card to a slot with more lanes, or compare `ouzel bench --device cpu`."
            )
        for helper in self.helpers:
            yield from helper.advise()


def check_gpu() -> Gpus:
    names, card, kernels, helpers = considered_gpus(), None, None, []
    reasons: dict[str, str] = {}
    for name in names:
        try:
            if isinstance(device := device_named(name), OffloadDevice):
                helpers.append(helper := check_helper(device))
                reasons |= {name: helper.reason} if helper.reason else {}
            else:
                card = _measure_card()
                kernels = check_set("GPU")
        except NoGpuError as error:
            reasons[name] = str(error)
    auto = next((name for name in names if name not in reasons), "cpu")
    reason = ", and ".join(reasons.values()) or "OUZEL_GPUS names no GPU"
    is_used = auto != "cpu"
    found = Gpus([], is_used, None if is_used else reason, card, kernels, helpers, auto, reasons)
    try:
        return replace(found, devices=_list_devices())
    except OuzelError as error:
        if card or helpers:
            return found
        raise OuzelError(f"{error}; Ouzel computes on the CPU, as {found.reason}") from None


def _measure_card() -> Card:
    gpu = find_gpu()
    free_bytes = min(gpu.total_bytes, gpu.held_bytes() + gpu.free_bytes)  # without our own context
    pcie, memory = gpu.bandwidths()
    return Card(
        name=gpu.name,
        compute_capability=f"{gpu.capability / 10:.1f}",
        free_bytes=free_bytes,
        total_bytes=gpu.total_bytes,
        link_bytes_per_second=pcie,
        memory_bytes_per_second=memory,
    )


def _list_devices() -> list[str]:
    if sys.platform == "darwin" and (chip := cpu_name()).startswith("Apple"):
        return [f"{chip}, which shares the CPU's memory"]
    if not (tool := shutil.which("nvidia-smi")):
        return []
    answer = subprocess.run(
        [tool, *_QUERY], capture_output=True, errors="replace", timeout=_TIMEOUT_SECONDS
    )
    if answer.returncode:
        cause = (answer.stdout + answer.stderr).strip().partition("\n")[0] or "no message"
        raise OuzelError(f"nvidia-smi failed ({cause})")
    rows = re.findall(r"^(.+), (.+), (.+)$", answer.stdout, re.M)
    return [f"{name}, {memory}, driver {driver}" for name, memory, driver in rows]
