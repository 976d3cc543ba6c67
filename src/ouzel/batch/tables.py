"""CSV as spreadsheets save it. The header is the first row that has the template's names."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from ouzel.batch.records import NO_DELIMITER, LinesAfter, Record, Records
from ouzel.batch.rows import Line, Row, is_blank
from ouzel.errors import RequestError
from ouzel.formats import quote
from ouzel.formats.problems import quote_some

ID_NAMES = ("custom_id", "id")

_DELIMITERS = ",;\t|"
_HEADER_LINES = 50  # in which the header is looked for
_HEADER_CHARACTERS = 1 << 14  # of each
_TITLE_LINES = 6  # from a title that is also a column's name to the header


class Header(NamedTuple):
    line: int  # where it ends
    delimiter: str
    cells: list[str]
    columns: dict[str, int]  # those that are used, by the template's name for them


def find_header(lines: Iterator[Line], names: Sequence[str], file: str) -> Header:
    top = [Line(one.number, one.text[:_HEADER_CHARACTERS]) for one in islice(lines, _HEADER_LINES)]
    rows = [
        (record, mark)
        for mark in _DELIMITERS
        for record in Records(lambda count: iter(top[count:]), 0, mark, is_padded=False)
    ]
    rows.sort(key=lambda row: (row[0].line, -len(row[0].cells)))
    wanted = set(map(_folded, names))
    if not (found := [row for row in rows if wanted <= set(map(_folded, row[0].cells))]):
        raise RequestError(_describe_absence([record for record, _ in rows], names, file))

    near = [row for row in found if row[0].line <= found[0][0].line + _TITLE_LINES]
    wide = (row for row in near if sum(not is_blank(cell) for cell in row[0].cells) > 1)
    (_, line, cells, _), delimiter = next(wide, found[0])
    columns = _id_column(cells) | {name: _column(cells, name, file) for name in names}
    return Header(line, delimiter if len(cells) > 1 else NO_DELIMITER, cells, columns)


def table_rows(lines_after: LinesAfter, header: Header) -> Iterator[Row]:
    width, is_padded = len(header.cells), any(cell.startswith(" ") for cell in header.cells)
    names = [cell.strip() for cell in header.cells]
    for line, _, cells, problem in Records(lines_after, header.line, header.delimiter, is_padded):
        if not problem and (all(map(is_blank, cells)) or [*map(str.strip, cells)] == names):
            continue  # joined files repeat their header
        fields = {name: cells[at] for name, at in header.columns.items() if at < len(cells)}
        if not problem and not all(map(is_blank, cells[width:])):
            problem = (
                f"it has {len(cells)} cells, and the header {width}; "
                f"put quotes around a cell that holds {quote(header.delimiter)}"
            )
        yield Row(line, fields, problem)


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
        return f"{file} is empty; give it a header and a row for each request"
    usual = max(set(widths) - {0}, key=lambda width: (width > 1, widths.count(width)))
    cells = [cell.strip() for cell in records[widths.index(usual)].cells]
    absent = next((n for n in names if _folded(n) not in map(_folded, cells)), names[0])
    return (
        f"{file} has no column {quote(absent)}, only {quote_some(cells)}; name columns as in "
        "--template 'Summarize: {text}', and write other braces twice"
    )
