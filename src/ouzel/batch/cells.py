"""The cells of a spreadsheet. Each is text, and some also have a number, a date or a truth."""

import json
import math
from datetime import date, time, timedelta
from typing import Self

Value = bool | int | float | date | time | timedelta

EXACT_DIGITS = 15  # Excel rounds a number that has more


class Typed(str):
    """The text of a cell that a workbook stores as a value."""

    value: Value
    number_format: str | int  # Excel's code for it, or the index of a built-in one

    @classmethod
    def of(cls, text: str, value: Value, number_format: str | int = 0) -> Self:
        cell = cls(text)
        cell.value, cell.number_format = value, number_format
        return cell


class Failed(str):
    """The text of a formula that has no value: an error such as #N/A, or nothing."""


def cell_of(value: object) -> str:
    """A JSON value as a cell. A list or an object stays JSON."""
    if isinstance(value, str | None):
        return value or ""
    text = json.dumps(value, ensure_ascii=False)
    if isinstance(value, int) and abs(value) < 10**EXACT_DIGITS:
        return Typed.of(text, value, 0 if isinstance(value, bool) else "0")
    return Typed.of(text, value) if isinstance(value, float) and math.isfinite(value) else text
