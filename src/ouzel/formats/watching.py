"""Tells whether a file that is in use has been written to, or has lost its path."""

import errno
import os
import sys
import threading
import weakref
from contextlib import suppress
from hashlib import sha256

from ouzel.errors import ReadError
from ouzel.formats.source import LocalFile, Version, read_uncached

_SAMPLES = 16
_SAMPLE_BYTES = 4096


class WatchedFile:
    """Holds the file open, and so follows it when it is renamed or unlinked. Any thread may ask."""

    def __init__(self, file: LocalFile) -> None:
        self.name = file.name
        self._lock = threading.Lock()
        self._version = file.version
        try:
            self._descriptor = _open(file.name)
            self.close = weakref.finalize(self, os.close, self._descriptor)
            self._samples = self._read_samples()
            status = os.fstat(self._descriptor)
        except OSError as error:
            remedy = "raise `ulimit -n`" if error.errno == errno.EMFILE else "check the file"
            raise ReadError(f"cannot read {file.name}: {error.strerror}; {remedy}") from None
        self._attributes = self._attributes_in(status)
        self._was_written = Version.of(status) != file.version

    def is_at_its_path(self) -> bool:
        with suppress(OSError):
            return Version.of(os.stat(self.name)).file == self._version.file  # noqa: PTH116
        return False

    def was_written(self) -> bool:
        """Whether the file was written since it was opened. It usually takes one system call."""
        with self._lock:
            try:
                if not self._was_written and self._version != Version.of(
                    os.fstat(self._descriptor)
                ):
                    self._was_written = not self._accept_new_attributes()
            except OSError:  # a network drive has lost the file
                self._was_written = True
            return self._was_written

    def _accept_new_attributes(self) -> bool:
        """Whether a chmod, a link or a rename explains the change.

        Those move the ctime and leave the mtime, but so does a copy that restores the mtime.
        """
        samples = self._read_samples()
        status = os.fstat(self._descriptor)
        version, attributes = Version.of(status), self._attributes_in(status)
        is_explained = (
            version._replace(ctime_ns=self._version.ctime_ns) == self._version
            and attributes != self._attributes
            and samples == self._samples
        )
        self._version, self._attributes = version, attributes
        return is_explained

    def _attributes_in(self, status: os.stat_result) -> tuple[int, ...]:
        return status.st_mode, status.st_uid, status.st_gid, status.st_nlink, self.is_at_its_path()

    def _read_samples(self) -> bytes:
        size = self._version.size
        offsets = range(0, size, max(size // _SAMPLES, _SAMPLE_BYTES))
        samples = (read_uncached(self._descriptor, offset, _SAMPLE_BYTES) for offset in offsets)
        return sha256(b"".join(samples)).digest()


def _open(name: str) -> int:
    if sys.platform == "win32":
        return os.open(name, os.O_RDONLY | os.O_BINARY)
    import resource

    try:
        return os.open(name, os.O_RDONLY)
    except OSError as error:
        if error.errno != errno.EMFILE:
            raise
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)  # a model may have hundreds of shards
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(2 * soft, hard), hard))
    return os.open(name, os.O_RDONLY)
