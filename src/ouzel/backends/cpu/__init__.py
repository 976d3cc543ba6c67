"""The CPU, on which the native core runs every op."""

from ouzel.backends.cpu.backend import CpuBackend
from ouzel.backends.device import Device, HostResources
from ouzel.graph import Program, nodes
from ouzel.memory import Inventory

__all__ = ["DEVICE", "CpuBackend", "CpuDevice"]


class CpuDevice(Device):
    name = "cpu"
    ops = frozenset(getattr(nodes, name) for name in nodes.__all__)

    def make_backend(
        self, program: Program, inventory: Inventory, host: HostResources
    ) -> CpuBackend:
        return CpuBackend(program, inventory, host.threads, host.mirrors)


DEVICE = CpuDevice()
