"""The job file: a header that says what the job is, and the results that the output lacks so far.

A result's place is its row's index in the input. The header is changed by appending another, so
a crash always leaves one.
"""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import BufferedReader, FileIO
from pathlib import Path

from ouzel.batch.result_lines import is_sound, place_of
from ouzel.errors import OuzelError, RequestError
from ouzel.formats import drop_from_page_cache
from ouzel.protocols.encoding import Json, encode

CACHED_BYTES = 1 << 20  # the most page cache that the job file or the output may take
_FORMAT, _VERSION = "ouzel-batch", 1


class Journal:
    def __init__(self, file: FileIO) -> None:
        self.file = file
        self.header: Json = {}
        self.held: dict[int, tuple[int, int]] = {}  # by place: a result's offset and length
        self._header_end = self._sound_end = 0

    def lock(self) -> bool:
        """False if another process has the file. A drive without locks counts as free."""
        try:
            if sys.platform == "win32":
                import msvcrt

                self.file.seek(1 << 30)  # past the data, since others cannot read a locked range
                msvcrt.locking(self.file.fileno(), msvcrt.LK_NBLCK, 1)
            else:
                import fcntl

                fcntl.flock(self.file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return not isinstance(error, BlockingIOError | PermissionError)
        return True

    def scan(self, is_wanted: Callable[[int, bytes], bool]) -> None:
        """Load the header and index the wanted results, up to a torn line. Nothing is written."""
        for line in lines_of(self.file):
            start, end = self._sound_end, self._sound_end + len(line)
            if start and not is_sound(line):
                break
            if start and (place := place_of(line)) is not None:
                if is_wanted(place, line):
                    self.held[place] = (start, len(line))
            else:
                self.header, self._header_end = self._read_header(line), end
            self._sound_end = end

    def drop_torn_end(self) -> None:
        self.file.truncate(self._sound_end)

    def restart(self, identity: Json) -> None:
        self.file.truncate(0)
        self.header, self.held = {"format": _FORMAT, "version": _VERSION}, {}
        self.amend(**identity)

    def amend(self, **changes: object) -> None:
        if (header := self.header | changes) != self.header:
            line = encode(header) + b"\n"
            self.header, self._header_end = header, append(self.file, line) + len(line)
            os.fsync(self.file.fileno())

    def hold(self, place: int, result: bytes) -> None:
        self.held[place] = (append(self.file, result), len(result))

    def read(self, place: int) -> bytes:
        offset, length = self.held[place]
        self.file.seek(offset)
        return self.file.read(length)

    def compact(self) -> None:
        """Drop the results that the output has by now. A crash meanwhile costs only work."""
        later = {place: n for place, (at, n) in self.held.items() if at >= self._header_end}
        needed_bytes = sum(later.values())
        spare_bytes = self.file.seek(0, os.SEEK_END) - self._header_end - needed_bytes
        if needed_bytes <= min(spare_bytes, CACHED_BYTES):
            kept = {place: self.read(place) for place in later}
            self.held = {place: span for place, span in self.held.items() if place not in kept}
            self.file.truncate(self._header_end)
            for place, result in kept.items():
                self.hold(place, result)

    def _read_header(self, line: bytes) -> Json:
        header: Json = json.loads(line) if is_sound(line) else {}
        if header.get("format") != _FORMAT:
            raise RequestError(f"{self.file.name} is not a job file; move it, or give another -o")
        if header.get("version") != _VERSION:
            raise OuzelError(f"{self.file.name} is from a newer Ouzel; upgrade to go on")
        return header


def first_header(path: Path) -> Json:
    """The header with which a job began, or nothing if there is no such job file."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                header: Json = json.loads(line) if is_sound(line := file.readline()) else {}
            return header if header.get("format") == _FORMAT else {}
    return {}


def append(file: FileIO, line: bytes) -> int:
    """Append the whole line or none of it, and return its offset."""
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
    """Read the file from its start. The last line may lack its line break."""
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
