"""A sheet of an .xlsx file as a table. Its rows are copied to a spool, and read from there.

`openpyxl.load_workbook` holds all of a workbook's text in memory, even when it is read-only, so
this drives that library's parsers itself.
"""

import logging
import re
import warnings
from array import array
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import datetime, time, timedelta
from itertools import islice
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import Element, iterparse

from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.numbers import BUILTIN_FORMATS, BUILTIN_FORMATS_MAX_SIZE
from openpyxl.styles.stylesheet import apply_stylesheet
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import WorkSheetParser
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from ouzel.batch.cells import EXACT_DIGITS, Failed, Typed
from ouzel.batch.records import Record
from ouzel.batch.rows import LONGEST_CHARACTERS, TOO_LONG, Remarks, is_blank
from ouzel.batch.spool import Spool
from ouzel.batch.tables import HEADER_LINES, Table, find_header, has_names
from ouzel.errors import OuzelError, RequestError, one_line, quote, quote_some
from ouzel.tokenizer.tokenizer import valid_unicode

_NAMESPACE = f"{{{SHEET_MAIN_NS}}}"
_LAST_ROW = 1 << 20
_ZERO_PADDED = re.compile(r"0+(\\?[- ]0+)*")  # a number format for postcodes and the like


class SheetTable(Table):
    """A line is a row of the sheet."""

    def __init__(
        self,
        rows: Spool[tuple[int, list[str]]],
        width: int,
        names: Sequence[str],
        file: str,
        given_line: int | None,
        id_name: str | None,
    ) -> None:
        self._rows, self._width = rows, width
        start = (given_line or 1) - 1
        top = list(islice(self._all_records(), start, start + HEADER_LINES))
        header, _ = find_header(lambda _: top, ",", names, file, given_line)
        super().__init__(header, names, file, id_name)

    def close(self) -> None:
        self._rows.close()

    def _records(self, remarks: Remarks) -> Iterator[Record]:
        for record in self._all_records():
            if record.line > self.header.line:
                yield record._replace(problem=self._failed_formula(record))
            elif record.line < self.header.line:
                is_empty = all(map(is_blank, record.cells))
                remarks.skip("empty rows" if is_empty else "lines above the header", record.line)

    def _problem_of(self, record: Record, remarks: Remarks) -> str:
        return TOO_LONG if sum(map(len, record.cells)) > LONGEST_CHARACTERS else ""

    def _failed_formula(self, record: Record) -> str:
        """The problem of a row whose prompt needs such a cell, even if the row looks empty."""
        for name, at in self._columns.items():
            if name in self._names and isinstance(cell := record.cells[at], Failed):
                if cell:
                    return f"{quote(name)} holds the error {cell}; mend that cell"
                return f"{quote(name)} is a formula with no saved value; save the file in Excel"
        return ""

    def _all_records(self) -> Iterator[Record]:
        """Every row at full width, also the empty ones that the file leaves out."""
        last = 0
        for line, cells in self._rows:
            for empty in range(last + 1, line):
                yield Record(empty, empty, [""] * self._width, [])
            yield Record(line, line, cells + [""] * (self._width - len(cells)), [])
            last = line


def read_sheet(
    file: IO[bytes],
    path: Path,
    sheet: str | None,
    names: Sequence[str],
    header_line: int | None,
    id_name: str | None,
    scratch: Path | None,
) -> SheetTable:
    """Read the `sheet`, or else the one that has the columns `names`. Spools go in `scratch`."""
    width = 0
    try:
        with warnings.catch_warnings(action="ignore"), closing(_Strings(scratch)) as strings:
            book, rows = _Workbook(file, strings), Spool[tuple[int, list[str]]](scratch)
            sheet = _choose_sheet(book, path, sheet, names, header_line)
            for line, cells in book.rows(sheet):
                rows.append((line, cells))
                width = max(width, len(cells))
    except OuzelError:
        raise
    except Exception as error:  # a damaged file may raise anything in the library
        if isinstance(error, OSError) and error.strerror:
            cause = f"cannot unpack {path} in {scratch}: {error.strerror}"
            raise OuzelError(f"{cause}; check -o") from None
        cause = f"{path} is not a sound .xlsx workbook ({one_line(error)})"
        raise RequestError(f"{cause}; save it as one, or as CSV") from None
    where = f"the sheet {quote(sheet)} of {path}"
    return SheetTable(rows, width, names, where, header_line, id_name)


class _Strings:
    """The workbook's shared strings, to which its cells refer by index."""

    def __init__(self, scratch: Path | None) -> None:
        self._spool, self._offsets = Spool[str](scratch), array("Q")

    def load(self, xml: IO[bytes]) -> None:
        for element in _elements(xml, "sst", "si"):
            text: Any = Text.from_tree(element)  # type: ignore[arg-type]
            self._offsets.append(self._spool.append(text.content))

    def __getitem__(self, index: int) -> str:
        return self._spool.read(self._offsets[index])

    def close(self) -> None:
        self._spool.close()


