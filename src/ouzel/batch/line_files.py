"""Files that grow a whole line at a time, and leave little in the page cache."""

import os
from collections.abc import Iterator
from contextlib import suppress
from io import BufferedReader, FileIO

from ouzel.formats import drop_from_page_cache

CACHED_BYTES = 1 << 20  # of a file, at most


def append(file: FileIO, line: bytes) -> int:
    """All of it or none. Returns where it starts."""
    offset, rest = file.seek(0, os.SEEK_END), memoryview(line)
    try:
        while rest:
            rest = rest[file.write(rest) :]
    except BaseException:
        with suppress(OSError):
            file.truncate(offset)
        raise
    return offset


def lines_of(file: FileIO) -> Iterator[bytes]:
    """The last may lack its line break."""
    with BufferedReader(FileIO(file.fileno(), closefd=False)) as reader:
        reader.seek(0)
        cached_bytes = 0
        for line in reader:
            yield line
            if (cached_bytes := cached_bytes + len(line)) > CACHED_BYTES:
                drop_from_page_cache(file.fileno())
                cached_bytes = 0


def sync(file: FileIO) -> None:
    os.fsync(file.fileno())
    drop_from_page_cache(file.fileno())
