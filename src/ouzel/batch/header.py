"""A table's header: the first row that has the template's names."""

import logging
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple

from ouzel.batch.records import NO_DELIMITER, Record, Records
from ouzel.batch.rows import ID_NAMES, Line, is_blank
from ouzel.errors import RequestError, quote, quote_some

DELIMITERS = ",;\t|"
_HEADER_LINES = 50  # in which the header is looked for
_HEADER_CHARACTERS = 1 << 14  # of each


class Header(NamedTuple):
    record: Record
    delimiter: str
    columns: dict[str, int]  # those that are used, by the template's name for them


def find_header(
    lines: Iterator[Line], names: Sequence[str], file: str, given_line: int | None
) -> Header:
    """`lines` start at `given_line`, if the user has said where the header is."""
    top = [
        Line(line.number, line.text[:_HEADER_CHARACTERS].lstrip("\ufeff"))
        for line in islice(lines, _HEADER_LINES)
    ]
    readings = {mark: _records(top, mark) for mark in DELIMITERS}
    rows = [(record, mark) for mark, records in readings.items() for record in records]
    rows = [row for row in rows if given_line in (None, row[0].line)]
    rows.sort(key=lambda row: (row[0].line, -len(row[0].cells)))
    wanted = set(map(_folded, names))
    if not (found := [row for row in rows if wanted <= set(map(_folded, row[0].cells))]):
        raise RequestError(_describe_absence([record for record, _ in rows], names, file))

    first, delimiter = found[0]
    delimiter = delimiter if len(first.cells) > 1 else NO_DELIMITER
    starts = {record.line for record in _records(top, delimiter) if record.line > first.line}
    widest = (
        next(group) for line, group in groupby(found, lambda row: row[0].line) if line in starts
    )
    rivals = [row for row in widest if row[0].cells != first.cells]
    for rival, mark in rivals:
        is_other = _differ(first, rival) or delimiter not in (mark, NO_DELIMITER)
        if is_other and _heads_a_table(rival, readings[mark]):
            raise RequestError(
                f"line {first.line} and line {rival.line} could each be the header of {file}; "
                f"give --header {first.line} or --header {rival.line}"
            )
    if rivals:
        message = "line %d is the header, and line %d a row; if that is wrong, give --header"
        logging.getLogger("ouzel").warning(message, first.line, rivals[0][0].line)
    columns = _id_column(first.cells) | {name: _column(first.cells, name, file) for name in names}
    return Header(first, delimiter, columns)


def _records(lines: list[Line], delimiter: str) -> list[Record]:
    def after(number: int) -> Iterator[Line]:
        return (line for line in lines if line.number > number)

    return list(Records(after, 0, delimiter, is_padded=False))


def _differ(first: Record, later: Record) -> bool:
    """Whether the first may be a title: the later row has another shape, or alone names the ids."""
    adds_ids = bool(_id_column(later.cells)) and not _id_column(first.cells)
    return len(later.cells) < len(first.cells) or _width(later) > _width(first) or adds_ids


def _width(record: Record) -> int:
    return max((at + 1 for at, cell in enumerate(record.cells) if not is_blank(cell)), default=0)


def _heads_a_table(header: Record, records: list[Record]) -> bool:
    below = [len(one.cells) for one in records if one.line > header.line and _width(one)]
    return 2 * below.count(len(header.cells)) > len(below)


def _column(cells: list[str], name: str, file: str) -> int:
    places = [at for at, cell in enumerate(cells) if _folded(cell) == _folded(name)]
    places = [at for at in places if cells[at].strip() == name] or places
    if len(places) > 1:
        raise RequestError(f"{file} has two columns {quote(name)}; rename one")
    return places[0]


def _folded(cell: str) -> str:
    return " ".join(cell.split()).casefold()


def _id_column(cells: list[str]) -> dict[str, int]:
    folded = [_folded(cell) for cell in cells]
    return {name: folded.index(name) for name in ID_NAMES if name in folded}


def _describe_absence(records: list[Record], names: Sequence[str], file: str) -> str:
    widths = [len(record.cells) for record in records]
    if not any(widths):
        return f"{file} has no header; give it one, or check --header"
    usual = max(set(widths) - {0}, key=lambda width: (width > 1, widths.count(width)))
    cells = [cell.strip() for cell in records[widths.index(usual)].cells]
    absent = next((n for n in names if _folded(n) not in map(_folded, cells)), names[0])
    return (
        f"{file} has no column {quote(absent)}, only {quote_some(cells)}; name columns as in "
        "--template 'Summarize: {text}', and write other braces twice"
    )
