"""Running a request from cold, in a child process under the footprint meter."""

import json
import random
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import targets
from benchmarks.budgets.anatomy import read_anatomy
from ouzel.sizes import format_size, parse_size

DEFAULT_METER = (sys.executable, str(Path(__file__).parents[1] / "footprint.py"))

_CHILD = (sys.executable, "-B", "-P", str(Path(__file__).with_name("child.py")))
_OVER_BUDGET = 3  # the meter's exit status


class RunError(Exception):
    """The child or the meter gave no result."""


@dataclass(frozen=True)
class Run:
    result: dict[str, Any]  # the child's
    report: dict[str, Any]  # the meter's

    def bytes_a_token(self, first: int, last: int) -> float:
        """Read from disk for the generated tokens `first` to `last`, which count from 1."""
        return self._mean_step("disk_bytes", first, last)

    def unused_bytes_a_token(self, first: int, last: int) -> float:
        """Those of them that were read ahead for experts that were not picked."""
        return self._mean_step("unused_bytes", first, last)

    def tokens_a_second(self, first: int, last: int) -> float:
        return 1 / self._mean_step("seconds", first, last)

    def _mean_step(self, series: str, first: int, last: int) -> float:
        totals = self.result[series]
        return (totals[last] - totals[first - 1]) / (last - first + 1)


class Bench:
    """One model under one meter. Every run that has a budget shows whether it kept to it."""

    def __init__(
        self,
        path: Path,
        meter: Sequence[str] = DEFAULT_METER,
        seeds: Sequence[int] = (1,),
        tower: Path | None = None,
    ) -> None:
        self.path = path
        self.tower = tower  # the mmproj file beside it
        self.seeds = seeds
        self.anatomy = read_anatomy(path)
        self._meter = meter

    def generate(self, budget: str, prompt_tokens: int, tokens: int, seed: int = 1) -> Run:
        prompt = self._prompt(prompt_tokens, seed)
        run = self._run_within(budget, work="generate", prompt=prompt, tokens=tokens, seed=seed)
        speed, read = prompt_tokens * run.tokens_a_second(1, 1), run.bytes_a_token(1, 1)
        print(f"    prompt of {prompt_tokens}: {speed:.1f} tokens/s, {read / 1e9:.2f} GB read")
        if tokens > 1:
            print(
                f"    decode of {tokens - 1}: {run.tokens_a_second(2, tokens):.2f} tokens/s, "
                f"{run.bytes_a_token(2, tokens) / 1e6:.1f} MB a token, "
                f"hit rate {run.result['stats']['hit_rate']:.1%}"
            )
        return run

    def describe(self, budget: str, image: Path, tokens: int) -> Run:
        parts = [{"type": "image", "image": str(image)}, {"type": "text", "text": "Describe it."}]
        prompt = [{"role": "user", "content": parts}]
        run = self._run_within(budget, work="generate", prompt=prompt, tokens=tokens, seed=1)
        print(
            f"    the image and a prompt of {run.result['stats']['prompt_tokens']}: "
            f"{1 / run.tokens_a_second(1, 1):.1f} s; "
            f"decode of {tokens - 1}: {run.tokens_a_second(2, tokens):.2f} tokens/s"
        )
        return run

    def logits(self, budget: str, prompt_tokens: int) -> Run:
        return self._run_within(budget, work="logits", prompt=self._prompt(prompt_tokens, seed=1))

    def plan(self) -> Run:
        return self._run([], work="plan")

    def _prompt(self, length: int, seed: int) -> list[int]:
        return random.Random(seed).choices(self.anatomy.ordinary_tokens, k=length)

    def _run_within(self, budget: str, **request: Any) -> Run:
        mebibytes = parse_size(budget) / 2**20  # exact, and in a unit that the meter reads
        run = self._run(["--budget", f"{mebibytes}MiB"], budget=budget, **request)
        footprint = run.report["footprint_bytes"]
        figure = f"footprint {format_size(footprint)} ({footprint / 1e6:,.0f} MB)"
        targets.show(figure, budget, run.report["inside_budget"])
        return run

    def _run(self, flags: list[str], **request: Any) -> Run:
        files = [
            word for path in (self.path, self.tower) if path for word in ("--model", str(path))
        ]
        command = [*self._meter, *files, *flags, "--", *_CHILD]
        text = json.dumps({"path": str(self.path), **request})
        ended = subprocess.run(command, input=text, capture_output=True, text=True)
        lines = ended.stderr.splitlines()
        if ended.returncode not in (0, _OVER_BUDGET):
            complaints = [line for line in lines if not line.startswith("{")]
            raise RunError(complaints[-1] if complaints else f"exit status {ended.returncode}")
        return Run(json.loads(ended.stdout), json.loads(lines[-1]))
