"""Tables, figures and bars in plain text."""

import sys
from collections.abc import Sequence


def table(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [*zip(*(head.split("\n") for head in heads), strict=True), *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.rjust, line, widths)).rstrip() for line in lines)


def figure(value: float) -> str:
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f}"


def bar(share: float, columns: int) -> str:
    is_unicode = (sys.stdout.encoding or "").lower().startswith("utf")
    full, empty = "█·" if is_unicode else "#."
    return (full * round(share * columns)).ljust(columns, empty)
