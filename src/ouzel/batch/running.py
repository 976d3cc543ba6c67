"""A job from its start, or from where it stopped, on this machine or on a cluster."""

import logging
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Protocol

from ouzel.batch.arithmetic import Arithmetic, BackendPin, usable_kernels
from ouzel.batch.fingerprint import fingerprint
from ouzel.batch.job import Job, read_fields
from ouzel.batch.progress import JobProgress
from ouzel.batch.remarks import Remarks
from ouzel.batch.result_lines import FAILED, WHOLE
from ouzel.batch.results import Results
from ouzel.batch.rows import Row
from ouzel.batch.source import Input
from ouzel.batch.worker import Finished, Worker
from ouzel.errors import RequestError
from ouzel.llm.batching import FIRST_ANSWER_TOKENS
from ouzel.llm.config import EngineConfig
from ouzel.protocols.failures import HttpError

_CHECKED_CHARACTERS = 16 << 10  # a longer row is parsed only once the budget is watched

_log = logging.getLogger("ouzel")


class Executor(Protocol):
    """Whatever answers the rows."""

    @property
    def unfinished_tokens(self) -> int: ...

    def fingerprint(self) -> str: ...

    def usable_kernels(self) -> list[str]: ...

    def start(self, job: Job, arithmetic: Arithmetic) -> None: ...

    def run(
        self, rows: Iterable[tuple[int, Row]], may_add: Callable[[], bool]
    ) -> Generator[Finished, None, None]: ...

    def close(self) -> None: ...


class LocalExecutor:
    def __init__(self, path: Path, name: str, config: EngineConfig) -> None:
        self._arguments = (path, name, config)
        self.worker: Worker | None = None

    @property
    def unfinished_tokens(self) -> int:
        return self.worker.unfinished_tokens if self.worker else 0

    def fingerprint(self) -> str:
        return fingerprint(self._arguments[0])

    def usable_kernels(self) -> list[str]:
        return usable_kernels()

    def start(self, job: Job, arithmetic: Arithmetic) -> None:
        self.worker = Worker(*self._arguments, job, arithmetic)

    def run(
        self, rows: Iterable[tuple[int, Row]], may_add: Callable[[], bool]
    ) -> Generator[Finished, None, None]:
        assert self.worker is not None
        return self.worker.run(rows, may_add)

    def close(self) -> None:
        if self.worker:
            self.worker.model.close()


def dry_run(source: Input, results: Results, job: Job, limit: int | None) -> JobProgress:
    """Count the work, and say now which rows are bad: nobody watches a job at night."""
    longest = 1 if job.choices else job.options.get("max_tokens", -1)
    progress = JobProgress(longest if 0 < longest < FIRST_ANSWER_TOKENS else FIRST_ANSWER_TOKENS)
    bad_rows, first_problem = 0, ""
    for place, row in enumerate(source.rows(progress.remarks)):
        progress.requests += 1
        if (reach := results.earlier_reach(place)) != WHOLE:
            problem, most_tokens = _check(row, job, progress.remarks)
            if reach is None or most_tokens > reach:
                (progress.left if limit is None or place < limit else progress.beyond).add(
                    row.characters
                )
                if problem:
                    bad_rows += 1
                    first_problem = first_problem or f"line {row.line}: {problem}"
                continue
            results.settle(place)
        progress.earlier += 1
    for remark in chain(progress.remarks.about_rows(), progress.remarks.about_keys()):
        _log.warning("%s", remark)
    if not progress.requests:
        raise RequestError(f"{source.path} has only a header; give it a row for each request")
    if bad_rows:
        message = "%d of %d requests will fail, the first at %s"
        _log.warning(message, bad_rows, progress.requests, first_problem)
    return progress


def work(
    source: Input,
    results: Results,
    executor: Executor,
    pin: BackendPin,
    progress: JobProgress,
    limit: int | None,
) -> None:
    progress.begin()
    with closing(executor.run(_pending(source, results, limit), results.has_room)) as finishing:
        for finished in finishing:
            if finished.backend:
                pin.admit(finished.backend)
            results.add(finished.place, finished.result)
            progress.add(finished)


def _pending(source: Input, results: Results, limit: int | None) -> Iterator[tuple[int, Row]]:
    for place, row in enumerate(islice(source.rows(), limit)):
        if (reach := results.earlier_reach(place)) != WHOLE:
            yield place, row._replace(cut_tokens=reach or 0)


def _check(row: Row, job: Job, remarks: Remarks) -> tuple[str, int]:
    """The row's problem and the greatest reach of its answer, as far as they show with no model."""
    if row.problem or row.characters > _CHECKED_CHARACTERS:
        return row.problem, FAILED if row.problem else WHOLE
    try:
        _, request, unused_keys = job.translate(read_fields(row), "")
        options = request.checked_options()
    except (HttpError, RequestError) as error:
        return str(error), FAILED
    remarks.add_unused(unused_keys, row.line)
    return "", options.get("max_tokens") or WHOLE
