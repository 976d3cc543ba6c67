"""The ways in which a row is measured. Each gives the figures of every round."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import asdict
from typing import Any

from benchmarks.speed.ours import Ours
from benchmarks.speed.peer import PROGRAM, Flags, Grid, Peers, StepTiming, combinations, only
from benchmarks.speed.slow_drive import SlowDrive
from benchmarks.speed.work import Work
from ouzel.child import Child
from ouzel.diagnostics.bench.results import Run
from ouzel.diagnostics.bench.session import Session
from ouzel.formats import drop_from_page_cache

Round = dict[str, Any]

_IDLE_SECONDS = 3


class Contest:
    """Both engines on one file. `winners` has the best peer and flags, once a round found them."""

    def __init__(self, peers: Peers, winners: dict[Work, Flags]) -> None:
        self._peers = peers
        self._ours = Ours(peers.path, peers.threads)
        self._winners = winners
        self._timings: dict[
            tuple[Work, int], StepTiming
        ] = {}  # rows with the same work share these

    def alternate(
        self, work: Work, budget: str | None, grid: Grid | None, seed: int, drive: SlowDrive | None
    ) -> Round:
        """One round, with one process at a time. Without a grid, no peer runs."""
        if grid is not None and (work, seed) not in self._timings:
            timing = self._peers.best(work, self._narrowed(work, grid))
            self._timings[work, seed], self._winners[work] = timing, timing.flags
        if budget is not None:
            self._cool()
        with self._ours.reading_from(drive):
            run = self._ours.run(work, budget, seed)
        figures = _figures(work, run, self._timings.get((work, seed)))
        if drive:
            needed = run.decode.disk_bytes_per_token - run.decode.unused_disk_bytes_per_token
            waited = run.decode.seconds_per_token["disk_wait"]
            figures["hidden_share"] = 1 - waited / (needed / drive.bytes_per_second)
        return figures

    def at_depth(self, work: Work, grid: Grid, rounds: int) -> list[Round]:
        """Each engine keeps its process and its long prompt, so this is for small models."""
        machine, results = self._ours.machine(None), []
        with ExitStack() as stack:
            session = stack.enter_context(self._ours.open(None))
            self._ours.run_in(session, work, machine, seed=1)
            rivals = [
                stack.enter_context(closing(self._peers.in_turns(work, flags, rounds)))
                for flags in combinations(self._narrowed(work, grid))
            ]
            for _ in range(rounds):
                timings = {rival: next(rival) for rival in rivals}
                winner = max(rivals, key=lambda rival: timings[rival].tokens_per_second)
                rivals, self._winners[work] = [winner], timings[winner].flags
                run = self._ours.run_in(session, work, machine, seed=1)
                results.append(_figures(work, run, timings[winner]))
        return results

    def from_cold(self, work: Work, budget: str, grid: Grid, seed: int) -> Round:
        """Every step counts, the first too. A peer has all the machine for its page cache."""
        steps = Work(0, decode_tokens=work.prompt_tokens + work.decode_tokens)
        attempts = []
        for flags in combinations(self._narrowed(work, grid)):
            self._cool()
            began = time.perf_counter()
            attempts.append((self._peers.best(steps, only(flags), mapped=True), _since(began)))
        timing, peer_seconds = max(attempts, key=lambda attempt: attempt[0].tokens_per_second)
        self._winners[work] = timing.flags

        self._cool()
        machine, began = self._ours.machine(budget), time.perf_counter()
        with self._ours.open(budget) as session:
            run = self._ours.run_in(session, work, machine, seed)
        speed = steps.decode_tokens / (run.first_token_seconds + run.decode.seconds)
        return _figures(work, run, timing) | {
            "ouzel_tokens_per_second": speed,
            "ratio": speed / timing.tokens_per_second,
            "ouzel_process_seconds": _since(began),
            "peer_process_seconds": peer_seconds,
        }

    def side_by_side(self, work: Work, rounds: int) -> list[Round]:
        """Two engines, each with all the threads, against one. The slower one stops the clock."""
        machine = self._ours.machine(None)

        def speed(sessions: list[Child[Session]], seed: int) -> float:
            began = time.perf_counter()
            list(pool.map(lambda one: self._ours.run_in(one, work, machine, seed), sessions))
            return len(sessions) * (1 + work.decode_tokens) / _since(began)

        results = []
        with ThreadPoolExecutor(2) as pool, self._ours.open(None) as a, self._ours.open(None) as b:
            speed([a, b], 0)  # to warm up
            for seed in range(1, rounds + 1):
                alone, both = speed([a], seed), speed([a, b], seed)
                figures = {"alone_tokens_per_second": alone, "both_tokens_per_second": both}
                results.append(figures | {"ratio": both / alone})
        return results

    def idle(self, work: Work, rounds: int) -> list[Round]:
        """From the moment that an answer ends."""
        machine, results = self._ours.machine(None), []
        with self._ours.open(None) as session:
            for seed in range(1, rounds + 1):
                self._ours.run_in(session, work, machine, seed)
                results.append({"share_of_core": session.call(_share_of_core)})
        return results

    def _cool(self) -> None:
        with self._peers.path.open("rb") as file:
            drop_from_page_cache(file.fileno())

    def _narrowed(self, work: Work, grid: Grid) -> Grid:
        if work in self._winners:
            return only(self._winners[work])
        return {PROGRAM: self._peers.programs, **grid}


def _figures(work: Work, run: Run, timing: StepTiming | None) -> Round:
    speed = (run.decode if work.decode_tokens else run.prompt).tokens_per_second
    figures: Round = {"ouzel_tokens_per_second": speed}
    if timing:
        figures["peer_tokens_per_second"] = timing.tokens_per_second
        figures["ratio"] = speed / timing.tokens_per_second
        figures["peer_flags"] = timing.flags
    if work.decode_tokens:
        figures["limit_tokens_per_second"] = run.decode.limit_tokens_per_second
        figures["share_of_limit"] = run.decode.share_of_limit
    return figures | {"run": asdict(run)}


def _share_of_core(_: Session) -> float:
    began = time.process_time()
    time.sleep(_IDLE_SECONDS)
    return (time.process_time() - began) / _IDLE_SECONDS


def _since(began: float) -> float:
    return time.perf_counter() - began
