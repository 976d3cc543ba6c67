"""What a user must be told about the input: skipped rows, doubtful ones, and unused keys."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from ouzel.errors import quote

_NAMED_ROWS = 10  # for each remark
_NAMED_KEYS = 30


class Remarks:
    def __init__(self) -> None:
        self.skipped_rows = 0
        self._counts: Counter[str] = Counter()
        self._lines: defaultdict[str, list[str]] = defaultdict(list)
        self._unused: dict[str, int] = {}  # each key in quotes, and the first line that has it

    def add(self, remark: str, line: int, last_line: int = 0) -> None:
        self._counts[remark] += 1
        if self._counts[remark] <= _NAMED_ROWS:
            self._lines[remark].append(name_lines(line, last_line))

    def skip(self, rows: str, line: int, last_line: int = 0) -> None:
        self.skipped_rows += 1
        self.add(f"skipped {rows}", line, last_line)

    def add_unused(self, keys: Iterable[str], line: int) -> None:
        for key in keys:
            if len(self._unused) <= _NAMED_KEYS:
                self._unused.setdefault(quote(key), line)

    def about_rows(self) -> Iterator[str]:
        for remark, count in self._counts.items():
            others = ", ..." if count > _NAMED_ROWS else ""
            yield f"{remark}: {count:,} ({', '.join(self._lines[remark])}{others})"

    def about_keys(self) -> Iterator[str]:
        if named := [f"{key} (line {line})" for key, line in self._unused.items()]:
            others = ", ..." if len(named) > _NAMED_KEYS else ""
            yield f"keys or columns that are not used: {', '.join(named[:_NAMED_KEYS])}{others}"


def name_lines(first: int, last: int) -> str:
    return f"lines {first} to {last}" if last > first else f"line {first}"
