"""Resuming a job that the first release wrote, whose header has no date.

That release left some rows of tables out, so its results may be numbered differently.
"""

import json
import re
from collections import deque
from collections.abc import Iterator
from datetime import datetime

from ouzel.batch.job import id_of, read_fields
from ouzel.batch.result_lines import error_line, renumbered
from ouzel.batch.results import Results
from ouzel.batch.rows import Row
from ouzel.batch.source import Input
from ouzel.batch.tables import DELIMITERS
from ouzel.errors import RequestError

_CREATED = re.compile(rb'"created(?:_at)?":(\d{1,10})')


def migrate(results: Results, source: Input) -> None:
    if "now" in results.journal.header:
        return
    if source.header_line and not _is_aligned(results, source):
        deque(_aligned(results, source), 0)  # a refusal comes before any change
        results.renumber(_aligned(results, source))
    first = next(filter(None, map(_CREATED.search, results.lines())), None)
    began = datetime.fromtimestamp(int(first[1])) if first else datetime.now()
    results.journal.amend(now=began.isoformat(), header=source.header_line)


def _is_aligned(results: Results, source: Input) -> bool:
    lines, journal = results.lines(), results.journal
    return all(
        _answers(next(lines, None) or journal.read(row.place), row)
        for row in source.rows()
        if results.earlier_reach(row.place) is not None
    )


def _aligned(results: Results, source: Input) -> Iterator[bytes]:
    """The results, renumbered. A row that was left out gets an error, so that it runs.

    So does one that was cut at a comma, because a row such as "Prompt, please" became the header.
    """
    rows, false_delimiters = source.rows(), set[str]()
    for at, line in enumerate(results.lines()):
        for row in rows:
            is_answered, marks = _answers(line, row), set(DELIMITERS) & set("".join(row.texts))
            if is_answered and not marks & false_delimiters:
                yield renumbered(line, row.place)
            else:
                id = id_of(read_fields(row)) or f"line-{row.line}"
                yield error_line(row.place, id, row.line, "invalid_request", "it has not run yet")
            if is_answered:
                break
            if not at:  # the last row before the first result was that release's header
                false_delimiters = marks
        else:
            raise RequestError(
                f"{results.path} was begun on other rows of {source.path}; "
                "check --header, or give another -o"
            )


def _answers(line: bytes, row: Row) -> bool:
    return json.loads(line).get("custom_id") in (id_of(read_fields(row)), f"line-{row.line}")
