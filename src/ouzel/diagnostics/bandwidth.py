"""Measures the most that this machine's drives and RAM can give, in bytes a second."""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import numpy as np

from ouzel import _native as native
from ouzel.backends.core import native_failures
from ouzel.errors import OuzelError
from ouzel.formats import Mirror, drop_from_page_cache, limit_caching, open_checkpoint
from ouzel.memory import RING_TILES
from ouzel.sizes import format_size

_BLOCK_BYTES = 4096
_TRIAL_LIMIT_BYTES = 1 << 20
_MODEL_BYTES_PER_SECOND = 100e6  # a small model is timed briefly, as it is soon read many times
_CHUNK_BYTES = 8 << 20  # of a scratch file, which are in the page cache for a moment
_LEAST_CHUNKS, _MOST_CHUNKS = 4, 32
_FREE_SHARE = 1 / 8  # the most that a scratch file takes of the drive's free space


def weight_files(path: Path) -> list[Path]:
    tensors = open_checkpoint(path).tensors.values()
    return [Path(name) for name in dict.fromkeys(tensor.source.name for tensor in tensors)]


def nearest_folder(path: Path) -> Path:
    """The path if it is a folder that we may see, or else the first such folder above it."""
    path = Path(os.path.realpath(path))
    return next(filter(os.path.isdir, (path, *path.parents)), path)


def model_bandwidth(model: Path, mirrors: Sequence[Mirror], most_seconds: float) -> float:
    """The speed at which a model's files and their mirrors can be read together."""
    files = weight_files(model)
    seconds = sum(file.stat().st_size for file in files) / _MODEL_BYTES_PER_SECOND
    copies = [copy for mirror in mirrors for copy in mirror.copies_of(files)]
    return disk_bandwidth(files + copies, min(most_seconds, max(0.1, seconds)))


def disk_bandwidth(paths: Sequence[Path], seconds: float) -> float:
    """The speed of random direct reads at the best queue depth, from all these files' drives."""
    by_drive: dict[int, list[Path]] = {}
    for path in paths:
        by_drive.setdefault(path.stat().st_dev, []).append(path)
    with native_failures():
        return native.disk_bandwidth(list(by_drive.values()), seconds, lambda _: None)


def ram_bandwidth(threads: int, nbytes: int) -> float:
    """The speed of reading a buffer of `nbytes`, which should be far larger than the caches."""
    with native_failures():
        return native.ram_bandwidth(threads, nbytes, lambda _: None)


def reads_directly(path: Path) -> bool:
    """Whether direct I/O works. The core reads a block, as some systems refuse only the read."""
    block = native.Extent(0, 0, min(_BLOCK_BYTES, path.stat().st_size))
    storage = native.Storage([[path]], [[block]], RING_TILES, [], [], (0, 0, 0), [])
    kernels, program = native.available_kernels()[0], native.Program([], 0, 0, 0, [])
    with native_failures():
        runtime = native.Runtime(kernels, program, storage, _TRIAL_LIMIT_BYTES, 1)
        runtime.arrange(0, 1, [])
        runtime.load(False, lambda _: None)
    return not runtime.buffered_files


@contextmanager
def scratch_file(folder: Path, seconds: float) -> Iterator[Path]:
    """A temporary file by which to measure the drive that holds a folder, or would hold it.

    Its bytes are random, so no drive can compress them. It grows to 256 MiB, or for `seconds`.
    """
    folder = nearest_folder(folder)
    free_bytes = shutil.disk_usage(folder).free
    chunks = min(int(free_bytes * _FREE_SHARE) // _CHUNK_BYTES, _MOST_CHUNKS)
    if chunks < _LEAST_CHUNKS:
        raise OuzelError(
            f"the drive of {folder} has {format_size(free_bytes)} free, too little to measure it; "
            f"free {format_size(_LEAST_CHUNKS * _CHUNK_BYTES / _FREE_SHARE)}"
        )
    try:
        file, path = _create(folder)
        with file:
            _fill(file, chunks, time.monotonic() + seconds)
            yield path
    except OSError as error:
        cause = error.strerror or "reading it failed"
        raise OuzelError(
            f"cannot measure the drive by a file in {folder}: {cause}; "
            "choose a folder that you may write to, on a drive with room"
        ) from None


def _create(folder: Path) -> tuple[IO[bytes], Path]:
    """An empty file that is removed when closed. Where possible, even a kill leaves nothing."""
    if sys.platform == "linux" and Path("/proc/self/fd").is_dir():
        with suppress(OSError):  # not every file system has nameless files
            descriptor = os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o600)
            return os.fdopen(descriptor, "wb"), Path(f"/proc/self/fd/{descriptor}")
    named = tempfile.NamedTemporaryFile(prefix=".ouzel-probe-", dir=folder)  # noqa: SIM115
    return named, Path(named.name)


def _fill(file: IO[bytes], chunks: int, deadline: float) -> None:
    limit_caching(file.fileno())
    random = np.random.SFC64()
    for written in range(chunks):
        if written >= _LEAST_CHUNKS and time.monotonic() > deadline:
            break
        file.write(random.random_raw(_CHUNK_BYTES // 8).data)
        file.flush()
        os.fsync(file.fileno())
        drop_from_page_cache(file.fileno())
