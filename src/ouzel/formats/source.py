"""Byte ranges of a file, read without leaving them in the page cache."""

import os
import stat
import sys
from pathlib import Path
from typing import NamedTuple, Protocol

from ouzel.errors import ModelError, ReadError
from ouzel.formats.page_cache import limit_caching

# The page cache holds a file in folios of up to this size, and drops only whole ones.
_FOLIO_BYTES = 2 << 20


class Source(Protocol):
    """Anything that has a size and gives byte ranges."""

    @property
    def name(self) -> str:
        """Where the bytes are: a path, for a local file."""

    @property
    def size(self) -> int: ...

    def read(self, offset: int, length: int) -> bytes:
        """Return exactly `length` bytes, or raise `ReadError`."""


class Version(NamedTuple):
    """What the system tells of a file's contents. A write changes it, as does a change of mode."""

    file: tuple[int, int]  # its device and inode
    size: int
    mtime_ns: int
    ctime_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Version":
        file = (status.st_dev, status.st_ino)
        return cls(file, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


class LocalFile:
    """A file on disk. It holds no descriptor between reads, so there is nothing to close."""

    def __init__(self, path: Path) -> None:
        self.name = str(path.absolute())
        try:
            _require_regular(path)
            with path.open("rb") as file:
                self.version = Version.of(os.fstat(file.fileno()))
        except OSError as error:
            raise ModelError(f"cannot open {path}: {error.strerror}; check the path") from None
        self.size = self.version.size

    def read(self, offset: int, length: int) -> bytes:
        try:
            with Path(self.name).open("rb") as file:
                data = read_uncached(file.fileno(), offset, length)
        except OSError as error:
            raise ReadError(f"cannot read {self.name}: {error.strerror}; check the drive") from None
        if len(data) < length:
            raise ReadError(f"{self.name} has shrunk since it was opened; restore the file")
        return data


def expand_home(name: str | os.PathLike[str]) -> Path:
    """Expand `~`. An unknown user's stays as it is, where pathlib would raise."""
    return Path(os.path.expanduser(name))  # noqa: PTH111


def required_file(path: Path, remedy: str) -> LocalFile:
    """Open a file that a model cannot do without. `remedy` is what to do if it is absent."""
    if not os.path.lexists(path):
        raise ModelError(f"{path} is missing; {remedy}")
    return LocalFile(path)


def _require_regular(path: Path) -> None:
    if path.is_symlink() and not path.exists():
        raise ModelError(f"{path} is a link to a file that is missing; download it again")
    # Opening a pipe would wait for a writer, and weights are read out of order anyway.
    if not stat.S_ISREG(path.stat().st_mode):
        raise ModelError(f"{path} is not a regular file; give a model that is saved on a disk")


def read_uncached(descriptor: int, offset: int, length: int) -> bytes:
    limit_caching(descriptor)
    os.lseek(descriptor, offset, os.SEEK_SET)
    parts, end = [], offset + length
    while offset < end and (part := os.read(descriptor, min(end - offset, _FOLIO_BYTES))):
        if sys.platform == "linux":
            start = offset - offset % _FOLIO_BYTES
            os.posix_fadvise(descriptor, start, 2 * _FOLIO_BYTES, os.POSIX_FADV_DONTNEED)
        parts.append(part)
        offset += len(part)
    return b"".join(parts)
