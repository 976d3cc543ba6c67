"""Writing rows as CSV, TSV or .xlsx, so that Excel shows each cell as it is and runs none."""

import re
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from functools import cache
from pathlib import Path

from ouzel.batch.cells import EXACT_DIGITS, Typed
from ouzel.batch.rows import Remarks

Rows = Iterable[tuple[int, list[str]]]  # each with its line in the input, which remarks name

MOST_ROWS = 1 << 20  # Excel's limit

_CELL_UNITS = 32_767  # Excel's limit, in UTF-16
_CUT_MARK = "[…]"
_OVER_LIMIT = f"rows with a cell of over {_CELL_UNITS:,} characters"
_FORMULA = re.compile(r"[\t\r]|[\s\0-\x1f\ufeff]*[=+\-@＝＋－＠]")
_SIGNED_NUMBER = re.compile(r" *[+-](\d+([.,]\d+)*|\.\d+)([eE][+-]?\d+)?%? *", re.ASCII)
_ALTERED_NUMBER = re.compile(rf"[0+]\d+|\d{{{EXACT_DIGITS + 1},}}", re.ASCII)
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')  # every delimiter, as a program may split at them all
_NOT_IN_CSV = re.compile("[\0\ud800-\udfff]")  # pandas ends a cell at a zero
_NOT_IN_XLSX = re.compile("[\ud800-\udfff]")
_DATE_FORMAT = "yyyy-mm-dd hh:mm:ss"
_COLUMN_WIDTH = 18


def write_csv(path: Path, rows: Rows, delimiter: str, remarks: Remarks) -> None:
    """Excel needs the byte order mark to read UTF-8."""
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        for line, cells in rows:
            cells = _storable(cells, _NOT_IN_CSV, line, remarks)
            texts = [_with_decimal_comma(cell) if delimiter == ";" else cell for cell in cells]
            if any(map(_is_formula, texts)):
                remarks.add("rows in which ' was put before a cell, lest it be a formula", line)
            if any(map(_ALTERED_NUMBER.fullmatch, texts)):
                remarks.add("rows with digits that Excel alters, unless -o is .xlsx", line)
            if any(map(_is_too_long, texts)):
                remarks.add(f"{_OVER_LIMIT}, which Excel misreads unless -o is .xlsx", line)
            file.write(delimiter.join(map(_csv_cell, texts)) + "\r\n")


def write_xlsx(path: Path, rows: Rows, created: datetime, remarks: Remarks) -> None:
    """Temporary files go beside `path`. The same rows and time give the same bytes."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    options = {"constant_memory": True, "use_zip64": True, "remove_timezone": True}
    book = Workbook(path, options | {"tmpdir": path.parent})
    book.set_properties({"created": created})
    sheet, bold = book.add_worksheet("Results"), book.add_format({"bold": True})
    style = cache(lambda code: book.add_format({"num_format": code}))
    sheet.freeze_panes(1, 0)
    for row, (line, cells) in enumerate(rows):
        if not row:
            sheet.set_column(0, len(cells) - 1, _COLUMN_WIDTH)
        if any(map(_is_too_long, cells)):
            remarks.add(f"{_OVER_LIMIT}, which is cut at {_CUT_MARK}", line)
        for at, cell in enumerate(_storable(cells, _NOT_IN_XLSX, line, remarks)):
            if not row or not isinstance(cell, Typed):
                if cell:
                    sheet.write_string(row, at, _cut(cell), None if row else bold)
            elif isinstance(cell.value, bool):
                sheet.write_boolean(row, at, cell.value)
            elif isinstance(cell.value, date | time | timedelta):
                sheet.write_datetime(row, at, cell.value, style(cell.number_format or _DATE_FORMAT))
            else:
                sheet.write_number(row, at, cell.value, style(cell.number_format))
    try:
        book.close()
    except FileCreateError as error:
        raise error.args[0] from None  # the OSError


def _storable(cells: list[str], banned: re.Pattern[str], line: int, remarks: Remarks) -> list[str]:
    if not any(map(banned.search, cells)):
        return cells
    remarks.add("rows with a character that the file cannot hold, which is now U+FFFD", line)
    return [banned.sub("\ufffd", cell) if banned.search(cell) else cell for cell in cells]


def _with_decimal_comma(cell: str) -> str:
    return cell.replace(".", ",") if isinstance(cell, Typed) else cell


def _is_formula(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _SIGNED_NUMBER.fullmatch(text)


def _csv_cell(text: str) -> str:
    text = "'" + text if _is_formula(text) else text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _is_too_long(text: str) -> bool:
    return len(text) > _CELL_UNITS // 2 and len(_utf16_start(text)) > 2 * _CELL_UNITS


def _cut(text: str) -> str:
    if not _is_too_long(text):
        return text
    kept = _utf16_start(text)[: 2 * (_CELL_UNITS - len(_CUT_MARK))]
    return kept.decode("utf-16-le", "ignore") + _CUT_MARK


def _utf16_start(text: str) -> bytes:
    return text[: _CELL_UNITS + 1].encode("utf-16-le", "replace")
