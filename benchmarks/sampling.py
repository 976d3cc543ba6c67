"""The time to draw one token from a vocabulary of 262,144.

    python -m benchmarks.sampling

Flat logits are the hard case: a filter can discard little at a glance.
"""

import time
from dataclasses import replace
from statistics import median
from typing import Any

import numpy as np

from benchmarks import targets
from ouzel.engine.rules import GenerationRules
from ouzel.engine.sampler import Sampler
from ouzel.engine.sampling_params import SamplingParams
from ouzel.kernels import find_kernels

VOCABULARY, DRAWS, HISTORY_TOKENS = 262_144, 300, 4000
TARGET_MS = 1.0
SETTINGS: dict[str, dict[str, Any]] = {
    "greedy": {"temperature": 0},
    "no filter": {},
    "top-k 40": {"top_k": 40},
    "top-k 100,000": {"top_k": 100_000},
    "top-p 0.95": {"top_p": 0.95},
    "top-p 0.1": {"top_p": 0.1},
    "min-p 0.05": {"min_p": 0.05},
    "everything": {
        "top_k": 64,
        "top_p": 0.95,
        "min_p": 0.05,
        "repetition_penalty": 1.1,
        "presence_penalty": 0.5,
    },
}


def draw_ms(settings: dict[str, Any], spread: float) -> float:
    rng = np.random.default_rng(0)
    params = replace(SamplingParams(temperature=1, seed=0), **settings)
    sampler = Sampler(
        params,
        rng.integers(VOCABULARY, size=HISTORY_TOKENS).tolist(),
        GenerationRules(),
        find_kernels(),
    )
    seconds = []
    for position in range(DRAWS):
        logits = rng.standard_normal(VOCABULARY, np.float32) * spread
        began = time.perf_counter()
        sampler.draw(logits, position)
        seconds.append(time.perf_counter() - began)
    return 1000 * median(seconds)


def main() -> None:
    print(f"median ms      peaked   flat  target {TARGET_MS}")
    for name, settings in SETTINGS.items():
        peaked, flat = draw_ms(settings, 4), draw_ms(settings, 0.3)
        print(
            f"{name:14} {peaked:6.2f} {flat:6.2f}  {targets.verdict(max(peaked, flat) < TARGET_MS)}"
        )


if __name__ == "__main__":
    main()
    targets.finish()
