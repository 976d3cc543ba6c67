"""The process under the meter: a request as JSON on standard input, and its result on the output.

Whatever it imports or holds counts against the budget, so it knows only Ouzel's API.
"""

import dataclasses
import hashlib
import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import ouzel
from ouzel.diagnostics.bench.workload import SAMPLING

Result = dict[str, Any]


def disk_bytes() -> int:
    """What all the threads of this process have read from storage so far."""
    counts = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return int(counts["read_bytes"])


def generate(path: str, budget: str, prompt: list[Any], tokens: int, seed: int) -> Result:
    """`prompt` is ids or messages. Entry n of each series is taken as token n arrives."""
    with ouzel.load(path, memory=budget, speculate="off") as model:
        answer, read, unused, seconds = [], [disk_bytes()], [0], [time.perf_counter()]
        for piece in model.stream(prompt, max_tokens=tokens, seed=seed, **SAMPLING):
            answer.append(piece.token)
            read.append(disk_bytes())
            unused.append(model.engine.counters().unused_disk_bytes)
            seconds.append(time.perf_counter())
    if len(answer) != tokens:
        sys.exit(f"the answer ended after {len(answer)} of {tokens} tokens")
    stats = dataclasses.asdict(piece.stats)
    series = {"disk_bytes": read, "unused_bytes": unused, "seconds": seconds}
    return {"tokens": answer, "stats": stats, **series}


def logits(path: str, budget: str, prompt: list[int]) -> Result:
    """The first token runs alone beforehand, while no expert is cached."""
    with ouzel.load(path, memory=budget) as model:
        before, began = disk_bytes(), time.perf_counter()
        model.logits(prompt[:1])
        cost = {"token_bytes": disk_bytes() - before, "token_seconds": time.perf_counter() - began}
        rows = model.logits(prompt)
    are_sound = bool(np.isfinite(rows).all() and np.ptp(rows, axis=-1).all())
    return {"digest": hashlib.sha256(rows).hexdigest(), "are_sound": are_sound, **cost}


def plan(path: str) -> Result:
    """A refusal names the smallest budget, which takes the tokenizer and the plan to know."""
    try:
        ouzel.load(path, memory=1)
    except ouzel.BudgetError as refusal:
        return {"smallest_bytes": refusal.smallest_bytes}
    sys.exit("a budget of one byte was not refused")


if __name__ == "__main__":
    request = json.load(sys.stdin)
    work = {"generate": generate, "logits": logits, "plan": plan}[request.pop("work")]
    print(json.dumps(work(**request)))
