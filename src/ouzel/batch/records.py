"""The cells of CSV, a record at a time. A broken record spoils no other."""

import csv
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from ouzel.batch.rows import LONGEST_CHARACTERS, Line

NO_DELIMITER = "\uffff"  # a table of one column need not quote anything

_MOST_PIECES = 50_000  # lines and delimiters in a record, which each take memory
_TOO_LONG = (
    f"it has over {LONGEST_CHARACTERS:,} characters, or {_MOST_PIECES:,} delimiters and line "
    "breaks; shorten it"
)
_STRAY_QUOTE = 'a quoted cell does not end properly; write a quote inside one as ""'

LinesAfter = Callable[[int], Iterator[Line]]  # reads the file, skipping so many lines


class Record(NamedTuple):
    line: int
    last_line: int
    cells: list[str]  # of a broken record, the cells before the fault, which may hold its id
    texts: list[str]  # its lines, as the file has them
    problem: str = ""


class _TooLongError(Exception):
    pass


class Records:
    """The records after line `start`. With `is_padded`, spaces after a delimiter are dropped."""

    def __init__(
        self, lines_after: LinesAfter, start: int, delimiter: str, is_padded: bool
    ) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), 2 * LONGEST_CHARACTERS))
        self._lines_after, self._lines = lines_after, lines_after(start)
        self._delimiter, self._is_padded = delimiter, is_padded
        self._again: deque[Line] = deque()  # lines to read again, which a stray quote swallowed
        self._taken: list[Line] = []  # the lines of the record under way
        mark = re.escape(delimiter)
        self._space_before_quote = re.compile(rf"{mark} +\Z")
        self._space_after_quote = re.compile(rf'(?<=") +(?={mark}|\r|$)')
        self._closing_quote = re.compile(rf'" *(?:{mark}|\r|$)')

    def __iter__(self) -> Iterator[Record]:
        while first := self._take():
            self._again.appendleft(first)
            self._taken = []
            try:
                yield self._whole(self._parse(self._texts(), first))
            except csv.Error:
                yield self._mended()
            except _TooLongError:
                yield self._skipped()

    def _take(self) -> Line | None:
        return self._again.popleft() if self._again else next(self._lines, None)

    def _texts(self) -> Iterator[str]:
        characters = pieces = 0
        while line := self._take():
            self._taken.append(line)
            characters += len(line.text)
            pieces += 1 + line.text.count(self._delimiter)
            if line.is_too_long or characters > LONGEST_CHARACTERS + 1 or pieces > _MOST_PIECES:
                raise _TooLongError
            yield line.text

    def _parse(self, texts: Iterator[str], first: Line) -> list[str]:
        before_quotes = first.text.split('"')[:-1:2]  # the text outside quoted cells
        skips = self._is_padded or any(map(self._space_before_quote.search, before_quotes))
        return next(
            csv.reader(texts, delimiter=self._delimiter, skipinitialspace=skips, strict=True)
        )

    def _whole(self, cells: list[str]) -> Record:
        texts = [line.text for line in self._taken]
        return Record(self._taken[0].number, self._taken[-1].number, cells, texts)

    def _mended(self) -> Record:
        """Retry a record that `csv` refused, without the spaces after its closing quotes."""
        first, last = self._taken[0], self._taken[-1]
        if self._space_after_quote.search(last.text):
            texts = [line.text for line in self._taken[:-1]]
            texts.append(self._space_after_quote.sub("", last.text))
            with suppress(csv.Error):
                return self._whole(self._parse(iter(texts), first))
        return self._first_line_alone()

    def _skipped(self) -> Record:
        """Skip a record that is too long. If no quote closes it, the opening one was stray."""
        first, last = self._taken[0], self._taken[-1]
        quotes = sum(map(_quotes, self._taken))
        while quotes % 2 and (line := self._take()):
            last, quotes = line, quotes + _quotes(line)
        is_closed = quotes % 2 == 0 and (last.is_too_long or self._closing_quote.search(last.text))
        if last != first and not is_closed:
            self._again, self._lines = deque(), self._lines_after(first.number)
            self._taken, last = [first], first
            if not first.is_too_long and first.text.count(self._delimiter) < _MOST_PIECES:
                return self._first_line_alone()
        extent = f"it ends at line {last.number}, and " if last != first else ""
        cells = self._first_cells()
        return Record(first.number, last.number, cells, [first.text], extent + _TOO_LONG)

    def _first_line_alone(self) -> Record:
        """End the record at its first line. With tabs or one column, its quotes count as text."""
        first = self._taken[0]
        self._again.extendleft(reversed(self._taken[1:]))
        if self._delimiter in ("\t", NO_DELIMITER):
            cells = first.text.rstrip("\r\n").split(self._delimiter)
            return Record(first.number, first.number, cells, [first.text])
        return Record(first.number, first.number, self._first_cells(), [first.text], _STRAY_QUOTE)

    def _first_cells(self) -> list[str]:
        return next(csv.reader([self._taken[0].text[:1000]], delimiter=self._delimiter))[:-1]


def _quotes(line: Line) -> int:
    return line.text.count('"') + line.skipped_quotes
