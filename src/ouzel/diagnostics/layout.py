"""Tables, figures and bars in plain text."""

import sys
from collections.abc import Mapping, Sequence


def table(rows: Sequence[Mapping[str, str]]) -> str:
    """Each row maps the headings to its cells. All headings have the same number of lines."""
    headings = zip(*(heading.split("\n") for heading in rows[0]), strict=True)
    lines = [*headings, *(row.values() for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.rjust, line, widths)).rstrip() for line in lines)


def figure(value: float) -> str:
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f}"


def bar(share: float, columns: int) -> str:
    is_unicode = (sys.stdout.encoding or "").lower().startswith("utf")
    full, empty = "█·" if is_unicode else "#."
    return (full * round(share * columns)).ljust(columns, empty)
