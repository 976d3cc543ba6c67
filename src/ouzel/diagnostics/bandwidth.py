"""What this machine's drives and RAM can give at best, in bytes a second."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ouzel import _native as native
from ouzel.backends.core import native_failures
from ouzel.diagnostics.scratch_file import scratch_file
from ouzel.errors import OuzelError
from ouzel.formats import open_checkpoint
from ouzel.memory import RING_TILES

_BLOCK_BYTES = 4096
_TRIAL_LIMIT_BYTES = 1 << 20


@dataclass(frozen=True)
class Drive:
    bytes_per_second: float
    is_direct: bool  # whether it allows reads that bypass the page cache


def weight_files(path: Path) -> list[Path]:
    tensors = open_checkpoint(path).tensors.values()
    return [Path(name) for name in dict.fromkeys(tensor.source.name for tensor in tensors)]


def nearest_folder(path: Path) -> Path:
    """The path if it is a folder that we may see, or else the first such folder above it."""
    path = Path(os.path.realpath(path))
    return next(filter(os.path.isdir, (path, *path.parents)), path)


def folder_bandwidth(folder: Path, seconds: float) -> Drive:
    """Of the drive that holds a folder, or would hold it, by a temporary file.

    It writes for about `seconds` at most, and then reads for as long.
    """
    with file_to_measure(folder, seconds) as path:
        return files_bandwidth([path], seconds)


@contextmanager
def file_to_measure(folder: Path, seconds: float) -> Iterator[Path]:
    folder = nearest_folder(folder)
    try:
        with scratch_file(folder, seconds) as path:
            yield path
    except OSError as error:
        cause = error.strerror or "reading it failed"
        raise OuzelError(
            f"cannot measure the drive by a file in {folder}: {cause}; "
            "choose a folder that you may write to, on a drive with room"
        ) from None


def files_bandwidth(paths: Sequence[Path], seconds: float) -> Drive:
    """Of the drives that hold these files, which are only read."""
    return Drive(disk_bandwidth(paths, seconds), all(map(_reads_directly, paths)))


def disk_bandwidth(paths: Sequence[Path], seconds: float) -> float:
    """Of direct reads at random places, at the best of several depths, from every drive at once."""
    by_drive: dict[int, list[Path]] = {}
    for path in paths:
        by_drive.setdefault(path.stat().st_dev, []).append(path)
    with native_failures():
        return native.disk_bandwidth(list(by_drive.values()), seconds, lambda _: None)


def ram_bandwidth(threads: int, nbytes: int) -> float:
    """Of reading a buffer of this size, which should be well beyond the caches."""
    with native_failures():
        return native.ram_bandwidth(threads, nbytes, lambda _: None)


def _reads_directly(path: Path) -> bool:
    """Have the core read a block as it reads weights: some systems refuse only at that point."""
    block = native.Extent(0, 0, min(_BLOCK_BYTES, path.stat().st_size))
    storage = native.Storage([[path]], [[block]], RING_TILES, [], [], (0, 0, 0))
    kernels, program = native.available_kernels()[0], native.Program([], 0, 0, 0, [])
    with native_failures():
        runtime = native.Runtime(kernels, program, storage, _TRIAL_LIMIT_BYTES, 1)
        runtime.arrange(0, 1, [])
        runtime.load(False, lambda _: None)
    return not runtime.buffered_files
