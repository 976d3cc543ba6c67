"""How well a step divides among threads: python -m benchmarks.threads FILE ...

Each model is resident. A parallel loop ends in a barrier, and threads claim its turns. The time
outside those loops, with Python's and the sampler's, is what only one thread can run.
"""

import argparse
import random
import time
from pathlib import Path

from benchmarks import targets
from benchmarks.budgets.anatomy import read_anatomy
from ouzel.backends.cpu import CpuBackend
from ouzel.diagnostics.bench.budgets import resident_budget
from ouzel.diagnostics.bench.workload import SAMPLING
from ouzel.llm.config import EngineConfig
from ouzel.llm.loading import load_model

PROMPT_TOKENS, DECODED_TOKENS = 512, 128
PROCESS_BYTES = 768 << 20

Totals = tuple[float, ...]  # loops, turns, seconds in the loops, and seconds in all


def show(work: str, before: Totals, after: Totals, steps: int, target: float) -> None:
    loops, turns, shared_seconds, seconds = (b - a for a, b in zip(before, after, strict=True))
    share = 1 - shared_seconds / seconds
    figures = f"{loops / steps:.0f} barriers, {turns / loops:.0f} turns each, {share:.1%} serial"
    targets.show(f"{work}: {figures}", f"under {target:.0%}", share < target)


def measure(path: Path) -> None:
    budget = resident_budget(PROCESS_BYTES, path.stat().st_size)
    config = EngineConfig(memory=budget, device="cpu", speculate="off")
    prompt = random.Random(1).choices(read_anatomy(path).ordinary_tokens, k=PROMPT_TOKENS)
    with load_model(path, config, preloads=False) as model:
        model.engine.preload(waits=True)
        backend = model.engine.core.runner.backend
        assert isinstance(backend, CpuBackend)
        totals = [(*backend.parallel_loops(), time.perf_counter())]
        for _ in model.stream(prompt, max_tokens=1 + DECODED_TOKENS, seed=1, **SAMPLING):
            totals.append((*backend.parallel_loops(), time.perf_counter()))
    print(path.name)
    show(f"a prompt of {PROMPT_TOKENS}", totals[0], totals[1], 1, target=0.01)
    show("a token", totals[1], totals[-1], DECODED_TOKENS, target=0.02)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.threads", usage=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    for file in parser.parse_args().files:
        measure(file)
    targets.finish()
