"""A private folder of checksummed files, which drops the least recently used when it is full."""

import heapq
import os
import stat
import sys
import tempfile
import time
import zlib
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from ouzel.atomic import private_file, replacing
from ouzel.errors import RequestError
from ouzel.formats import drop_from_page_cache, limit_caching

LASTING = "weights-"  # starts the name of a small file that goes after all the others

_NAME = "ouzel-prompts-v1"  # another format takes another folder
_MAGIC = b"OUZELPC1"
_HEADER_BYTES = len(_MAGIC) + 4
_PIECE_BYTES = 4 << 20  # that pass through the page cache at a time
_DRAFT = "draft-"  # starts the name of a file that is being written
_USAGE, _LOCK = "usage", "lock"
_LOCK_SECONDS = 5  # to wait for another process, which may have been stopped while it wrote
_BLOCK_BYTES = 4096  # the least that a file takes
_QUEUED_FILES = 8192  # one listing of the folder lines up so many for removal


class _File(NamedTuple):
    """A file of the folder. Those that sort first are removed first."""

    is_lasting: bool
    used_ns: int
    name: str
    nbytes: int


class CacheFolder:
    """A file is the magic, a CRC-32 of its name and contents, and the contents.

    Processes may share a folder: files appear whole or not at all, and are added and removed under
    a lock, with their total size in the file `usage`. The folder is listed when it is opened, and
    again only when the files that were then the oldest have all been removed or used.
    """

    def __init__(self, parent: Path, limit_bytes: int) -> None:
        from filelock import FileLock  # it takes memory, which only a prompt cache should cost

        self.path = parent.absolute() / _NAME
        self._limit_bytes = limit_bytes - _BLOCK_BYTES  # the usage file takes one block
        self._lock = FileLock(self.path / _LOCK, _LOCK_SECONDS, mode=0o600, poll_interval=0.002)
        self._oldest: list[_File] = []  # the next to go comes last
        try:
            parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.mkdir(mode=0o700, exist_ok=True)
            _make_private(self.path)
            tempfile.TemporaryFile(dir=self.path).close()
            with suppress(TimeoutError), self._lock:
                self._list()
                self._make_room(0)
        except OSError as error:
            cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
            raise RequestError(
                f"cannot keep a prompt cache in {parent}: {cause}; give a folder of your own"
            ) from None

    def has(self, name: str) -> bool:
        return os.path.lexists(self.path / name)

    def read(self, name: str, contents: memoryview) -> bool:
        """Fill `contents`, if the file is there and sound. One that is not sound is removed."""
        with suppress(OSError), (self.path / name).open("rb") as file:
            limit_caching(file.fileno())
            header, nbytes = file.read(_HEADER_BYTES), 0
            for piece in _pieces(contents):
                nbytes += file.readinto(piece)
                drop_from_page_cache(file.fileno())
            if nbytes == len(contents) and not file.read(1) and header == _header(name, contents):
                return True
        with suppress(OSError):
            if damaged := self._find(name):
                with self._lock:
                    self._remove(damaged)
        return False

    def put(self, lengths: Mapping[str, int], contents: Callable[[str], memoryview]) -> None:
        """Write the named files, as many as fit from the first on. The first is evicted last."""
        sizes = {name: _stored_bytes(_HEADER_BYTES + length) for name, length in lengths.items()}
        names = list(sizes)[: bisect_right(list(accumulate(sizes.values())), self._limit_bytes)]
        if absent := self.touch(names):
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)  # it may have been cleared
            for name in absent:
                with self._lock:
                    if not self.has(name):  # or another process has just written it
                        self._make_room(sizes[name])
                        self._write(name, contents(name))
                        self._set_used_bytes(self._used_bytes() + sizes[name])
            self.touch(names)

    def touch(self, names: Iterable[str]) -> list[str]:
        """Mark files as used, the first most recently. Returns the names that are absent."""
        absent, now = [], time.time_ns()
        for rank, name in enumerate(names):
            try:
                os.utime(self.path / name, ns=(now, now - 1000 * rank))
            except FileNotFoundError:
                absent.append(name)
        return absent

    def _write(self, name: str, contents: memoryview) -> None:
        draft = private_file(self.path, _DRAFT)
        with replacing(self.path / name, draft), draft.open("r+b") as file:
            file.write(_header(name, contents))
            for piece in _pieces(contents):
                file.write(piece)
                file.flush()
                drop_from_page_cache(file.fileno())

    def _make_room(self, nbytes: int) -> None:
        if not self._used_bytes():
            self._list()
        while self._used_bytes() + nbytes > self._limit_bytes:
            if not self._oldest:
                self._list()
                if not self._oldest:
                    return
            elif (file := self._oldest.pop()) == self._find(file.name):  # and not used since
                self._remove(file)

    def _list(self) -> None:
        """Count the folder's bytes afresh, and line up its oldest files."""
        total_bytes = 0

        def files() -> Iterator[_File]:
            nonlocal total_bytes
            with os.scandir(self.path) as entries:
                for entry in entries:
                    if entry.name.startswith(_DRAFT):  # of a process that was killed
                        with suppress(OSError):
                            Path(entry).unlink()
                    elif entry.name not in (_USAGE, _LOCK) and (file := self._find(entry.name)):
                        total_bytes += file.nbytes
                        yield file

        self._oldest = heapq.nsmallest(_QUEUED_FILES, files())[::-1]
        self._set_used_bytes(total_bytes)

    def _find(self, name: str) -> _File | None:
        with suppress(FileNotFoundError):  # another process has removed it
            status = (self.path / name).lstat()
            if not stat.S_ISDIR(status.st_mode):
                nbytes = _stored_bytes(status.st_size)
                return _File(name.startswith(LASTING), status.st_mtime_ns, name, nbytes)
        return None

    def _remove(self, file: _File) -> None:
        with suppress(FileNotFoundError):
            (self.path / file.name).unlink()
            self._set_used_bytes(self._used_bytes() - file.nbytes)

    def _used_bytes(self) -> int:
        """The sum of the 64-bit numbers in the usage file, or 0 if it is absent or damaged."""
        with suppress(FileNotFoundError, ValueError), (self.path / _USAGE).open("rb") as file:
            nbytes = sum(array("q", file.read(_BLOCK_BYTES)))
            return nbytes if nbytes > 0 and not nbytes % _BLOCK_BYTES else 0
        return 0

    def _set_used_bytes(self, nbytes: int) -> None:
        if nbytes > 0:
            (self.path / _USAGE).touch(0o600)
            with (self.path / _USAGE).open("r+b") as file:  # emptying it first would force a flush
                file.write(array("q", [nbytes]))
                file.truncate()
        else:
            (self.path / _USAGE).unlink(missing_ok=True)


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
