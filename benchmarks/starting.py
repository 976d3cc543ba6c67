"""The time from starting `ouzel run` to its first token: python -m benchmarks.starting PEER TWINS

The model is the Gemma twin, and the prompt is short.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from benchmarks import targets
from benchmarks.twin.folder import TwinFolder

BUDGETS, ROUNDS = ("4GiB", "8GiB", "17GiB"), 3
PROMPT = "What is the capital of Norway?"


def first_token_seconds(path: Path, budget: str) -> float:
    command = [sys.executable, "-m", "ouzel", "run", str(path), PROMPT, "--memory", budget]
    began = time.perf_counter()
    with subprocess.Popen(
        [*command, "--max-tokens", "1", "--temperature", "0"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as process:
        assert process.stdout is not None
        process.stdout.read(1)
        seconds = time.perf_counter() - began
        process.communicate()
    if process.returncode:
        sys.exit(f"`ouzel run` failed in {budget}")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.starting", usage=__doc__)
    parser.add_argument("peer", type=Path)
    parser.add_argument("twins", type=Path)
    args = parser.parse_args()
    path = TwinFolder(args.twins, args.peer).get("gemma")
    rounds = [[first_token_seconds(path, budget) for budget in BUDGETS] for _ in range(ROUNDS)]
    smallest, *larger = zip(*rounds, strict=True)
    print(f"  {BUDGETS[0]}: {median(smallest):.1f} s")
    for budget, seconds in zip(BUDGETS[1:], larger, strict=True):
        ratio = median(own / first for own, first in zip(seconds, smallest, strict=True))
        figure = f"{budget}: {median(seconds):.1f} s, {ratio:.2f} times as long"
        targets.show(figure, "at most 1", ratio <= 1)


if __name__ == "__main__":
    main()
    targets.finish()