class _Workbook:
    def __init__(self, file: IO[bytes], strings: _Strings) -> None:
        reader: Any = ExcelReader(file, read_only=True, keep_links=False)
        reader.read_manifest()
        reader.read_workbook()
        apply_stylesheet(reader.archive, reader.wb)
        if part := reader.package.find(SHARED_STRINGS):
            strings.load(reader.archive.open(part.PartName[1:]))
        self._archive, self._book, self._strings = reader.archive, reader.wb, strings
        found = [one for one in reader.parser.find_sheets() if one[1].Type.endswith("/worksheet")]
        self.sheets: dict[str, str] = {sheet.name: link.target for sheet, link in found}
        shown = (sheet for sheet, _ in found if sheet.state in ("visible", None))
        self.visible: list[str] = [sheet.name for sheet in shown]

    def rows(self, sheet: str) -> Iterator[tuple[int, list[str]]]:
        """The number and cells of each row that has any, up to its last one."""
        book, xml = self._book, self._archive.open(self.sheets[sheet])
        dates = (book.epoch, book._date_formats, book._timedelta_formats)
        parser: Any = WorkSheetParser(xml, self._strings, True, *dates)
        for row in _elements(xml, "sheetData", "row"):
            line, parsed = parser.parse_row(row)
            parser.row_dimensions.clear()
            if line > _LAST_ROW:
                raise ValueError(f"it has a row {line}")
            found = {
                one["column"]: self._cell(one, xml) for one, xml in zip(parsed, row, strict=True)
            }
            used = [at for at, cell in found.items() if cell or isinstance(cell, Failed)]
            if used:
                yield line, [found.get(at + 1, "") for at in range(max(used))]

    def _cell(self, parsed: dict[str, Any], xml: Element) -> str:
        value, kind = parsed["value"], parsed["data_type"]
        if value is None:
            is_formula = xml.find(f"{_NAMESPACE}f") is not None
            return Failed() if is_formula and kind != "str" else ""
        if isinstance(value, str):
            return Failed(value) if kind == "e" else valid_unicode(unescape(value))
        index = self._book._cell_styles[parsed["style_id"] or 0].numFmtId
        if index < BUILTIN_FORMATS_MAX_SIZE:  # Excel shows these in the reader's own locale
            return Typed.of(_text_of(value, BUILTIN_FORMATS.get(index, "")), value, index)
        code = self._book._number_formats[index - BUILTIN_FORMATS_MAX_SIZE]
        return Typed.of(_text_of(value, code), value, code)


def _choose_sheet(
    book: _Workbook, path: Path, given: str | None, names: Sequence[str], header_line: int | None
) -> str:
    if given is not None:
        if found := [sheet for sheet in book.sheets if sheet.casefold() == given.casefold()]:
            return found[0]
        known = quote_some([*book.sheets])
        raise RequestError(f"{path} has no sheet {quote(given)}, only {known}; check --sheet")

    def fits(sheet: str) -> bool:
        top = islice(book.rows(sheet), header_line or HEADER_LINES)
        return any(has_names(cells, names) for line, cells in top if header_line in (None, line))

    fitting = list(filter(fits, book.visible))
    if len(fitting) > 1:
        raise RequestError(f"{path} has the sheets {quote_some(fitting)}; choose one with --sheet")
    chosen = (fitting or book.visible)[0]
    if others := [sheet for sheet in book.sheets if sheet != chosen]:
        message = "reading the sheet %s, and not %s; --sheet chooses another"
        logging.getLogger("ouzel").warning(message, quote(chosen), quote_some(others))
    return chosen


def _elements(xml: IO[bytes], parent_tag: str, tag: str) -> Iterator[Element]:
    """The children of one element. Each is forgotten when the next is asked for."""
    parent = Element("")
    for event, element in iterparse(xml, ("start", "end")):
        if event == "start" and element.tag == _NAMESPACE + parent_tag:
            parent = element
        elif event == "end" and element.tag == _NAMESPACE + tag:
            yield element
            parent.clear()
        elif event == "end" and element is parent:
            return


def _text_of(value: Any, number_format: str) -> str:
    """A value as a prompt gets it. Dates are in ISO form, and numbers are not rounded to fit."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    if not isinstance(value, int | float):
        return str(value)
    if number_format.endswith("0%"):
        return f"{value * 100:.{EXACT_DIGITS}g}%"
    if value % 1:
        return f"{value:.{EXACT_DIGITS}g}"
    text = f"{value:.0f}" if isinstance(value, float) else str(value)
    if value < 0 or not _ZERO_PADDED.fullmatch(number_format):
        return text
    pattern = number_format.replace("\\", "")
    text = text.zfill(places := pattern.count("0"))
    digits = iter(text[-places:])
    return text[:-places] + "".join(next(digits) if mark == "0" else mark for mark in pattern)
