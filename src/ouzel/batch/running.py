"""One run of a job, from its start or from where it stopped, on this machine or on a cluster."""

import logging
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import chain, islice
from typing import TYPE_CHECKING, TypeAlias

from ouzel.batch.executor import LocalExecutor
from ouzel.batch.job import Job, id_of, read_fields
from ouzel.batch.journal import Journal
from ouzel.batch.result_lines import FAILED, WHOLE
from ouzel.batch.results import Results
from ouzel.batch.rows import Remarks, Row
from ouzel.batch.source import Input
from ouzel.errors import RequestError, quote
from ouzel.llm.batching import FIRST_ANSWER_TOKENS
from ouzel.llm.config import EngineConfig
from ouzel.llm.loading import round_alike
from ouzel.protocols.failures import HttpError

if TYPE_CHECKING:
    from ouzel.batch.cluster import RayExecutor

Executor: TypeAlias = "LocalExecutor | RayExecutor"

_CHECKED_CHARACTERS = 16 << 10  # a longer row is parsed only with memory that the engine lends
_CHARACTERS_A_TOKEN = 4  # assumed until some prompts have been counted
_WITHOUT_ID = "rows with no id for --id, which go by their line"

_log = logging.getLogger("ouzel")


@dataclass
class BackendPin:
    """Holds a job to the arithmetic of its first answer, unless `config.device` names another."""

    journal: Journal
    config: EngineConfig

    @property
    def backends(self) -> list[str]:
        """The first back end to answer with each arithmetic, such as cpu-avx2 or cuda-sm86."""
        return list(self.journal.header.get("backends", ()))

    def pinned_config(self) -> EngineConfig:
        """The config to go on with."""
        if not self.backends or self.config.device != "auto":
            return self.config
        device = self.backends[-1].partition("-")[0]
        if device == "cpu":  # with or without a GPU's help, which changes no answer
            return replace(self.config, keeps_cpu_bits=True)
        _log.info("the job keeps to %s, unless --device says otherwise", self.backends[-1])
        return replace(self.config, device=device)

    def admit(self, backend: str) -> None:
        """Record a back end in the job file, or refuse it, before an answer from it is kept."""
        if any(round_alike(backend, earlier) for earlier in self.backends):
            return
        if self.config.device == "auto" and self.backends:
            raise RequestError(
                f"the job has answers from {self.backends[-1]}, and {backend} rounds differently; "
                f"go on where it began, or give --device {backend.partition('-')[0]} to mix them"
            )
        self.journal.amend(backends=[*self.backends, backend])


@dataclass
class Amount:
    requests: int = 0
    characters: int = 0

    def add(self, characters: int, sign: int = 1) -> None:
        self.requests += sign
        self.characters += sign * characters


class JobRun:
    """Finds the rows that still need an answer, runs them, and keeps count of the progress."""

    def __init__(
        self, source: Input, results: Results, job: Job, config: EngineConfig, limit: int | None
    ) -> None:
        self._source, self._limit = source, limit
        self._job = replace(job, now=datetime.fromisoformat(results.journal.header["now"]))
        self._began = time.monotonic()
        self.results = results
        self.pin = BackendPin(results.journal, config)
        self.remarks = Remarks()
        self.requests = 0  # in the input
        self.done = 0  # of those, by this run or an earlier one
        self.left = Amount()  # still to do in this run
        self.beyond = Amount()  # still to do, but past --limit
        self.answered = Amount()
        self.prompt_tokens = self.output_tokens = 0

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def about_keys(self) -> Iterator[str]:
        return self.remarks.about_keys(are_copied=self.results.copies_input)

    def dry_run(self) -> None:
        """Count the work, and say now which rows are bad: nobody watches a job at night."""
        bad_rows, first_problem = 0, ""
        for row in self._source.rows(self.remarks):
            self.requests += 1
            if (reach := self.results.earlier_reach(row.place)) != WHOLE:
                problem, best_reach = self._check(row)
                if reach is None or best_reach > reach:
                    is_due = self._limit is None or row.place < self._limit
                    (self.left if is_due else self.beyond).add(row.characters)
                    if problem:
                        bad_rows += 1
                        first_problem = first_problem or f"line {row.line}: {problem}"
                    continue
                self.results.settle(row.place)
            self.done += 1
        for remark in chain(self.remarks.about_rows(), self.about_keys()):
            _log.warning("%s", remark)
        if not self.requests:
            path = self._source.path
            raise RequestError(f"{path} has only a header; give it a row for each request")
        if self.remarks.count(_WITHOUT_ID) == self.requests:
            path, name = self._source.path, quote(self._job.id)
            raise RequestError(f"no row of {path} has an id under {name}; check --id")
        if bad_rows:
            message = "%d of %d requests will fail, the first at %s"
            _log.warning(message, bad_rows, self.requests, first_problem)

    def start(self, executor: Executor) -> None:
        executor.start(self._job, self.pin.pinned_config())
        self._began = time.monotonic()

    def work(self, executor: Executor) -> None:
        with closing(executor.run(self._rows_left(), self.results.has_room)) as finishing:
            for finished in finishing:
                if finished.backend:
                    self.pin.admit(finished.backend)
                    self.answered.add(finished.characters)
                self.results.add(finished.place, finished.result)
                self.remarks.add_unused(finished.unused_keys, finished.line)
                self.done += 1
                self.left.add(finished.characters, -1)
                self.prompt_tokens += finished.prompt_tokens
                self.output_tokens += finished.output_tokens

    def seconds_for(self, amount: Amount, begun_tokens: int = 0) -> float | None:
        """Estimate the time for `amount`, less its `begun_tokens`. None until a speed is known."""
        if not (done_tokens := self.prompt_tokens + self.output_tokens + begun_tokens):
            return None
        seen = self.answered
        share = self.prompt_tokens / seen.characters if seen.characters else 1 / _CHARACTERS_A_TOKEN
        longest = 1 if self._job.choices else self._job.options.get("max_tokens", -1)
        guess: int = longest if 0 < longest < FIRST_ANSWER_TOKENS else FIRST_ANSWER_TOKENS
        answer = self.output_tokens / seen.requests if seen.requests else guess
        tokens = amount.characters * share + amount.requests * answer
        return max(tokens - begun_tokens, amount.requests) * self.seconds / done_tokens

    def _check(self, row: Row) -> tuple[str, int]:
        """The row's problem and the best reach of its answer, as far as they show with no model."""
        if row.problem or row.characters > _CHECKED_CHARACTERS:
            return row.problem, FAILED if row.problem else WHOLE
        try:
            fields = read_fields(row)
            if self._job.id is not None and id_of(fields, self._job.id) is None:
                self.remarks.add(_WITHOUT_ID, row.line)
            _, request, unused_keys = self._job.translate(fields, "")
            options = request.checked_options()
        except (HttpError, RequestError) as error:
            return str(error), FAILED
        self.remarks.add_unused(unused_keys, row.line)
        return "", options.get("max_tokens") or WHOLE

    def _rows_left(self) -> Iterator[Row]:
        for row in islice(self._source.rows(), self._limit):
            if (reach := self.results.earlier_reach(row.place)) != WHOLE:
                yield row._replace(cut_tokens=reach or 0)
