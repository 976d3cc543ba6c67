"""The values in a GGUF header. Every length is checked before anything is read or allocated."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ouzel.errors import ReadError
from ouzel.formats.problems import damaged, truncated
from ouzel.formats.source import Source

# Gemma's header, among the largest, has 16 MB, about 60 keys and 1.3 million array items.
MAX_HEADER_BYTES = 128 << 20
MAX_STRING_BYTES = 64 << 20  # a value can be a whole tokenizer.json
MAX_NAME_BYTES = 1024
MAX_ARRAYS = 1024
MAX_ARRAY_ITEMS = 3_000_000  # of all arrays together
MAX_ARRAY_DEPTH = 4
LIST_ITEMS = 1024  # a longer array becomes a NumPy array or a `StringArray`, not a list

_WINDOW_BYTES = 1 << 20
_STRING, _ARRAY = 8, 9
# By GGUF's value type. `struct` and NumPy agree on these letters.
_NUMBERS = dict(zip((*range(8), 10, 11, 12), "BbHhIif?Qqd", strict=True))
_RUN_STRINGS = 16384  # read and decoded together
_LENGTH = struct.Struct("<Q")  # comes before each string


class ValueReader:
    """Reads values one after another, holding only a window of the file."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.offset = 0
        self._window = b""
        self._window_offset = 0
        self._array_count = 0
        self._item_count = 0

    def numbers(self, letters: str) -> tuple[Any, ...]:
        """Read little-endian numbers, given in the letters of `struct`."""
        return struct.unpack("<" + letters, self._take(struct.calcsize("<" + letters)))

    def string(self, max_bytes: int = MAX_STRING_BYTES) -> str:
        (length,) = self.numbers("Q")
        self.check_limit(length, max_bytes, "bytes in a string")
        return self._take(length).decode(errors="replace")

    def value(self) -> Any:
        """Read a type, then a value of that type."""
        (kind,) = self.numbers("I")
        if kind == _STRING:
            return self.string()
        if kind == _ARRAY:
            return self._array(depth=1)
        return self.numbers(self._letter(kind))[0]

    def check_limit(self, count: int, limit: int, what: str) -> None:
        if count > limit:
            cause = f"its header claims {count:,} {what}, and the limit is {limit:,}"
            raise damaged(self.source, cause)

    def require(self, length: int) -> None:
        """Check that the header can go on for `length` more bytes."""
        self.check_limit(self.offset + length, MAX_HEADER_BYTES, "bytes")
        if self.offset + length > self.source.size:
            raise truncated(self.source, self.offset + length, in_header=True)

    def _letter(self, kind: int) -> str:
        if kind not in _NUMBERS:
            raise damaged(self.source, f"its header has a value of the unknown type {kind}")
        return _NUMBERS[kind]

    def _array(self, depth: int) -> Any:
        kind, count = self.numbers("IQ")
        self._array_count += 1
        self._item_count += count
        self.check_limit(depth, MAX_ARRAY_DEPTH, "levels of arrays")
        self.check_limit(self._array_count, MAX_ARRAYS, "arrays")
        self.check_limit(self._item_count, MAX_ARRAY_ITEMS, "array items")
        if kind == _ARRAY:
            return [self._array(depth + 1) for _ in range(count)]
        if kind == _STRING:
            return self._strings(count)
        dtype = np.dtype("<" + self._letter(kind))
        numbers = np.frombuffer(self._take(count * dtype.itemsize), dtype)
        return numbers.tolist() if count <= LIST_ITEMS else numbers

    def _strings(self, count: int) -> "list[str] | StringArray":
        bounds = [self.offset]
        for remaining in range(count, 0, -_RUN_STRINGS):
            self.require(remaining * _LENGTH.size)
            self._skip_strings(min(remaining, _RUN_STRINGS))
            bounds.append(self.offset)
        self.require(0)
        strings = StringArray(self.source, count, bounds)
        return list(strings) if count <= LIST_ITEMS else strings

    def _skip_strings(self, count: int) -> None:
        # A header's time goes into this loop, so it keeps to local names.
        unpack, prefix_bytes = _LENGTH.unpack_from, _LENGTH.size
        window, position = self._window, self.offset - self._window_offset
        last_position = len(window) - prefix_bytes
        for _ in range(count):
            if position > last_position:
                self.offset = self._window_offset + position
                self._move_window(prefix_bytes)
                window, position = self._window, 0
                last_position = len(window) - prefix_bytes
            position += prefix_bytes + unpack(window, position)[0]
        self.offset = self._window_offset + position

    def _take(self, length: int) -> bytes:
        if self.offset + length > self._window_offset + len(self._window):
            self._move_window(length)
        start = self.offset - self._window_offset
        self.offset += length
        return self._window[start : start + length]

    def _move_window(self, length: int) -> None:
        self.require(length)
        left = min(self.source.size, MAX_HEADER_BYTES) - self.offset
        self._window = self.source.read(self.offset, min(max(length, _WINDOW_BYTES), left))
        self._window_offset = self.offset


@dataclass(frozen=True, eq=False)
class StringArray:
    """Strings that stay in the file, and are decoded whenever they are iterated over.

    As Python objects, a vocabulary would take 60 MB.
    """

    source: Source
    count: int
    bounds: Sequence[int]  # the offset of each run, then the end of the last

    def __len__(self) -> int:
        return self.count

    def __repr__(self) -> str:
        return f"<{self.count:,} strings>"

    def __iter__(self) -> Iterator[str]:
        for run in range(len(self.bounds) - 1):
            yield from self._decode(run)

    def _decode(self, run: int) -> list[str]:
        data = self.source.read(self.bounds[run], self.bounds[run + 1] - self.bounds[run])
        count = min(_RUN_STRINGS, self.count - run * _RUN_STRINGS)
        if (plain := _decode_plain(data, count)) is not None:
            return plain
        strings: list[str] = []
        end, last_start = 0, len(data) - _LENGTH.size
        while end <= last_start:
            start = end + _LENGTH.size
            end = start + _LENGTH.unpack_from(data, end)[0]
            strings.append(data[start:end].decode(errors="replace"))
        if len(strings) != count or end != len(data):
            raise ReadError(f"{self.source.name} has changed since it was opened; open it again")
        return strings


def _decode_plain(data: bytes, count: int) -> list[str] | None:
    """Decode a run at once, if each string has 1 to 255 nonzero bytes: zeros then mark lengths."""
    values = np.frombuffer(data, np.uint8)
    zeros = np.flatnonzero(values == 0)
    if len(zeros) != count * (_LENGTH.size - 1):
        return None
    starts, lasts = zeros[:: _LENGTH.size - 1] - 1, zeros[_LENGTH.size - 2 :: _LENGTH.size - 1]
    bounds = np.append(0, starts + _LENGTH.size + values[starts])
    is_chain = np.array_equal(bounds, np.append(starts, len(data)))
    if not is_chain or (lasts != starts + _LENGTH.size - 1).any():
        return None
    kept = values != 0
    kept[starts], kept[lasts] = False, True  # one zero stays before each string
    return str(values[kept].data, errors="replace").split("\0")[1:]
