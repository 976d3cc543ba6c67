"""GGUF's arrays of strings, left in the file. A vocabulary as Python objects takes 60 MB."""

import struct
from collections.abc import Iterator, Sequence
from typing import overload

import numpy as np

from ouzel.errors import ReadError
from ouzel.formats.source import Source

RUN_STRINGS = 16384  # read and decoded together
LENGTH = struct.Struct("<Q")  # comes before each string


class StringArray(Sequence[str]):
    """Strings decoded on demand. Going through them in order is fast; each jump costs a read."""

    def __init__(self, source: Source, count: int, bounds: Sequence[int]) -> None:
        self._source = source
        self._count = count
        self._bounds = bounds  # the offset of each run, then the end of the last
        self._latest: tuple[int, list[str]] = (-1, [])

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"<{self._count:,} strings>"

    def __iter__(self) -> Iterator[str]:
        for run in range(len(self._bounds) - 1):
            yield from self._decode(run)

    @overload
    def __getitem__(self, index: int) -> str: ...

    @overload
    def __getitem__(self, index: slice) -> list[str]: ...

    def __getitem__(self, index: int | slice) -> str | list[str]:
        if isinstance(index, slice):
            return [self[position] for position in range(self._count)[index]]
        run, position = divmod(range(self._count)[index], RUN_STRINGS)
        latest_run, strings = self._latest
        if latest_run != run:
            strings = self._decode(run)
            self._latest = (run, strings)
        return strings[position]

    def _decode(self, run: int) -> list[str]:
        data = self._source.read(self._bounds[run], self._bounds[run + 1] - self._bounds[run])
        count = min(RUN_STRINGS, self._count - run * RUN_STRINGS)
        if (plain := _decode_plain(data, count)) is not None:
            return plain
        strings: list[str] = []
        end, last_start = 0, len(data) - LENGTH.size
        while end <= last_start:
            start = end + LENGTH.size
            end = start + LENGTH.unpack_from(data, end)[0]
            strings.append(data[start:end].decode(errors="replace"))
        if len(strings) != count or end != len(data):
            raise ReadError(f"{self._source.name} has changed since it was opened; open it again")
        return strings


def _decode_plain(data: bytes, count: int) -> list[str] | None:
    """Decode a run at once, if each string has 1 to 255 nonzero bytes: zeros then mark lengths."""
    values = np.frombuffer(data, np.uint8)
    zeros = np.flatnonzero(values == 0)
    if len(zeros) != count * (LENGTH.size - 1):
        return None
    starts, lasts = zeros[:: LENGTH.size - 1] - 1, zeros[LENGTH.size - 2 :: LENGTH.size - 1]
    bounds = np.append(0, starts + LENGTH.size + values[starts])
    is_chain = np.array_equal(bounds, np.append(starts, len(data)))
    if not is_chain or (lasts != starts + LENGTH.size - 1).any():
        return None
    kept = values != 0
    kept[starts], kept[lasts] = False, True  # one zero stays before each string
    return str(values[kept].data, errors="replace").split("\0")[1:]
