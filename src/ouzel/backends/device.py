"""A kind of device, such as the CPU or an NVIDIA GPU. Each is the `DEVICE` of a module here."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from ouzel.backends.base import DeviceBackend
from ouzel.errors import OuzelError
from ouzel.formats import Mirror
from ouzel.graph import Op, Program
from ouzel.memory import Inventory, Needs, Plan


class NoGpuError(OuzelError):
    """A GPU cannot be used. `on_best_device` adds the CPU to the message as a remedy."""


class HostResources(NamedTuple):
    """What a back end may use."""

    threads: int
    mirrors: Sequence[Mirror] = ()
    budget_bytes: int | None = None  # of RAM, if it was given
    is_named: bool = True  # the device was asked for by name, and not as `auto`
    context: int | None = None  # if it was given


class GpuBandwidths(NamedTuple):
    name: str  # of the GPU
    link_bytes_per_second: float  # of PCIe
    bytes_per_second: float  # of its own memory


class Device(ABC):
    name: ClassVar[str]  # the value of `--device`, and the name of its module
    ops: ClassVar[frozenset[type[Op]]]  # a model with any other op runs on the CPU
    is_helper: ClassVar[bool] = False  # a GPU that gives the CPU's bits, and leaves it the decoding

    def require_present(self, host: HostResources) -> None:  # noqa: B027
        """Raise NoGpuError if the machine has no such device. It runs before any model is read."""

    def require_worthwhile(self, inventory: Inventory, host: HostResources) -> None:  # noqa: B027
        """Raise NoGpuError if `auto` should pass the device over for this model."""

    def least_spare_bytes(self, inventory: Inventory, host: HostResources) -> int:
        """The RAM that a budget must leave beside the process, or the two checks above refuse."""
        return 0

    def require_supported(self, program: Program) -> None:
        lacking = (
            self._exceeded_limit(op) if type(op) in self.ops else f"the op {type(op).__name__}"
            for op in program.ops
        )
        if features := dict.fromkeys(filter(None, lacking)):
            raise NoGpuError(f"the GPU back end lacks what this model has: {', '.join(features)}")

    @abstractmethod
    def make_backend(
        self, program: Program, inventory: Inventory, host: HostResources
    ) -> DeviceBackend:
        """Make a back end, which holds no weights and no pools until it is opened."""

    def ram_needs(self, needs: Needs) -> Needs:
        """What a model needs of RAM on this device, given its `needs` on the CPU."""
        return needs

    def plan(
        self, ram: Plan, backend: Any, budget_bytes: int | None, context: int | None, longest: int
    ) -> Plan:
        """Add the device's own memory, with its budget, to the plan for RAM."""
        return ram

    def measure_bandwidths(self, budget_bytes: int | None = None) -> GpuBandwidths | None:
        """Those that limit decoding on the device's GPU. None if the CPU decodes."""
        return None

    def used_gpu_bytes(self) -> int | None:
        """The GPU memory that this process uses, if that can be known."""
        return None

    def race_speedups(self, threads: int) -> dict[str, float]:
        """How many times as fast a helper makes each kind of work. Empty if it is not raced."""
        return {}

    def _exceeded_limit(self, op: Op) -> str | None:
        """Describe any size or option of a supported op that its kernel cannot handle."""
        return None


def device_named(name: str) -> Device:
    device: Device = import_module(f"ouzel.backends.{name}").DEVICE
    return device


def device_cache_folder() -> Path:
    """Where devices keep what they could find again. Raises RuntimeError if there is no home."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ouzel")
