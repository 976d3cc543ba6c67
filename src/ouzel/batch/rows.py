"""The input's lines and rows, which have a bounded size, and the warnings about them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TextIO

from ouzel.errors import quote

ID_NAMES = ("custom_id", "id")
LONGEST_CHARACTERS = 2 << 20  # of a line or a row: more than the longest context holds
TOO_LONG = f"it has over {LONGEST_CHARACTERS:,} characters; shorten it"
UNDECODED = "\udcff"  # stands for bytes that are not of the file's encoding

_BLANK = re.compile(r"[\s\0\x1a\ufeff]*")  # with what some editors leave at the ends of a file
_NAMED_ROWS = 10  # the most that one remark lists
_NAMED_KEYS = 30


class Line(NamedTuple):
    number: int
    text: str  # or only its start, if it is too long
    is_too_long: bool = False
    skipped_quotes: int = 0  # how many quotes the rest of such a line has


class Row(NamedTuple):
    """One request, not yet checked."""

    line: int  # where it starts
    content: str | dict[str, str]  # a line of JSON, or a table's cells by the names of columns
    problem: str = ""  # why it cannot run, if that shows while it is read
    place: int = 0  # its index among the input's rows, and so among the results
    cut_tokens: int = 0  # the length of the cut answer that an earlier run gave it

    @property
    def texts(self) -> list[str]:
        return [self.content] if isinstance(self.content, str) else [*self.content.values()]

    @property
    def characters(self) -> int:
        return sum(map(len, self.texts))


class Entry(NamedTuple):
    """A row of the input with all its cells, which only a spreadsheet of results needs."""

    line: int
    cells: list[str]  # none for JSON, or for an empty line
    row: Row | None  # None if it is skipped

    @property
    def texts(self) -> list[str]:
        return self.cells or (self.row.texts if self.row else [])


class Remarks:
    """What a user must be told about the input: skipped or doubtful rows, and unused keys."""

    def __init__(self) -> None:
        self.skipped_rows = 0
        self._counts: Counter[str] = Counter()
        self._lines: defaultdict[str, list[str]] = defaultdict(list)
        self._unused: dict[str, int] = {}  # each key in quotes, and the first line that has it

    def add(self, remark: str, line: int, last_line: int = 0) -> None:
        self._counts[remark] += 1
        if self._counts[remark] <= _NAMED_ROWS:
            self._lines[remark].append(name_lines(line, last_line))

    def count(self, remark: str) -> int:
        return self._counts[remark]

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

    def about_keys(self, *, are_copied: bool = False) -> Iterator[str]:
        if named := [f"{key} (line {line})" for key, line in self._unused.items()]:
            others = ", ..." if len(named) > _NAMED_KEYS else ""
            fate = "only copied to the output" if are_copied else "not used"
            yield f"keys or columns that are {fate}: {', '.join(named[:_NAMED_KEYS])}{others}"


def name_lines(first: int, last: int) -> str:
    return f"lines {first} to {last}" if last > first else f"line {first}"


def is_blank(text: str) -> bool:
    return _BLANK.fullmatch(text) is not None


def read_lines(file: TextIO) -> Iterator[Line]:
    number = 0
    while text := file.readline(LONGEST_CHARACTERS + 1):
        number += 1
        if len(text) <= LONGEST_CHARACTERS or text.endswith(("\n", "\r")):
            yield Line(number, text)
            continue
        start, quotes = text[:200], text.count('"', 200)
        while not text.endswith(("\n", "\r")) and (text := file.readline(1 << 16)):
            quotes += text.count('"')
        yield Line(number, start, True, quotes)


def json_rows(lines: Iterator[Line], remarks: Remarks) -> Iterator[Row]:
    for line in lines:
        if line.is_too_long or not is_blank(line.text):
            yield Row(line.number, line.text.rstrip("\r\n"), TOO_LONG if line.is_too_long else "")
        else:
            remarks.skip("empty rows", line.number)
