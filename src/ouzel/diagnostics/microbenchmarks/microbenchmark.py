"""Runs a program on the CPU at any position, and times its steps."""

import time
from itertools import cycle, islice
from statistics import median
from typing import Self

import numpy as np

from ouzel.backends import Span, cpu
from ouzel.diagnostics.microbenchmarks.programs import SAMPLE_BYTES
from ouzel.graph import Program
from ouzel.llm.config import EngineConfig
from ouzel.llm.weightless import host_resources
from ouzel.memory import Layout, PageKind, page_count, take_inventory

MOST_ROWS = 32

_TIMING_SECONDS = 0.7
_FEWEST_STEPS, _MOST_STEPS = 3, 60


class Microbenchmark:
    """A back end with its trunk resident. A long context cycles through a few KV cache pages."""

    def __init__(
        self, program: Program, config: EngineConfig, context: int = 1, slots: int = 0
    ) -> None:
        inventory = take_inventory(program, float32_kv=config.kv_type == "float32")
        self.backend = backend = cpu.DEVICE.make_backend(program, inventory, host_resources(config))
        self._logits = np.empty((1, program.vocabulary), np.float32)
        activation_bytes = backend.activation_bytes(MOST_ROWS, 1)
        backend.open(activation_bytes + SAMPLE_BYTES + 2 * max(inventory.page_bytes))
        pools = tuple(min(slots, count) for count in inventory.expert_counts.values())
        backend.arrange(Layout(activation_bytes, len(inventory.tiles), pools))
        backend.preload(experts=True, progress=lambda _: None)

        self._pages: dict[PageKind, range] = {}
        for kind, nbytes in zip(PageKind, inventory.page_bytes, strict=True):
            wanted = 2 if kind == PageKind.RECURRENT else page_count(context)
            self._pages[kind] = range(max(2, min(wanted, SAMPLE_BYTES // 2 // (nbytes or 1))))
            for page in self._pages[kind] if nbytes else ():
                backend.commit_page(kind, page)
                np.asarray(backend.page_memory(kind, page)).fill(0)

    def step_seconds(self, rows: int, position: int = 0) -> float:
        return median(self.run_steps(rows, position))

    def run_steps(self, rows: int, position: int = 0) -> list[float]:
        """The seconds of each of several steps, at consecutive positions from `position` on."""
        times: list[float] = []
        while len(times) < (_MOST_STEPS if sum(times) < _TIMING_SECONDS else _FEWEST_STEPS):
            span = self._span(rows, position + len(times))
            began = time.perf_counter()
            self.backend.run([span], self._logits, lambda _: None)
            times.append(time.perf_counter() - began)
        return times

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.backend.close()

    def _span(self, rows: int, position: int) -> Span:
        end = position + rows
        full, window = (
            list(islice(cycle(self._pages[kind]), page_count(end)))
            for kind in (PageKind.FULL, PageKind.WINDOW)
        )
        return Span([0] * rows, position, 1, full, window, [(position, 0), (end, 1)])
