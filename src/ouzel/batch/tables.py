"""CSV as spreadsheets save it. The header is the first row that has the template's names."""

import csv
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from ouzel.batch.rows import LONGEST_CHARACTERS, TOO_LONG, Line, Row, is_blank
from ouzel.errors import RequestError
from ouzel.formats import quote
from ouzel.formats.problems import quote_some

ID_NAMES = ("custom_id", "id")

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\uffff"  # a table of one column need not quote any of those
_HEADER_LINES = 50  # in which the header is looked for
_HEADER_CHARACTERS = 1 << 16  # of each


class Header(NamedTuple):
    line: int  # where it ends
    delimiter: str
    cells: list[str]
    columns: dict[str, int]  # those that are used, by the template's name for them


class _Record(NamedTuple):
    line: int
    last_line: int
    cells: list[str]
    problem: str = ""


class _TooLongError(Exception):
    pass


def find_header(lines: Iterator[Line], names: Sequence[str], file: str) -> Header:
    top = [Line(one.number, one.text[:_HEADER_CHARACTERS]) for one in islice(lines, _HEADER_LINES)]
    rows = [(record, mark) for mark in _DELIMITERS for record in _records(iter(top), mark)]
    rows.sort(key=lambda row: (row[0].line, -len(row[0].cells)))
    for fold in (str.strip, _folded):
        for record, delimiter in rows:
            cells = [fold(cell) for cell in record.cells]
            if all(fold(name) in cells for name in names):
                if twice := [name for name in names if cells.count(fold(name)) > 1]:
                    raise RequestError(f"{file} has two columns {quote(twice[0])}; rename one")
                columns = _id_column(record.cells) | {n: cells.index(fold(n)) for n in names}
                delimiter = delimiter if len(cells) > 1 else _NO_DELIMITER
                return Header(record.last_line, delimiter, record.cells, columns)
    raise RequestError(_describe_absence([record for record, _ in rows], names, file))


def table_rows(lines: Iterator[Line], header: Header) -> Iterator[Row]:
    width = len(header.cells)
    for line, _, cells, problem in _records(islice(lines, header.line, None), header.delimiter):
        if not problem and (all(map(is_blank, cells)) or cells == header.cells):
            continue  # joined files repeat their header
        fields = {name: cells[at] for name, at in header.columns.items() if at < len(cells)}
        if not all(map(is_blank, cells[width:])):
            problem = (
                f"it has {len(cells)} cells, and the header {width}; "
                f"put quotes around a cell that holds {quote(header.delimiter)}"
            )
        yield Row(line, fields, problem)


def _records(lines: Iterator[Line], delimiter: str) -> Iterator[_Record]:
    """A stray quote spoils only its own line: those that it swallowed are read again."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * LONGEST_CHARACTERS))
    again: deque[Line] = deque()
    taken: list[Line] = []

    def take() -> Line | None:
        return again.popleft() if again else next(lines, None)

    def texts() -> Iterator[str]:
        characters = 0
        while line := take():
            taken.append(line)
            characters += len(line.text) + 50  # a line has a price of its own
            if line.is_too_long or (characters > LONGEST_CHARACTERS and len(taken) > 1):
                raise _TooLongError
            yield line.text.removeprefix("\ufeff")

    while True:
        taken.clear()
        try:
            reader = csv.reader(texts(), delimiter=delimiter, skipinitialspace=True, strict=True)
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            again.extendleft(reversed(taken[1:]))
            problem = 'a quoted cell does not end properly; write a quote inside one as ""'
            cells = _first_cells(taken[0], delimiter)
            yield _Record(taken[0].number, taken[0].number, cells, problem)
        except _TooLongError:
            last, quotes = taken[-1], sum(map(_quotes, taken))
            while quotes % 2 and (line := take()):
                last, quotes = line, quotes + _quotes(line)
            extent = f"it ends at line {last.number}, and " if last != taken[0] else ""
            cells = _first_cells(taken[0], delimiter)
            yield _Record(taken[0].number, last.number, cells, extent + TOO_LONG)
        else:
            yield _Record(taken[0].number, taken[-1].number, cells)


def _first_cells(line: Line, delimiter: str) -> list[str]:
    """Of a broken row, in which its id may be."""
    with suppress(csv.Error):
        return next(csv.reader([line.text], delimiter=delimiter))[:-1]
    return []


def _quotes(line: Line) -> int:
    return line.text.count('"') + line.skipped_quotes


def _folded(cell: str) -> str:
    return " ".join(cell.split()).casefold()


def _id_column(cells: list[str]) -> dict[str, int]:
    folded = [_folded(cell) for cell in cells]
    return {name: folded.index(name) for name in ID_NAMES if name in folded}


def _describe_absence(records: list[_Record], names: Sequence[str], file: str) -> str:
    widths = [len(record.cells) for record in records]
    if not any(widths):
        return f"{file} is empty; give it a header and a row for each request"
    usual = max(set(widths) - {0}, key=lambda width: (width > 1, widths.count(width)))
    cells = [cell.strip() for cell in records[widths.index(usual)].cells]
    absent = next((n for n in names if _folded(n) not in map(_folded, cells)), names[0])
    return (
        f"{file} has no column {quote(absent)}, only {quote_some(cells)}; name columns as in "
        "--template 'Summarize: {text}', and write other braces twice"
    )
