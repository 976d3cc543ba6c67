"""A private folder of checksummed files, of which the least lately used go when it is full."""

import heapq
import os
import stat
import sys
import tempfile
import time
import zlib
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from ouzel.errors import RequestError
from ouzel.formats import drop_from_page_cache

LASTING = "weights-"  # starts the name of a small file that goes after all the others

_NAME = "ouzel-prompts-v1"  # another format takes another folder
_MAGIC = b"OUZELPC1"
_HEADER_BYTES = len(_MAGIC) + 4
_PIECE_BYTES = 4 << 20  # that pass through the page cache at a time
_BLOCK_BYTES = 4096  # the least that a file takes
_BATCH_FILES = 4096  # that are listed at a time, to be removed


class Folder:
    """A file is the magic, a CRC-32 of its name and contents, and the contents.

    Files appear whole or not at all, so processes may share a folder.
    """

    def __init__(self, parent: Path, limit_bytes: int) -> None:
        self.path = parent.absolute() / _NAME
        self._limit_bytes = limit_bytes
        try:
            parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.mkdir(mode=0o700, exist_ok=True)
            _make_private(self.path)
            tempfile.TemporaryFile(dir=self.path).close()
            self._make_room(0)
        except OSError as error:
            cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
            raise RequestError(
                f"cannot keep a prompt cache in {parent}: {cause}; give a folder of your own"
            ) from None

    def names(self) -> Iterator[str]:
        with suppress(OSError), os.scandir(self.path) as entries:
            yield from (entry.name for entry in entries)

    def has(self, name: str) -> bool:
        return os.path.lexists(self.path / name)

    def read(self, name: str, contents: memoryview) -> bool:
        """Fill `contents`, if the file is there and sound. One that is not sound is removed."""
        with suppress(OSError), (self.path / name).open("rb") as file:
            if sys.platform == "linux":
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)  # no read-ahead
            header, nbytes = file.read(_HEADER_BYTES), 0
            for piece in _pieces(contents):
                nbytes += file.readinto(piece)
                drop_from_page_cache(file.fileno())
            if nbytes == len(contents) and not file.read(1) and header == _header(name, contents):
                return True
        with suppress(OSError):
            (self.path / name).unlink()
        return False

    def put(self, lengths: Mapping[str, int], contents: Callable[[str], memoryview]) -> None:
        """As many as the folder can hold, from the first on. The first will be the last to go."""
        sizes = {name: _stored_bytes(_HEADER_BYTES + length) for name, length in lengths.items()}
        names = list(sizes)[: bisect_right(list(accumulate(sizes.values())), self._limit_bytes)]
        if absent := self.touch(names):
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)  # it may have been cleared
            self._make_room(sum(sizes[name] for name in absent))
            for name in absent:
                self._write(name, contents(name))
            self.touch(names)

    def touch(self, names: Iterable[str]) -> list[str]:
        """Mark them as used, the first most lately. Gives those that are absent."""
        absent, now = [], time.time_ns()
        for rank, name in enumerate(names):
            try:
                os.utime(self.path / name, ns=(now, now - 1000 * rank))
            except FileNotFoundError:
                absent.append(name)
        return absent

    def _write(self, name: str, contents: memoryview) -> None:
        descriptor, draft = tempfile.mkstemp(prefix="draft-", dir=self.path)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(_header(name, contents))
                for piece in _pieces(contents):
                    file.write(piece)
                    file.flush()
                    drop_from_page_cache(descriptor)
            Path(draft).replace(self.path / name)
        finally:
            Path(draft).unlink(missing_ok=True)

    def _make_room(self, nbytes: int) -> None:
        excess = nbytes + sum(size for *_, size, _ in self._files()) - self._limit_bytes
        while excess > 0 and (oldest := heapq.nsmallest(_BATCH_FILES, self._files())):
            for *_, size, name in oldest:
                if excess > 0:
                    (self.path / name).unlink(missing_ok=True)
                    excess -= size

    def _files(self) -> Iterator[tuple[bool, int, int, str]]:
        """Whether each is lasting, when it was used, its size, and its name."""
        for name in self.names():
            with suppress(FileNotFoundError):  # another process has removed it
                status = (self.path / name).lstat()
                if not stat.S_ISDIR(status.st_mode):
                    size = _stored_bytes(status.st_size)
                    yield name.startswith(LASTING), status.st_mtime_ns, size, name


def _make_private(path: Path) -> None:
    if sys.platform != "win32":  # there, the mode of `mkdir` is all that we can set
        if path.is_symlink() or path.stat().st_uid != os.getuid():
            raise PermissionError(0, f"its {path.name} is a link, or belongs to another user")
        path.chmod(0o700)


def _header(name: str, contents: memoryview) -> bytes:
    return _MAGIC + zlib.crc32(contents, zlib.crc32(name.encode())).to_bytes(4, "little")


def _pieces(contents: memoryview) -> Iterator[memoryview]:
    return (contents[at : at + _PIECE_BYTES] for at in range(0, len(contents), _PIECE_BYTES))


def _stored_bytes(size: int) -> int:
    return size + -size % _BLOCK_BYTES
