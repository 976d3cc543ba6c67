"""A file's lines and rows, which are read one at a time and have a bounded size."""

import re
from collections.abc import Iterator
from typing import NamedTuple, TextIO

from ouzel.batch.remarks import Remarks

ID_NAMES = ("custom_id", "id")
LONGEST_CHARACTERS = 2 << 20  # of a line or a row: more than the longest context holds
TOO_LONG = f"it has over {LONGEST_CHARACTERS:,} characters; shorten it"
UNDECODED = "\udcff"  # stands for bytes that are not of the file's encoding

_BLANK = re.compile(r"[\s\0\x1a\ufeff]*")  # with what some editors leave at the ends of a file


class Line(NamedTuple):
    number: int
    text: str  # or only its start, if it is too long
    is_too_long: bool = False
    skipped_quotes: int = 0  # in the rest


class Row(NamedTuple):
    """One request, not yet checked."""

    line: int  # where it starts
    content: str | dict[str, str]  # a line of JSON, or a table's cells by the names of columns
    problem: str = ""
    cut_tokens: int = 0  # the length of the cut answer that an earlier run gave it

    @property
    def texts(self) -> list[str]:
        return [self.content] if isinstance(self.content, str) else [*self.content.values()]

    @property
    def characters(self) -> int:
        return sum(map(len, self.texts))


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
