"""A job from its start, or from where it stopped, on this machine or on a cluster."""

import logging
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Protocol

from ouzel.batch.fingerprint import fingerprint
from ouzel.batch.job import Job, read_fields
from ouzel.batch.results import Results
from ouzel.batch.rows import Row
from ouzel.batch.source import Input
from ouzel.batch.tally import Tally
from ouzel.batch.worker import Finished, Worker
from ouzel.engine import Settings
from ouzel.engine.batching import FIRST_ANSWER_TOKENS
from ouzel.errors import RequestError
from ouzel.protocols.failures import HttpError

_CHECKED_CHARACTERS = 16 << 10  # a longer row is parsed only once the budget is watched

_log = logging.getLogger("ouzel")


class Crew(Protocol):
    """Whatever answers the rows."""

    @property
    def unfinished_tokens(self) -> int: ...

    def fingerprint(self) -> str: ...

    def start(self) -> None: ...

    def run(
        self, rows: Iterable[tuple[int, Row]], may_add: Callable[[], bool]
    ) -> Generator[Finished, None, None]: ...

    def close(self) -> None: ...


class Local:
    def __init__(self, path: Path, name: str, settings: Settings, job: Job) -> None:
        self._arguments = (path, name, settings, job)
        self.worker: Worker | None = None

    @property
    def unfinished_tokens(self) -> int:
        return self.worker.unfinished_tokens if self.worker else 0

    def fingerprint(self) -> str:
        return fingerprint(self._arguments[0])

    def start(self) -> None:
        self.worker = Worker(*self._arguments)

    def run(
        self, rows: Iterable[tuple[int, Row]], may_add: Callable[[], bool]
    ) -> Generator[Finished, None, None]:
        assert self.worker is not None
        return self.worker.run(rows, may_add)

    def close(self) -> None:
        if self.worker:
            self.worker.engine.close()


def survey(source: Input, results: Results, job: Job, limit: int | None) -> Tally:
    """Count the work, and say now which rows are bad: nobody watches a job at night."""
    longest = 1 if job.choices else job.options.get("max_tokens", FIRST_ANSWER_TOKENS)
    tally, bad_rows, first_problem = Tally(min(longest, FIRST_ANSWER_TOKENS)), 0, ""
    for place, row in enumerate(source.rows()):
        tally.requests += 1
        if place in results:
            tally.earlier += 1
            continue
        (tally.left if limit is None or place < limit else tally.beyond).add(row.characters)
        if problem := _problem_of(row, job):
            bad_rows, first_problem = bad_rows + 1, first_problem or f"line {row.line}: {problem}"
    if not tally.requests:
        raise RequestError(f"{source.path} has only a header; give it a row for each request")
    if bad_rows:
        message = "%d of %d requests will fail, the first at %s"
        _log.warning(message, bad_rows, tally.requests, first_problem)
    return tally


def work(source: Input, results: Results, crew: Crew, tally: Tally, limit: int | None) -> None:
    tally.begin()
    with closing(crew.run(_pending(source, results, limit), results.has_room)) as finishing:
        for finished in finishing:
            if finished.place not in results:  # a cluster may do some rows twice
                results.add(finished.place, finished.result)
                tally.add(finished)


def _pending(source: Input, results: Results, limit: int | None) -> Iterator[tuple[int, Row]]:
    return (pair for pair in enumerate(islice(source.rows(), limit)) if pair[0] not in results)


def _problem_of(row: Row, job: Job) -> str:
    try:
        if not row.problem and row.characters <= _CHECKED_CHARACTERS:
            job.translate(read_fields(row), "")
    except (HttpError, RequestError) as error:
        return str(error)
    return row.problem
