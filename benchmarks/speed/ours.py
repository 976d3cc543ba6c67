"""Ouzel's side, through the parts of `ouzel bench`."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.budgets.anatomy import read_anatomy
from benchmarks.speed.slow_drive import SlowDrive
from benchmarks.speed.work import Work
from ouzel import OuzelError
from ouzel.child import Child
from ouzel.diagnostics.bench.budgets import resident_budget
from ouzel.diagnostics.bench.measuring import Probe
from ouzel.diagnostics.bench.results import Machine, Run
from ouzel.diagnostics.bench.session import Session
from ouzel.diagnostics.bench.workload import Workload
from ouzel.llm.config import EngineConfig
from ouzel.sizes import parse_size

_PROCESS_BYTES = 768 << 20  # ample for the interpreter, a tokenizer and any row's state
_DISK_PROBE_SECONDS = 2


class Ours:
    """A budget of None is one in which the model is resident."""

    def __init__(self, path: Path, threads: int) -> None:
        self._path, self._config = path, EngineConfig(threads=threads, device="cpu")
        self._env: dict[str, str] = {}

    @contextmanager
    def reading_from(self, drive: SlowDrive | None) -> Iterator[None]:
        with TemporaryDirectory() as folder:
            self._env = drive.environment(Path(folder)) if drive else {}
            try:
                yield
            finally:
                self._env = {}

    def open(self, budget: str | None) -> Child[Session]:
        return Child(Session, self._path, self._config, self._budget_bytes(budget), env=self._env)

    def machine(self, budget: str | None) -> Machine:
        """Fresh for each run, since a shared machine's speed drifts."""
        disk_seconds = _DISK_PROBE_SECONDS if budget else 0.1
        with Child(Probe, self._path, self._config, env=self._env) as probe:
            return probe.call(Probe.machine, self._budget_bytes(budget), disk_seconds)

    def run(self, work: Work, budget: str | None, seed: int) -> Run:
        machine = self.machine(budget)
        with self.open(budget) as session:
            run = self.run_in(session, work, machine, seed)
        if budget is None and run.decode.hit_rate < 1:
            raise OuzelError(f"Ouzel was not resident: its hit rate was {run.decode.hit_rate:.1%}")
        return run

    def run_in(self, session: Child[Session], work: Work, machine: Machine, seed: int) -> Run:
        """The same seed gives the same prompt, which a session then has in its cache."""
        workload = Workload(
            prompt_tokens=work.prompt_tokens,
            warmup_tokens=work.warmup_tokens,
            decode_tokens=work.decode_tokens or 1,
            seed=seed,
        )
        prompt = random.Random(seed).choices(self._ordinary_tokens, k=work.prompt_tokens)
        return session.call(Session.measure, workload, machine, prompt)

    @cached_property
    def _ordinary_tokens(self) -> list[int]:
        return read_anatomy(self._path).ordinary_tokens

    def _budget_bytes(self, budget: str | None) -> int:
        if budget is None:
            return resident_budget(_PROCESS_BYTES, self._path.stat().st_size)
        return parse_size(budget)
