"""Whether reading ahead pays on Granite under a budget: python -m benchmarks.prefetch PEER

Two processes, with and without prefetch, decode the same answer and take turns token by token.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import ouzel
from benchmarks import granite, targets
from ouzel.child import Child
from ouzel.diagnostics.bench.workload import SAMPLING
from ouzel.graph import passes

BUDGETS = ("320MiB", "512MiB")
WARMUP_TOKENS, TOKENS, PARTS = 20, 600, 5
QUESTION = "Explain in detail how a steam engine works, and tell its history."


class Decoder:
    def __init__(self, path: Path, budget: str, prefetches: bool) -> None:
        if not prefetches:
            passes.add_prefetches = lambda program: program
        self._model = ouzel.load(path, memory=budget, speculate="off")
        messages = [{"role": "user", "content": QUESTION}]
        self._stream = self._model.stream(messages, seed=1, **SAMPLING)

    def step(self) -> tuple[float, int]:
        """The seconds that a token takes, and the bytes that it reads."""
        before, began = self._model.engine.counters(), time.perf_counter()
        next(self._stream)
        return time.perf_counter() - began, self._model.engine.counters().since(before).disk_bytes


def compare(path: Path, budget: str) -> None:
    with Child(Decoder, path, budget, False) as plain, Child(Decoder, path, budget, True) as ahead:
        costs = np.empty((WARMUP_TOKENS + TOKENS, 2, 2))  # [token, process, seconds or bytes]
        for token, cost in enumerate(costs):
            # The second may find its bytes in a cache below the file system, so they swap places.
            for side in (token % 2, 1 - token % 2):
                cost[side] = (plain, ahead)[side].call(Decoder.step)
    parts = costs[WARMUP_TOKENS:].reshape(PARTS, -1, 2, 2).sum(1)
    ratios, (without, with_prefetches) = parts[:, 0, 0] / parts[:, 1, 0], parts.sum(0)
    speed, nbytes = without[0] / with_prefetches[0], with_prefetches[1] / without[1]
    figure = (
        f"{budget}: {speed:.3f} times the speed ({ratios.min():.2f} to {ratios.max():.2f} in "
        f"{PARTS} parts), for {nbytes:.2f} times the bytes"
    )
    targets.show(figure, "over 1", speed > 1)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("peer", type=Path)
    path = granite.gguf_path(parser.parse_args().peer, "Q4_K_M")
    for budget in BUDGETS:
        compare(path, budget)


if __name__ == "__main__":
    from benchmarks import prefetch  # by which name a child can find Decoder

    prefetch.main()
    targets.finish()
