"""The rows of CSV, as spreadsheets save it. Whatever is skipped or in doubt gets a remark."""

from collections.abc import Iterator
from itertools import chain, islice, pairwise

from ouzel.batch.header import Header
from ouzel.batch.records import LinesAfter, Record, Records
from ouzel.batch.remarks import Remarks, name_lines
from ouzel.batch.rows import Row, is_blank
from ouzel.errors import quote

_END = Record(0, 0, [], [""])  # follows the last record


def table_rows(lines_after: LinesAfter, header: Header, remarks: Remarks) -> Iterator[Row]:
    top, names = header.record, _as_names(header.record.cells)
    for line, text, *_ in islice(lines_after(0), top.line - 1):
        remarks.skip("empty rows" if is_blank(text) else "lines above the header", line)
    unused = (name for at, name in enumerate(names) if name and at not in header.columns.values())
    remarks.add_unused(unused, top.line)

    is_padded = len(names) > 1 and all(cell.startswith(" ") for cell in top.cells[1:])
    may_repeat = sum(map(bool, names)) > 1  # a lone name may well be a row's text too
    records = Records(lines_after, top.last_line, header.delimiter, is_padded)
    for record, following in pairwise(chain(records, [_END])):
        line, last_line, cells, texts, problem = record
        may_go_on = texts[-1].endswith("\r") and not is_blank(following.texts[0])  # not CR CR LF
        if may_go_on and not top.texts[-1].endswith("\r"):
            problem = "a lone carriage return may end it or be text; put quotes around its cell"
        if not problem and all(map(is_blank, cells)):
            remarks.skip("empty rows", line, last_line)
        elif not problem and may_repeat and _as_names(cells) == names:  # as in joined files
            remarks.skip("repeats of the header", line, last_line)
        else:
            if not problem and _quotes_may_be_text(record, header):
                remarks.add("rows whose quotes join what could be rows or cells", line, last_line)
            if len(names) > 1 and _as_names(cells) == names:
                remarks.add("rows that equal the header, and run", line, last_line)
            fields = {name: cells[at] for name, at in header.columns.items() if at < len(cells)}
            yield Row(line, fields, problem or _problem_of(record, header))


def _as_names(cells: list[str]) -> list[str]:
    """A joined file's byte order mark comes before any quote, which then counts as text."""
    return [(cell[1:].strip('"') if cell[:1] == "\ufeff" else cell).strip() for cell in cells]


def _quotes_may_be_text(record: Record, header: Header) -> bool:
    has_rows = header.delimiter == "\t" and any("\t" in c and "\n" in c for c in record.cells)
    return has_rows or _fits_unquoted(record, header)


def _fits_unquoted(record: Record, header: Header) -> bool:
    """Whether the lines would be other rows, each as wide as the header, if quotes were text."""
    width, texts = len(header.record.cells), [text for text in record.texts if not is_blank(text)]
    is_other = len(texts) > 1 or len(record.cells) < width
    return is_other and all(text.count(header.delimiter) + 1 == width for text in texts)


def _problem_of(record: Record, header: Header) -> str:
    width = len(header.record.cells)
    if header.delimiter == "\t" and _fits_unquoted(record, header):  # many TSV files never quote
        return (
            f"{name_lines(record.line, record.last_line)} can be read in two ways, since the "
            'quotes may be text; write such a cell as """Great", or save the table with commas'
        )
    if not all(map(is_blank, record.cells[width:])):
        return (
            f"it has {len(record.cells)} cells, and the header {width}; "
            f"put quotes around a cell that holds {quote(header.delimiter)}"
        )
    return ""
