"""Runs steps on a GPU."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ouzel import _native as native
from ouzel.backends.base import Progress, Span
from ouzel.backends.core import CoreBackend, native_failures, native_span
from ouzel.backends.cuda import compiling
from ouzel.backends.cuda.driver import Gpu
from ouzel.backends.cuda.lowering import Lowering
from ouzel.backends.held import HeldLogits
from ouzel.backends.storage import Files
from ouzel.formats import Mirror
from ouzel.graph import Floats, Program
from ouzel.kernels import find_kernels
from ouzel.memory import Inventory, Layout, PageKind

# What the driver comes to hold after the context has been measured: modules, graphs and queues.
_DRIVER_GPU_BYTES = 24 << 20
_DRIVER_RAM_BYTES = 48 << 20
_GRANULE_BYTES = 2 << 20  # to which each pool on the GPU is rounded up
_POOLS = 11  # on the GPU, besides the pools of experts
_PINNED_BYTES_A_BYTE = 512  # pinned RAM that costs one byte of the GPU's page tables


class _HeldRow(NamedTuple):
    runtime: native.GpuRuntime
    row: int
    size: int

    def fetch(self) -> Floats:
        logits = np.empty((1, self.size), np.float32)
        with native_failures():
            self.runtime.read_logits(self.row, logits)
        return logits.reshape(-1)

    def draw(
        self, kernels: native.Kernels, filters: native.Filters, seed: int, position: int
    ) -> int | None:
        with native_failures():
            return self.runtime.draw(kernels, self.row, filters, seed, position)


class CudaBackend(CoreBackend[native.GpuRuntime]):
    def __init__(
        self,
        program: Program,
        inventory: Inventory,
        gpu: Gpu,
        mirrors: Sequence[Mirror] = (),
        threads: int = 0,
    ) -> None:
        """With `threads`, the CPU computes those missing experts that it is sooner done with."""
        files = Files()
        self.gpu, self._threads = gpu, threads
        self._inventory, self._vocabulary = inventory, program.vocabulary
        self._lowering = Lowering(program, inventory, files, find_kernels() if threads else None)
        self._storage = files.storage(program, inventory, mirrors)
        super().__init__(program, files.paths, mirrors)
        self._page = np.empty(max(inventory.page_bytes), np.uint8)  # takes memory once it is used
        self.name = f"cuda-sm{gpu.capability}"
        self.arithmetic = f"{self.name} {gpu.driver_version}"  # drivers may round differently
        self.ram_bytes = _DRIVER_RAM_BYTES + self._lowering.program.ram_bytes(self._storage)
        self.page_copy_bytes = self._page.nbytes

    def gpu_bytes(self, ram_budget_bytes: int) -> int:
        """Bytes of GPU memory that it needs outside its pools, and beside the CUDA context."""
        pinned_bytes = min(ram_budget_bytes, self._inventory.weight_bytes)
        return (
            _DRIVER_GPU_BYTES
            + self.gpu.most_threads * max(m.spilled_bytes for m in self._lowering.modules)
            + self._lowering.constants.nbytes
            + self._lowering.program.gpu_bytes(self._storage)
            + (_POOLS + len(self._inventory.expert_counts)) * _GRANULE_BYTES
            + pinned_bytes // _PINNED_BYTES_A_BYTE
        )

    def activation_bytes(self, rows: int, output_rows: int) -> int:
        return self._lowering.program.activation_bytes(rows, output_rows)

    def arrange(self, layout: Layout) -> None:
        with native_failures():
            self._runtime.arrange(*layout)

    def assume_link(self, bytes_per_second: float) -> None:
        """Divide misses between PCIe and the CPU by this speed, in place of the measured one."""
        self._runtime.assume_link(bytes_per_second)

    def draft(self, spans: Sequence[Span], logits: Floats, progress: Progress) -> None:
        self.run_holding(spans, progress, is_draft=True)
        with native_failures():
            self._runtime.read_logits(0, logits)

    def run_holding(
        self, spans: Sequence[Span], progress: Progress, *, is_draft: bool = False
    ) -> list[HeldLogits]:
        with self._reading():
            self._runtime.run_holding(list(map(native_span, spans)), is_draft, progress)
        rows = range(sum(span.outputs for span in spans))
        return [_HeldRow(self._runtime, row, self._vocabulary) for row in rows]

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
            gpu.context,
            program,
            self._storage,
            images,
            constants,
            gpu.total_bytes,
            find_kernels(),
            self._threads,
        )
