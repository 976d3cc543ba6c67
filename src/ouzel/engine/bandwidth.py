"""What this machine's drives and RAM can give at best, in bytes a second."""

from collections.abc import Sequence
from pathlib import Path

from ouzel import _native as native
from ouzel.backends.cpu.backend import native_failures
from ouzel.formats import open_checkpoint


def weight_files(path: Path) -> list[Path]:
    tensors = open_checkpoint(path).tensors.values()
    return [Path(name) for name in dict.fromkeys(tensor.source.name for tensor in tensors)]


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
