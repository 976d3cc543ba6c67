"""Runs steps on the native core, and turns its failures into our errors."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

import numpy as np

from ouzel import _native as native
from ouzel.backends.base import Counters, ExpertMap, Picks, Progress, Span
from ouzel.backends.cpu.lowering import Lowering
from ouzel.errors import ModelError, OuzelError, ReadError, RequestError
from ouzel.formats import Mirror
from ouzel.graph import Floats, Program, nodes
from ouzel.memory import Inventory, Layout, PageKind

_COMPARED_BYTES = 1 << 30  # of a mirror, at once; the rest is compared as it is read

_log = logging.getLogger("ouzel")


def find_kernels() -> native.Kernels:
    """The best instruction set of this CPU, or the one that OUZEL_KERNELS names."""
    available = {kernels.name: kernels for kernels in native.available_kernels()}
    name = os.environ.get("OUZEL_KERNELS") or next(iter(available))
    if name not in available:
        raise RequestError(f"OUZEL_KERNELS is {name!r}; this CPU runs {' and '.join(available)}")
    return available[name]


@contextmanager
def native_failures() -> Iterator[None]:
    try:
        yield
    except native.ReadFailure as failure:
        raise ReadError(str(failure)) from None
    except native.ThreadFailure as failure:
        message = f"the system refuses threads ({failure}); lower --threads, or raise `ulimit -u`"
        raise OuzelError(message) from None


class CpuBackend:
    _runtime: native.Runtime  # from `open` until `close`

    def __init__(
        self, program: Program, inventory: Inventory, threads: int, mirrors: Sequence[Mirror] = ()
    ) -> None:
        self._kernels = find_kernels()
        self._lowering = Lowering(program, inventory, self._kernels, mirrors)
        self._threads = threads
        self._experts_by_layer = [op.count for op in program.all(nodes.Experts)]
        self._has_mirrors = bool(mirrors)
        self._has_warned = False
        self._activation_bytes = lru_cache(64)(self._lowering.program.activation_bytes)
        self.name = f"cpu-{self._kernels.name}"

    def activation_bytes(self, rows: int, output_rows: int) -> int:
        return self._activation_bytes(rows, output_rows)

    def open(self, limit_bytes: int) -> None:
        program, storage = self._lowering.program, self._lowering.storage
        with self._reading():
            self._runtime = native.Runtime(
                self._kernels, program, storage, limit_bytes, self._threads
            )
        if self._has_mirrors:
            _log.info("comparing the mirror with the model")
        try:
            self._runtime.compare_mirrors(_COMPARED_BYTES, lambda _: None)
        except native.ReadFailure as failure:
            self.close()
            raise ModelError(str(failure)) from None

    def arrange(self, layout: Layout) -> None:
        self._runtime.arrange(*layout)

    def commit_page(self, kind: PageKind, page: int) -> None:
        self._runtime.commit_page(kind, page)

    def decommit_page(self, kind: PageKind, page: int) -> None:
        self._runtime.decommit_page(kind, page)

    def page_memory(self, kind: PageKind, page: int) -> memoryview:
        return self._runtime.page_memory(kind, page).data

    def preload(self, *, experts: bool, progress: Progress) -> None:
        with self._reading():
            self._runtime.load(experts, progress)

    def run(
        self, spans: Sequence[Span], logits: Floats, progress: Progress, picks: Picks | None = None
    ) -> None:
        native_spans = [native.Span(*span) for span in spans]
        words = None if picks is None else picks[..., None].view(np.int32)
        with self._reading():
            self._runtime.run(native_spans, logits, progress, words)

    def counters(self) -> Counters:
        return Counters(*self._runtime.counters())

    def expert_map(self) -> ExpertMap:
        uses = np.empty((3, sum(self._experts_by_layer)), np.uint32)
        self._runtime.write_uses(uses)
        return ExpertMap(self._experts_by_layer, uses[0] > 0, uses[1], uses[2])

    def close(self) -> None:
        del self._runtime

    def disown(self) -> None:
        self._runtime.disown()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        with native_failures():
            yield
        if not self._has_warned and (files := self._runtime.buffered_files):
            self._has_warned = True
            path = self._lowering.files[files[0]]
            _log.warning("direct I/O is refused for %s, so it is read through buffers", path)
