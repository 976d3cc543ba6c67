"""A temporary file by which to measure a drive."""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import numpy as np

from ouzel.errors import OuzelError
from ouzel.formats import drop_from_page_cache
from ouzel.sizes import format_size

_CHUNK_BYTES = 8 << 20  # which are in the page cache for a moment
_LEAST_CHUNKS, _MOST_CHUNKS = 4, 32
_FREE_SHARE = 1 / 8  # the most that the file takes of the drive's free space


@contextmanager
def scratch_file(folder: Path, seconds: float) -> Iterator[Path]:
    """Of random bytes, which no drive can compress. It grows to 256 MiB, or for so many seconds."""
    free_bytes = shutil.disk_usage(folder).free
    chunks = min(int(free_bytes * _FREE_SHARE) // _CHUNK_BYTES, _MOST_CHUNKS)
    if chunks < _LEAST_CHUNKS:
        raise OuzelError(
            f"the drive of {folder} has {format_size(free_bytes)} free, too little to measure it; "
            f"free {format_size(_LEAST_CHUNKS * _CHUNK_BYTES / _FREE_SHARE)}"
        )
    with _create(folder) as (file, path):
        _fill(file, chunks, time.monotonic() + seconds)
        yield path


@contextmanager
def _create(folder: Path) -> Iterator[tuple[IO[bytes], Path]]:
    """Where it can, the system itself removes the file, so that even a kill leaves nothing."""
    if (descriptor := _open_nameless(folder)) is not None:
        with os.fdopen(descriptor, "wb") as nameless:
            yield nameless, Path(f"/proc/self/fd/{descriptor}")
    else:  # Windows deletes this one with its last handle
        with tempfile.NamedTemporaryFile(prefix=".ouzel-probe-", dir=folder) as named:
            yield named, Path(named.name)


def _open_nameless(folder: Path) -> int | None:
    if sys.platform == "linux" and Path("/proc/self/fd").is_dir():
        with suppress(OSError):  # not every file system has it
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o600)
    return None


def _fill(file: IO[bytes], chunks: int, deadline: float) -> None:
    if sys.platform == "darwin":
        import fcntl

        with suppress(OSError):  # not every file system has it
            fcntl.fcntl(file, fcntl.F_NOCACHE, 1)
    random = np.random.SFC64()
    for written in range(chunks):
        if written >= _LEAST_CHUNKS and time.monotonic() > deadline:
            break
        file.write(random.random_raw(_CHUNK_BYTES // 8).data)
        file.flush()
        os.fsync(file.fileno())
        drop_from_page_cache(file.fileno())
