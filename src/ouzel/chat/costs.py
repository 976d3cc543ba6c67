"""What a template may call, and what a call would cost, for those that can cost a great deal.

A call into Python cannot be interrupted, so it is priced before it is made. Anything that is not
listed here is refused.
"""

import re
import string
from collections.abc import Callable
from typing import Any

from ouzel.chat.meter import Meter

_OBJECT_BYTES = 80  # a short string, and its place in a list
_UNBOUNDED = 1 << 62

# Filters and methods whose time and result are within a small multiple of their arguments.
CHEAP = frozenset(
    """abs attr capitalize casefold count cycle d default dictsort e endswith escape find first
    float get index int isalnum isalpha isdigit islower isspace isupper items keys last length lower
    map max min next partition reject rejectattr removeprefix removesuffix reverse safe select
    selectattr startswith string tojson truncate upper values copy changed""".split()  # noqa: SIM905
)


def _padding(meter: Meter, text: object, width: int = 80, *_: object) -> int:
    return width


def _indenting(meter: Meter, text: str, width: int | str = 4, *_: object, **__: object) -> int:
    width = len(width) if isinstance(width, str) else max(width, 0)
    lines = 1 + sum(map(str(text).count, "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"))
    return lines * (width + _OBJECT_BYTES)


def _replacing(
    meter: Meter, text: object, old: object, new: object, *_: object, **__: object
) -> int:
    return str(text).count(str(old)) * len(str(new))


def _joining(meter: Meter, items: Any, d: object = "", *_: object, **__: object) -> int:
    return len(items) * (len(str(d)) + _OBJECT_BYTES)


def _listing(meter: Meter, items: Any, *_: object, **__: object) -> int:
    return len(items) * _OBJECT_BYTES


def _sorting(meter: Meter, items: Any, *options: object, **named: object) -> int:
    keys = 1 + str((options, named)).count(",")  # each item is copied for each key
    return (meter.size(items) + _listing(meter, items)) * keys


def _splitting(meter: Meter, text: str, sep: str | None = None, maxsplit: int = -1) -> int:
    return _OBJECT_BYTES * (text.count(sep) if sep else sum(1 for _ in re.finditer(r"\s+", text)))


def _searching(meter: Meter, text: object, sought: object = "", *_: object, **named: object) -> int:
    """These take time, not memory: each character may be compared with each that is sought."""
    return len(str(text)) * len(str(named.get("chars", sought))) // 64


def _formatting(meter: Meter, form: object, *values: object, **named: object) -> int:
    form = str(form)
    # Widths are read from the form, so they must not come from the values: "%*d", "{:{}}".
    if re.search(r"%[-+ #.\d]*\*", form) or _has_nested_field(form):
        return _UNBOUNDED
    widest = max((int(number[0]) for number in re.finditer(r"\d+", form)), default=0)
    return (form.count("%") + form.count("{")) * (widest + meter.size((values, named)))


def _has_nested_field(form: str) -> bool:
    try:
        return any("{" in (spec or "") for _, _, spec, _ in string.Formatter().parse(form))
    except ValueError:  # formatting would fail at the same place
        return False


def _multiplying(meter: Meter, left: object, right: object) -> int:
    for items, times in ((left, right), (right, left)):
        if isinstance(items, str | list | tuple) and isinstance(times, int):
            return times * (len(items) if isinstance(items, str) else meter.size(items))
    return 0


def _raising(meter: Meter, base: object, power: object) -> int:
    if isinstance(base, int) and isinstance(power, int) and base.bit_length() * power > 1 << 16:
        return _UNBOUNDED
    return 0


# By the name of a filter, method or operator: about the bytes that it adds to its arguments.
COSTS: dict[str, Callable[..., int]] = {
    **dict.fromkeys(("center", "ljust", "rjust", "zfill"), _padding),
    **dict.fromkeys(("trim", "strip", "lstrip", "rstrip", "rfind", "rpartition"), _searching),
    **dict.fromkeys(("list", "title"), _listing),
    "split": _splitting,
    "rsplit": lambda *args, **named: _splitting(*args, **named) + _searching(*args, **named),
    "splitlines": lambda meter, text, *_, **__: _indenting(meter, text, 0),
    "indent": _indenting,
    "replace": _replacing,
    "join": _joining,
    **dict.fromkeys(("sort", "unique"), _sorting),
    "format": _formatting,
    "%": lambda meter, left, right: _formatting(meter, left, right) if isinstance(left, str) else 0,
    "*": _multiplying,
    "**": _raising,
}
