"""Loads a model at one budget and times it, token by token. It runs in a `Child` process."""

import logging
import time
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import count, islice
from pathlib import Path

from ouzel.backends import Counters
from ouzel.diagnostics.bench.results import DecodeTotals, Interval, Machine, Prefill, Run
from ouzel.diagnostics.bench.workload import SAMPLING, Workload
from ouzel.llm.config import EngineConfig
from ouzel.llm.loading import load_model
from ouzel.llm.results import Stats
from ouzel.memory.process import peak_resident_bytes

_NOTICE_SECONDS = 10
_USUAL_INTERVALS, _LONGEST_INTERVAL_SECONDS = 12, 30

_log = logging.getLogger("ouzel")


class Session:
    def __init__(self, path: Path, config: EngineConfig, budget_bytes: int) -> None:
        began = time.perf_counter()
        # No speculative decoding, since the hardware's limit is that of one token a step.
        config = replace(config, memory=budget_bytes, speculate="off")
        self._model = load_model(path, config, preloads=False)
        self._model.engine.preload(waits=True)
        # No earlier request may take memory from the one that is timed.
        self._model.engine.core.scheduler.cache.capacity = 1
        self._load_seconds = time.perf_counter() - began
        self._stats: Stats | None = None  # of the last answer that ended
        self._notice_due = 0.0
        self._peak_gpu_bytes = 0

    def measure(self, workload: Workload, machine: Machine, prompt: Sequence[int] = ()) -> Run:
        """Time one answer, to the ids in `prompt` or else to the workload's own text."""
        ids = prompt or workload.prompt_ids(self._model.tokenizer.encode)
        totals = DecodeTotals(machine)
        with closing(self._tokens(ids, workload.answer_tokens, workload.seed)) as tokens:
            first_seconds, _ = next(tokens)
            self._sample_gpu_peak()
            for seconds, cost in islice(tokens, workload.warmup_tokens, None):
                totals.add(seconds, cost)
                self._notice("decoding", totals.tokens, workload.decode_tokens)
        assert self._stats is not None
        new_tokens = self._stats.prompt_tokens - self._stats.cached_tokens
        return Run(
            budget_bytes=self._model.budget_bytes,
            gpu_budget_bytes=self._model.gpu_budget_bytes,
            backend=self._stats.backend,
            load_seconds=self._load_seconds,
            first_token_seconds=first_seconds,
            peak_memory_bytes=peak_resident_bytes(),
            peak_gpu_memory_bytes=self._sample_gpu_peak(),
            prompt=Prefill(
                tokens=new_tokens,
                tokens_per_second=new_tokens / self._stats.prompt_seconds,
                disk_bytes=self._stats.prompt_disk_bytes,
                link_bytes=self._stats.prompt_link_bytes,
            ),
            decode=totals.result(),
        )

    def endure(self, workload: Workload, machine: Machine) -> tuple[Run, list[Interval]]:
        """Warm up, and decode for the workload's minutes. The run covers all the intervals."""
        first = self.measure(
            replace(workload, warmup_tokens=0, decode_tokens=workload.warmup_tokens or 1), machine
        )
        seconds = 60 * (workload.minutes or 0)
        interval_count = max(_USUAL_INTERVALS, round(seconds / _LONGEST_INTERVAL_SECONDS))
        began, step = time.perf_counter(), seconds / interval_count
        whole, part, intervals, due = DecodeTotals(machine), DecodeTotals(machine), [], step
        with closing(self._endless_tokens(workload)) as tokens:
            for token in tokens:
                whole.add(*token)
                part.add(*token)
                if (elapsed := time.perf_counter() - began) >= min(due, seconds):
                    intervals.append(Interval(end_seconds=elapsed, decode=part.result()))
                    speed = intervals[-1].decode.tokens_per_second
                    _log.info("  %.0f of %.0f s: %.2f tokens/s", elapsed, seconds, speed)
                    if elapsed >= seconds:
                        break
                    part, due = DecodeTotals(machine), (elapsed // step + 1) * step
        run = replace(
            first,
            backend=self._model.engine.activity().backend,  # a helper may have been left out
            gpu_budget_bytes=self._model.gpu_budget_bytes,
            decode=whole.result(),
            peak_memory_bytes=peak_resident_bytes(),
            peak_gpu_memory_bytes=self._sample_gpu_peak(),
        )
        return run, intervals

    def close(self) -> None:
        self._model.close()

    def _sample_gpu_peak(self) -> int | None:
        """Sample the GPU memory in use, and return the most so far. The driver keeps no peak."""
        self._peak_gpu_bytes = max(self._peak_gpu_bytes, self._model.device.used_gpu_bytes() or 0)
        return self._peak_gpu_bytes or None

    def _endless_tokens(self, workload: Workload) -> Generator[tuple[float, Counters], None, None]:
        """The tokens of many short answers, since a growing context would look like throttling."""
        ids = workload.prompt_ids(self._model.tokenizer.encode)
        for seed in count(workload.seed + 1):
            with closing(self._tokens(ids, workload.answer_tokens, seed % 2**64)) as tokens:
                yield from islice(tokens, 1, None)

    def _tokens(
        self, prompt: Sequence[int], tokens: int, seed: int
    ) -> Generator[tuple[float, Counters], None, None]:
        """Generate, and yield each token's seconds and cost. The first token's include prefill."""
        self._notice_due = time.monotonic() + _NOTICE_SECONDS
        before, began = self._model.engine.counters(), time.perf_counter()
        stream = self._model.stream(
            prompt,
            max_tokens=tokens,
            seed=seed,
            progress=lambda done, total: self._notice("prefill", done, total),
            **SAMPLING,
        )
        with closing(stream):
            for piece in stream:
                after, now = self._model.engine.counters(), time.perf_counter()
                self._stats = piece.stats or self._stats
                yield now - began, after.since(before)
                before, began = after, time.perf_counter()  # without the caller's own work

    def _notice(self, work: str, done: int, total: int) -> None:
        if time.monotonic() >= self._notice_due:
            self._notice_due = time.monotonic() + _NOTICE_SECONDS
            _log.info("  %s: %d of %d tokens", work, done, total)
