"""Runs steps on a GPU."""

from collections.abc import Sequence

import numpy as np

from ouzel import _native as native
from ouzel.backends.base import Progress, Span
from ouzel.backends.core import CoreBackend, native_failures
from ouzel.backends.cuda import compiling
from ouzel.backends.cuda.driver import Gpu
from ouzel.backends.cuda.lowering import Lowering
from ouzel.backends.storage import Files
from ouzel.formats import Mirror
from ouzel.graph import Floats, Program
from ouzel.memory import Inventory, Layout, PageKind

# What the driver comes to hold after the context has been measured: modules, graphs and queues.
_DRIVER_GPU_BYTES = 24 << 20
_DRIVER_RAM_BYTES = 48 << 20
_GRANULE_BYTES = 2 << 20  # to which each pool on the GPU is rounded up
_POOLS = 10  # on the GPU, besides the pools of experts
_PINNED_BYTES_A_BYTE = 512  # pinned RAM that costs one byte of the GPU's page tables


class CudaBackend(CoreBackend[native.GpuRuntime]):
    def __init__(
        self, program: Program, inventory: Inventory, gpu: Gpu, mirrors: Sequence[Mirror] = ()
    ) -> None:
        files = Files()
        self.gpu = gpu
        self._inventory = inventory
        self._lowering = Lowering(program, inventory, files)
        self._storage = files.storage(program, inventory, mirrors)
        super().__init__(program, files.paths, mirrors)
        self._page = np.empty(max(inventory.page_bytes), np.uint8)  # takes memory once it is used
        self.name = f"cuda-sm{gpu.capability}"
        self.arithmetic = f"{self.name} {gpu.driver_version}"  # drivers may round differently
        self.ram_bytes = _DRIVER_RAM_BYTES + self._lowering.program.ram_bytes(self._storage)
        self.page_copy_bytes = self._page.nbytes

    def gpu_bytes(self, ram_budget_bytes: int) -> int:
        """Bytes of GPU memory that the process needs outside its pools."""
        pinned_bytes = min(ram_budget_bytes, self._inventory.weight_bytes)
        return (
            self.gpu.held_bytes()
            + _DRIVER_GPU_BYTES
            + self._lowering.constants.nbytes
            + (_POOLS + len(self._inventory.expert_counts)) * _GRANULE_BYTES
            + pinned_bytes // _PINNED_BYTES_A_BYTE
        )

    def activation_bytes(self, rows: int, output_rows: int) -> int:
        return self._lowering.program.activation_bytes(rows, output_rows)

    def arrange(self, layout: Layout) -> None:
        with native_failures():
            self._runtime.arrange(*layout)

    def draft(self, spans: Sequence[Span], logits: Floats, progress: Progress) -> None:
        raise AssertionError("a program with an MTP head is refused before it is lowered")

    def page_memory(self, kind: PageKind, page: int) -> memoryview:
        with native_failures():
            self._runtime.read_page(kind, page, self._page)
        return self._page[: self._inventory.page_bytes[kind]].data

    def page_changed(self, kind: PageKind, page: int) -> None:
        with native_failures():
            self._runtime.write_page(kind, page, self._page)

    def copy_page(self, kind: PageKind, source: int, target: int) -> None:
        with native_failures():
            self._runtime.copy_page(kind, source, target)

    def disown(self) -> None:
        super().disown()
        self.gpu.disown()

    def _make_runtime(self, limit_bytes: int) -> native.GpuRuntime:
        """Addresses are reserved by the GPU's size, not by the limit: no pool can outgrow it."""
        gpu, lowering = self.gpu, self._lowering
        images = compiling.images(lowering.modules, gpu.capability, gpu.driver_version)
        program, constants = lowering.program, lowering.constants
        return native.GpuRuntime(
            gpu.context, program, self._storage, images, constants, gpu.total_bytes
        )
