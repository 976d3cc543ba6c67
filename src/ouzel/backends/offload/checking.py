"""Compares a GPU with the CPU, and races them. It runs in a `Child`, since a driver may crash."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from ouzel import _native as native
from ouzel.backends.base import Counters, Span
from ouzel.backends.cpu import CpuBackend
from ouzel.backends.device import NoGpuError
from ouzel.backends.offload.cases import TOKENS, Case, CaseBuilder
from ouzel.backends.offload.gpu import KERNELS, Counts, Facts, Gpu
from ouzel.graph import Floats
from ouzel.memory import Layout, PageKind, page_count, take_inventory
from ouzel.memory.process import release_free_memory

_COMPARING_LANE_BYTES = 1 << 20  # so small that an op takes several jobs
_RACING_LANE_BYTES = 24 << 20
_LIMIT_BYTES = 256 << 20
_LAP_SECONDS, _LAPS = 0.1, 3  # a GPU takes a while to reach its full clock


class Lap(NamedTuple):
    """Multiplications a second, in one kind of work."""

    work: str
    cpu: float
    with_gpu: float


class _Outcome(NamedTuple):
    results: Floats
    work: Counters


@contextmanager
def _gpu_failures() -> Iterator[None]:
    try:
        yield
    except native.OffloadFailure as failure:
        raise NoGpuError(str(failure)) from None


class GpuChecker:
    @_gpu_failures()
    def __init__(self, api: str) -> None:
        self._gpu = Gpu(api)
        self._compiled: set[str] = set()

    def facts(self) -> Facts:
        return self._gpu.facts

    @_gpu_failures()
    def compare(self, folder: Path) -> dict[str, bool]:
        """Whether the GPU gives the CPU's bits, for each case."""
        builder = CaseBuilder(folder / "comparisons")
        cases = list(builder.comparisons())
        builder.save()
        offload = self._start(KERNELS, _COMPARING_LANE_BYTES, is_alone=True)
        return {case.name: _agrees(case, offload) for case in cases}

    @_gpu_failures()
    def race(self, folder: Path, threads: int) -> list[Lap]:
        builder = CaseBuilder(folder / "races")
        cases = list(builder.races())
        builder.save()
        offload = self._start(("multiply", "attend"), _RACING_LANE_BYTES, is_alone=False)
        return [_race(case, offload, threads) for case in cases]

    def _start(self, kernels: Iterable[str], lane_bytes: int, *, is_alone: bool) -> native.Offload:
        """A driver's compiler takes much of the memory that a check may have."""
        for kernel in kernels:
            if kernel not in self._compiled:
                self._gpu.start([kernel], _COMPARING_LANE_BYTES)
                self._compiled.add(kernel)
            release_free_memory()
        return self._gpu.start((), lane_bytes, is_alone=is_alone)


def _agrees(case: Case, offload: native.Offload) -> bool:
    before = Counts(*offload.counts())
    with _opened(case, threads=1) as run:
        try:  # first, so that it meets experts as they lie in the file, and then interleaved
            actual = run(offload).results.copy()
        except native.OffloadDifference:
            return False
        expected = run(None).results
    after = Counts(*offload.counts())
    # Equal results would prove nothing if the CPU had computed both.
    has_declined = after.declined_tasks > before.declined_tasks
    has_worked = has_declined if case.has_hazards else after.gpu_tasks > before.gpu_tasks
    return has_worked and np.array_equal(actual.view(np.uint32), expected.view(np.uint32))


def _race(case: Case, offload: native.Offload, threads: int) -> Lap:
    def speed(helper: native.Offload | None) -> float:
        """In the ops that a GPU helps with. Reading the inputs is not timed."""
        end = time.perf_counter() + _LAP_SECONDS
        seconds: list[float] = []
        while not seconds or time.perf_counter() < end:
            work = run(helper).work
            seconds.append(work.trunk_seconds + work.expert_seconds + work.attention_seconds)
        return case.multiplications / median(seconds)

    with _opened(case, threads) as run:
        alone, helped = zip(*((speed(None), speed(offload)) for _ in range(_LAPS)), strict=True)
    return Lap(case.name, max(alone), max(helped))


@contextmanager
def _opened(case: Case, threads: int) -> Iterator[Callable[[native.Offload | None], _Outcome]]:
    """Gives a function that computes the case's results, with or without a GPU."""
    inventory = take_inventory(case.program, float32_kv=case.float32_kv)
    backend, rows = CpuBackend(case.program, inventory, threads), case.step_ends[-1]
    results = np.empty((rows, case.program.vocabulary), np.float32)
    tokens, pages = [row * (row + 1) // 2 % TOKENS for row in range(rows)], range(page_count(rows))

    def run(offload: native.Offload | None) -> _Outcome:
        backend.set_offload(offload)
        before = backend.counters()
        for start, end in pairwise([0, *case.step_ends]):
            span = Span(tokens[start:end], start, end - start, pages, pages)
            backend.run([span], results[start:end], lambda _: None)
        return _Outcome(results, backend.counters().since(before))

    backend.open(_LIMIT_BYTES)
    with closing(backend):
        slots = tuple(inventory.expert_counts.values())
        backend.arrange(Layout(backend.activation_bytes(rows, rows), len(inventory.tiles), slots))
        for kind in PageKind:
            for page in pages if inventory.page_bytes[kind] else ():
                backend.commit_page(kind, page)
        yield run
