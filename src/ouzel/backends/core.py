"""What the two back ends on the native core share. It turns the core's failures into our errors."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np

from ouzel import _native as native
from ouzel.backends.base import Counters, ExpertMap, Helper, Picks, Progress, Span
from ouzel.errors import ModelError, OuzelError, ReadError
from ouzel.formats import Mirror
from ouzel.graph import Floats, NgramHash, Program
from ouzel.memory import PageKind
from ouzel.memory.inventory import stored_layers
from ouzel.options import spell

_COMPARED_BYTES = 1 << 30  # of a mirror, compared at load; the rest is compared as it is read

_Runtime = TypeVar("_Runtime", native.Runtime, native.GpuRuntime)

_log = logging.getLogger("ouzel")


class GpuError(OuzelError):
    """A call to the GPU's driver has failed."""


@contextmanager
def native_failures() -> Iterator[None]:
    try:
        yield
    except native.ReadFailure as failure:
        raise ReadError(str(failure)) from None
    except native.ThreadFailure as failure:
        remedy = f"lower {spell('threads')}, or raise `ulimit -u`"
        raise OuzelError(f"the system refuses threads ({failure}); {remedy}") from None
    except native.GpuFailure as failure:
        cause, remedy = str(failure), f"use {spell('device', 'cpu')}"
        if cause.startswith("cannot pin"):
            remedy = f"lower {spell('memory')}"
        elif cause == "out of memory":
            remedy = f"lower {spell('gpu_memory')}, or close other programs that use it"
        raise GpuError(f"the GPU failed ({cause}); {remedy}") from None


def native_span(span: Span) -> native.Span:
    """It points to the images' values, so `span` must outlive it."""
    result = native.Span(*span[:-1])
    for image in span.images:
        native.add_image(result, *image)
    return result


def native_hash(by: NgramHash) -> native.NgramHash:
    token_map = [] if by.token_map is None else by.token_map.tolist()
    hashing = (by.multipliers, by.starts, by.counts, by.boundary, by.restarts)
    return native.NgramHash(*hashing, token_map)


class CoreBackend(Generic[_Runtime]):
    _runtime: _Runtime  # from `open` until `close`
    ram_bytes = page_copy_bytes = 0

    def __init__(self, program: Program, paths: Sequence[Path], mirrors: Sequence[Mirror]) -> None:
        self._experts_by_layer = [op.count for op in stored_layers(program)]
        self.paths = paths  # of the files that it reads
        self._has_mirrors = bool(mirrors)
        self._has_warned = False

    @property
    def helper(self) -> Helper | None:
        return None

    def open(self, limit_bytes: int) -> None:
        with self._reading():
            self._runtime = self._make_runtime(limit_bytes)
        if self._has_mirrors:
            _log.info("comparing the mirror with the model")
        try:
            self._runtime.compare_mirrors(_COMPARED_BYTES, lambda _: None)
        except native.ReadFailure as failure:
            self.close()
            raise ModelError(str(failure)) from None

    def commit_page(self, kind: PageKind, page: int) -> None:
        self._runtime.commit_page(kind, page)

    def decommit_page(self, kind: PageKind, page: int) -> None:
        self._runtime.decommit_page(kind, page)

    def preload(self, *, experts: bool, progress: Progress) -> None:
        with self._reading():
            self._runtime.load(experts, progress)

    def preload_in_background(self, progress: Progress) -> None:
        self.preload(experts=True, progress=progress)

    def run(
        self, spans: Sequence[Span], logits: Floats, progress: Progress, picks: Picks | None = None
    ) -> None:
        native_spans = list(map(native_span, spans))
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

    def _make_runtime(self, limit_bytes: int) -> _Runtime:
        raise NotImplementedError

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Wraps a native call that reads weights. It warns once if direct I/O is refused."""
        with native_failures():
            yield
        if not self._has_warned and (files := self._runtime.buffered_files):
            self._has_warned = True
            path = self.paths[files[0]]
            _log.warning("direct I/O is refused for %s, so it is read through buffers", path)
