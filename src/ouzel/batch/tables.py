"""A CSV table's header and rows. Whatever is skipped or in doubt gets a remark."""

import logging
from collections.abc import Iterator, Sequence
from itertools import chain, groupby, islice, pairwise

from ouzel.batch.records import NO_DELIMITER, LinesAfter, Record, Records
from ouzel.batch.rows import ID_NAMES, Line, Remarks, Row, is_blank, name_lines
from ouzel.errors import RequestError, quote, quote_some

DELIMITERS = ",;\t|"
_HEADER_LINES = 50  # the header is looked for in so many first lines
_HEADER_CHARACTERS = 1 << 14  # and in so much of each
_END = Record(0, 0, [], [""])  # follows the last record


class Table:
    def __init__(
        self, lines_after: LinesAfter, names: Sequence[str], file: str, given_line: int | None
    ) -> None:
        """The header is the first row that has the column `names`, or the one at `given_line`."""
        self._lines_after = lines_after
        lines = lines_after((given_line or 1) - 1)
        self.header, self._delimiter = _find_header(lines, names, file, given_line)
        cells = self.header.cells
        self._columns = _id_column(cells) | {name: _column(cells, name, file) for name in names}

    def rows(self, remarks: Remarks) -> Iterator[Row]:
        top, names = self.header, _as_names(self.header.cells)
        for line, text, *_ in islice(self._lines_after(0), top.line - 1):
            remarks.skip("empty rows" if is_blank(text) else "lines above the header", line)
        used = self._columns.values()
        remarks.add_unused((n for at, n in enumerate(names) if n and at not in used), top.line)

        is_padded = len(names) > 1 and all(cell.startswith(" ") for cell in top.cells[1:])
        may_repeat = sum(map(bool, names)) > 1  # a lone name may well be a row's text too
        records = Records(self._lines_after, top.last_line, self._delimiter, is_padded)
        for record, following in pairwise(chain(records, [_END])):
            line, last, cells, texts, problem = record
            may_go_on = texts[-1].endswith("\r") and not is_blank(following.texts[0])  # not CRCRLF
            if may_go_on and not top.texts[-1].endswith("\r"):
                problem = "a lone carriage return may end it or be text; put quotes around its cell"
            if not problem and all(map(is_blank, cells)):
                remarks.skip("empty rows", line, last)
            elif not problem and may_repeat and _as_names(cells) == names:  # as in joined files
                remarks.skip("repeats of the header", line, last)
            else:
                has_rows = self._delimiter == "\t" and any("\t" in c and "\n" in c for c in cells)
                if not problem and (has_rows or self._fits_unquoted(record)):
                    remarks.add("rows whose quotes join what could be rows or cells", line, last)
                if len(names) > 1 and _as_names(cells) == names:
                    remarks.add("rows that equal the header, and run", line, last)
                fields = {name: cells[at] for name, at in self._columns.items() if at < len(cells)}
                yield Row(line, fields, problem or self._problem_of(record))

    def _fits_unquoted(self, record: Record) -> bool:
        """Whether the lines would be other rows, as wide as the header, if quotes were text."""
        width, texts = len(self.header.cells), [text for text in record.texts if not is_blank(text)]
        is_other = len(texts) > 1 or len(record.cells) < width
        return is_other and all(text.count(self._delimiter) + 1 == width for text in texts)

    def _problem_of(self, record: Record) -> str:
        width = len(self.header.cells)
        if self._delimiter == "\t" and self._fits_unquoted(record):  # many TSV files never quote
            return (
                f"{name_lines(record.line, record.last_line)} can be read in two ways, since the "
                'quotes may be text; write such a cell as """Great", or save the table with commas'
            )
        if not all(map(is_blank, record.cells[width:])):
            return (
                f"it has {len(record.cells)} cells, and the header {width}; "
                f"put quotes around a cell that holds {quote(self._delimiter)}"
            )
        return ""


def _as_names(cells: list[str]) -> list[str]:
    """Cells as column names. In joined files a byte order mark may come before a name's quote."""
    return [(cell[1:].strip('"') if cell[:1] == "\ufeff" else cell).strip() for cell in cells]


def _find_header(
    lines: Iterator[Line], names: Sequence[str], file: str, given_line: int | None
) -> tuple[Record, str]:
    """The header and its delimiter. It is an error if a later row could as well be the header."""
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
        is_other = _may_be_title(first, rival) or delimiter not in (mark, NO_DELIMITER)
        if is_other and _heads_a_table(rival, readings[mark]):
            raise RequestError(
                f"line {first.line} and line {rival.line} could each be the header of {file}; "
                f"give --header {first.line} or --header {rival.line}"
            )
    if rivals:
        message = "line %d is the header, and line %d a row; if that is wrong, give --header"
        logging.getLogger("ouzel").warning(message, first.line, rivals[0][0].line)
    return first, delimiter


def _records(lines: list[Line], delimiter: str) -> list[Record]:
    def after(number: int) -> Iterator[Line]:
        return (line for line in lines if line.number > number)

    return list(Records(after, 0, delimiter, is_padded=False))


def _may_be_title(first: Record, later: Record) -> bool:
    """Whether `first` may be a title, since `later` has another shape, or alone names the ids."""
    adds_ids = bool(_id_column(later.cells)) and not _id_column(first.cells)
    return len(later.cells) < len(first.cells) or _width(later) > _width(first) or adds_ids


def _width(record: Record) -> int:
    return max((at + 1 for at, cell in enumerate(record.cells) if not is_blank(cell)), default=0)


def _heads_a_table(header: Record, records: list[Record]) -> bool:
    """Whether most of the records below `header` have as many cells as it has."""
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
