"""Runs steps on the CPU."""

from collections.abc import Sequence
from functools import lru_cache

from ouzel import _native as native
from ouzel.backends.base import UNFUSED_CPU, Progress, Span, arithmetic_of
from ouzel.backends.core import CoreBackend, native_span
from ouzel.backends.cpu.lowering import Lowering
from ouzel.formats import Mirror
from ouzel.graph import Floats, Program, nodes
from ouzel.kernels import find_kernels
from ouzel.memory import Inventory, Layout, PageKind

_ROW_READER_BYTES = 2 << 20  # the stacks and buffers of the threads that read a table of n-grams


class CpuBackend(CoreBackend[native.Runtime]):
    def __init__(
        self, program: Program, inventory: Inventory, threads: int, mirrors: Sequence[Mirror] = ()
    ) -> None:
        self._kernels = find_kernels()
        self._lowering = Lowering(program, inventory, self._kernels, mirrors)
        super().__init__(program, self._lowering.files.paths, mirrors)
        self._threads = threads
        if program.all(nodes.HashNgrams):
            self.ram_bytes += _ROW_READER_BYTES
        self._activation_bytes = lru_cache(64)(self._lowering.program.activation_bytes)
        self.name = f"cpu-{self._kernels.name}" if self._kernels.has_fma else UNFUSED_CPU
        self.arithmetic = arithmetic_of(self.name)

    def activation_bytes(self, rows: int, output_rows: int) -> int:
        return self._activation_bytes(rows, output_rows)

    def arrange(self, layout: Layout) -> None:
        self._runtime.arrange(layout.activation_bytes, layout.resident_tiles, layout.slots)

    def preload_in_background(self, progress: Progress) -> None:
        self._runtime.load_in_background()

    def set_offload(self, offload: native.Offload | None) -> None:
        """Let a GPU help with large steps, which may then raise `OffloadFailure`."""
        self._runtime.set_offload(offload)

    def parallel_loops(self) -> tuple[int, int, float]:
        """Totals of the loops that several threads shared: their number, turns and seconds."""
        return self._runtime.parallel_loops()

    def table_reads(self) -> tuple[int, float]:
        """The part of the counters' disk bytes and seconds that went to a table of n-grams."""
        return self._runtime.table_reads()

    def draft(self, spans: Sequence[Span], logits: Floats, progress: Progress) -> None:
        with self._reading():
            self._runtime.draft(list(map(native_span, spans)), logits, progress)

    def page_memory(self, kind: PageKind, page: int) -> memoryview:
        return self._runtime.page_memory(kind, page).data

    def page_changed(self, kind: PageKind, page: int) -> None:
        """There is nothing to store, since `page_memory` gives the page itself."""

    def copy_page(self, kind: PageKind, source: int, target: int) -> None:
        self.page_memory(kind, target)[:] = self.page_memory(kind, source)

    def _make_runtime(self, limit_bytes: int) -> native.Runtime:
        program, storage = self._lowering.program, self._lowering.storage
        return native.Runtime(self._kernels, program, storage, limit_bytes, self._threads)
