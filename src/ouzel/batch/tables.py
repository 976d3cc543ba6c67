"""A table's header and rows. Whatever is skipped or in doubt gets a remark."""

import logging
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby, islice, pairwise

from ouzel.batch.records import NO_DELIMITER, LinesAfter, Record, Records
from ouzel.batch.rows import ID_NAMES, Entry, Line, Remarks, Row, is_blank, name_lines
from ouzel.errors import RequestError, quote, quote_some

DELIMITERS = ",;\t|"
HEADER_LINES = 50  # the header is looked for in so many first lines
_HEADER_CHARACTERS = 1 << 14  # and in so much of each
_END = Record(0, 0, [], [""])  # follows the last record


class Table(ABC):
    delimiter = ""  # only CSV has one

    def __init__(
        self, header: Record, names: Sequence[str], file: str, id_name: str | None
    ) -> None:
        """A row gets the cells of the columns `names`, and its id."""
        self.header, self._names, cells = header, names, header.cells
        if id_name is not None and not has_names(cells, [id_name]):
            known = quote_some(_as_names(cells))
            raise RequestError(f"{file} has no column {quote(id_name)}, only {known}; check --id")
        ids = _id_column(cells) if id_name is None else {id_name: _column(cells, id_name, file)}
        self._columns = ids | {name: _column(cells, name, file) for name in names}

    def entries(self, remarks: Remarks) -> Iterator[Entry]:
        """All that is below the header."""
        names, used = _as_names(self.header.cells), self._columns.values()
        unused = (name for at, name in enumerate(names) if name and at not in used)
        remarks.add_unused(unused, self.header.line)
        may_repeat = sum(map(bool, names)) > 1  # a lone name may well be a row's text too
        for record in self._records(remarks):
            line, last, cells, _, problem = record
            row = None
            if not problem and all(map(is_blank, cells)):
                remarks.skip("empty rows", line, last)
            elif not problem and may_repeat and _as_names(cells) == names:  # as in joined files
                remarks.skip("repeats of the header", line, last)
            else:
                problem = problem or self._problem_of(record, remarks)
                if len(names) > 1 and _as_names(cells) == names:
                    remarks.add("rows that equal the header, and run", line, last)
                columns = self._columns.items()
                row = Row(
                    line, {n: str(cells[at]) for n, at in columns if at < len(cells)}, problem
                )
            yield Entry(line, cells, row)

    def close(self) -> None:  # noqa: B027
        """Release any temporary file."""

    @abstractmethod
    def _records(self, remarks: Remarks) -> Iterator[Record]:
        """Those below the header. What is above it gets a remark."""

    @abstractmethod
    def _problem_of(self, record: Record, remarks: Remarks) -> str: ...


class CsvTable(Table):
    def __init__(
        self,
        lines_after: LinesAfter,
        names: Sequence[str],
        file: str,
        given_line: int | None,
        id_name: str | None,
    ) -> None:
        """The header is the first row that has the column `names`, or the one at `given_line`."""
        self._lines_after = lines_after
        top = [
            Line(line.number, line.text[:_HEADER_CHARACTERS].lstrip("\ufeff"))
            for line in islice(lines_after((given_line or 1) - 1), HEADER_LINES)
        ]
        read = partial(_records, top)
        header, self.delimiter = find_header(read, DELIMITERS, names, file, given_line)
        super().__init__(header, names, file, id_name)

    def _records(self, remarks: Remarks) -> Iterator[Record]:
        top = self.header
        for line, text, *_ in islice(self._lines_after(0), top.line - 1):
            remarks.skip("empty rows" if is_blank(text) else "lines above the header", line)
        is_padded = len(top.cells) > 1 and all(cell.startswith(" ") for cell in top.cells[1:])
        records = Records(self._lines_after, top.last_line, self.delimiter, is_padded)
        for record, following in pairwise(chain(records, [_END])):
            ends_in_return = record.texts[-1].endswith("\r") and not top.texts[-1].endswith("\r")
            if ends_in_return and not is_blank(following.texts[0]):  # which CRCRLF would be
                problem = "a lone carriage return may end it or be text; put quotes around its cell"
                record = record._replace(problem=problem)
            yield record

    def _fits_unquoted(self, record: Record) -> bool:
        """Whether the lines would be other rows, as wide as the header, if quotes were text."""
        width, texts = len(self.header.cells), [text for text in record.texts if not is_blank(text)]
        is_other = len(texts) > 1 or len(record.cells) < width
        return is_other and all(text.count(self.delimiter) + 1 == width for text in texts)

    def _problem_of(self, record: Record, remarks: Remarks) -> str:
        width = len(self.header.cells)
        has_rows = self.delimiter == "\t" and any("\t" in c and "\n" in c for c in record.cells)
        if has_rows or self._fits_unquoted(record):
            remark = "rows whose quotes join what could be rows or cells"
            remarks.add(remark, record.line, record.last_line)
        if self.delimiter == "\t" and self._fits_unquoted(record):  # many TSV files never quote
            return (
                f"{name_lines(record.line, record.last_line)} can be read in two ways, since the "
                'quotes may be text; write such a cell as """Great", or save the table with commas'
            )
        if not all(map(is_blank, record.cells[width:])):
            return (
                f"it has {len(record.cells)} cells, and the header {width}; "
                f"put quotes around a cell that holds {quote(self.delimiter)}"
            )
        return ""


def _as_names(cells: list[str]) -> list[str]:
    """Cells as column names. In joined files a byte order mark may come before a name's quote."""
    return [(cell[1:].strip('"') if cell[:1] == "\ufeff" else cell).strip() for cell in cells]


def has_names(cells: list[str], names: Sequence[str]) -> bool:
    return set(map(_folded, names)) <= set(map(_folded, cells))


def find_header(
    read: Callable[[str], list[Record]],
    delimiters: str,
    names: Sequence[str],
    file: str,
    given_line: int | None,
) -> tuple[Record, str]:
    """The header and its delimiter. It is an error if a later row could as well be the header.

    `read` gives the table's first records, as a delimiter would divide them.
    """
    readings = {mark: read(mark) for mark in delimiters}
    rows = [(record, mark) for mark, records in readings.items() for record in records]
    rows = [row for row in rows if given_line in (None, row[0].line)]
    rows.sort(key=lambda row: (row[0].line, -len(row[0].cells)))
    if not (found := [row for row in rows if has_names(row[0].cells, names)]):
        raise RequestError(_describe_absence([record for record, _ in rows], names, file))

    first, delimiter = found[0]
    delimiter = delimiter if len(first.cells) > 1 else NO_DELIMITER
    starts = {record.line for record in read(delimiter) if record.line > first.line}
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
    return unicodedata.normalize("NFC", " ".join(cell.split()).casefold())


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
