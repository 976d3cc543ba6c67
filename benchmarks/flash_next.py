"""What is new in Qwen3.8-Flash-Next, on a twin: python -m benchmarks.flash_next TWIN.gguf [ROW ...]

routes    how local the twin's routes are, beside a study of the real model
table     the wait for the table of n-grams. A twin of fewer layers overstates its share
depth     decoding at a depth of 32,000. The KV cache is random, so selected blocks lie far apart

The twin must fit in memory, but for its table.
"""

import argparse
import random
import time
from collections import OrderedDict
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import mean, median

import numpy as np

from benchmarks import targets
from ouzel.backends import Span
from ouzel.backends.base import PICK, Picks
from ouzel.backends.cpu import CpuBackend
from ouzel.formats import open_checkpoint
from ouzel.graph import nodes
from ouzel.memory import Layout, PageKind, page_count, take_inventory
from ouzel.memory.limits import default_threads
from ouzel.models import record_model

PROMPT_ROWS, ROUTED_ROWS, TOKENS = 2048, 512, 48
SHALLOW, DEEP = 2_000, 32_000
CACHED_SHARE = 0.22  # of the experts, as in the study


class Resident:
    """The twin on the CPU, with every weight in memory. Each step is of new random tokens."""

    def __init__(self, path: Path) -> None:
        self.program = program = record_model(open_checkpoint(path)).program
        inventory = take_inventory(program, float32_kv=False)
        self.backend = backend = CpuBackend(program, inventory, default_threads())
        backend.open(1 << 34)
        slots = tuple(inventory.expert_counts.values())
        backend.arrange(
            Layout(backend.activation_bytes(PROMPT_ROWS, 1), len(inventory.tiles), slots)
        )
        backend.preload(experts=True, progress=lambda _: None)
        for page in range(2):
            backend.commit_page(PageKind.RECURRENT, page)
        self._pages, chance = range(page_count(DEEP + TOKENS)), np.random.default_rng(0)
        for page in self._pages:
            backend.commit_page(PageKind.FULL, page)
            halves = np.asarray(backend.page_memory(PageKind.FULL, page)).view(np.float16)
            halves[:] = chance.standard_normal(len(halves), np.float32)
        self._steps, self._logits = 0, np.empty((1, program.vocabulary), np.float32)

    def step(self, position: int, rows: int = 1, picks: Picks | None = None) -> tuple[float, float]:
        """The step's seconds, and those of them that it waited for the table."""
        self._steps += 1
        states = [(position, self._steps % 2), (position + rows, 1 - self._steps % 2)]
        tokens = random.choices(range(self.program.vocabulary), k=rows)
        span = Span(tokens, position, 1, self._pages[: page_count(position + rows)], (), states)
        (_, waited), began = self.backend.table_reads(), time.perf_counter()
        self.backend.run([span], self._logits, lambda _: None, picks)
        return time.perf_counter() - began, self.backend.table_reads()[1] - waited


def routes(twin: Resident) -> None:
    layers = twin.program.all(nodes.Experts)
    picks = np.zeros((ROUTED_ROWS, len(layers), layers[0].inputs[1].width), PICK)
    twin.step(0, ROUTED_ROWS, picks)
    by_layer = picks["expert"].swapaxes(0, 1).tolist()
    shared = mean(len({*a} & {*b}) / len(a) for rows in by_layer for a, b in pairwise(rows))
    figure = f"neighbouring tokens share {shared:.0%} of their experts"
    targets.show(figure, "the study's 32% to 40%", 0.32 <= shared <= 0.4)
    hits = mean(map(partial(_lru_hits, slots=round(CACHED_SHARE * layers[0].count)), by_layer))
    figure = f"LRU hits {hits:.0%} with {CACHED_SHARE:.0%} cached"
    targets.show(figure, "within 5 points of the study's 83%", abs(hits - 0.83) <= 0.05)


def _lru_hits(rows: list[list[int]], slots: int) -> float:
    """Once the first fifth of the rows has filled the cache."""
    cache, hits = OrderedDict[int, None](), []
    for expert in (expert for row in rows for expert in row):
        hits.append(expert in cache)
        cache[expert] = None
        cache.move_to_end(expert)
        if len(cache) > slots:
            cache.popitem(last=False)
    return mean(hits[len(hits) // 5 :])


def table(twin: Resident) -> None:
    def show(name: str, steps: list[tuple[float, float]], most: float) -> None:
        seconds, waited = np.mean(steps, 0)
        figure = (
            f"{name} waits {1e3 * waited:.3f} of {1e3 * seconds:.1f} ms, {waited / seconds:.2%}"
        )
        targets.show(figure, f"under {most:.0%}", waited / seconds < most)

    show(f"a prompt of {PROMPT_ROWS}", [twin.step(0, PROMPT_ROWS)], 0.05)
    show("a token", [twin.step(PROMPT_ROWS + index) for index in range(TOKENS)], 0.03)


def depth(twin: Resident) -> None:
    pairs = [[twin.step(at + index)[0] for at in (SHALLOW, DEEP)] for index in range(TOKENS)]
    shallow, deep = map(median, zip(*pairs, strict=True))
    figure = f"a token takes {1e3 * shallow:.1f} ms at {SHALLOW} and {1e3 * deep:.1f} at {DEEP}"
    targets.show(f"{figure}: {shallow / deep:.0%} of the speed", "80%", shallow / deep >= 0.8)


ROWS = {"routes": routes, "table": table, "depth": depth}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.flash_next", usage=__doc__)
    parser.add_argument("twin", type=Path)
    parser.add_argument("rows", nargs="*", default=list(ROWS))
    args = parser.parse_args()
    if unknown := [name for name in args.rows if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]}; use one of: {' '.join(ROWS)}")
    random.seed(0)
    twin = Resident(args.twin)
    for name in args.rows:
        print(name, flush=True)
        ROWS[name](twin)


if __name__ == "__main__":
    main()
    targets.finish()
