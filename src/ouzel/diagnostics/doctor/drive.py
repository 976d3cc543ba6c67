"""The drive that experts would be read from: its speed, its kind and its room."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from ouzel.diagnostics import bandwidth
from ouzel.diagnostics.doctor.finding import Finding
from ouzel.diagnostics.doctor.volumes import Kind, volume_of
from ouzel.errors import ModelError, OuzelError
from ouzel.hub import cache_folder
from ouzel.hub.naming import resolve
from ouzel.sizes import format_size

_SECONDS = 1.0
_SLOW_BYTES_PER_SECOND = 700e6  # a little over what SATA carries
_LITTLE_FREE_BYTES = 20 << 30  # a little over a model of 26B at 4 bits
_SMALL_MODEL_BYTES = 32 << 20  # which a drive's own cache would hold

_KINDS: dict[Kind | None, str] = {
    "network": "on a network drive",
    "wsl": "on a Windows drive, seen from WSL",
    "shared": "in a folder shared by the host",
    "memory": "in memory",
    "spinning": "on a spinning disk",
    "usb": "on a USB drive",
}
# These kinds are poor places for a model at any measured speed, since a cache may flatter it.
_REMEDIES: dict[Kind | None, str] = {
    "network": "Every expert that is not cached crosses the network. Copy models to a local SSD.",
    "wsl": "Reads from there are slow. Keep models in Linux's own file system, such as under ~.",
    "shared": "Reads from there are slow. Keep models on the guest's own disk, or in a volume.",
    "memory": "Files there take RAM outside the budget. Keep models on an SSD.",
}


@dataclass(frozen=True)
class Drive(Finding):
    path: str
    file_system: str
    kind: Kind | None
    free_bytes: int
    model_bytes: int | None  # if the path is a model, whose own files were read
    bytes_per_second: float | None = None
    is_direct: bool | None = None
    error: str | None = None  # why the speed and `is_direct` are unknown

    def describe(self) -> Iterator[str]:
        model = f", a model of {format_size(self.model_bytes)}" if self.model_bytes else ""
        yield self.path + model
        facts = [self.file_system, _KINDS.get(self.kind), f"{format_size(self.free_bytes)} free"]
        yield ", ".join(filter(None, facts))
        if self.bytes_per_second is None:
            yield f"not measured: {self.error}"
        else:
            yield f"reads {self._speed()}; direct I/O {'works' if self.is_direct else 'is refused'}"
            if self._is_too_small():
                yield "so small a model says little of the speed"

    def advise(self) -> Iterator[str]:
        is_slow = (self.bytes_per_second or _SLOW_BYTES_PER_SECOND) < _SLOW_BYTES_PER_SECOND
        if self.kind in _REMEDIES:
            yield f"{self.path} is {_KINDS[self.kind]}. {_REMEDIES[self.kind]}"
        elif is_slow and not self._is_too_small():
            place = _KINDS.get(self.kind, "on a slow or busy drive")
            yield (
                f"{self.path} is {place}, and {self._speed()} limits any model that is larger "
                "than its budget. Keep models on an internal NVMe SSD (HF_HUB_CACHE says where "
                "downloads go), or raise --memory so that fewer experts are read."
            )
        if self.is_direct is False:
            yield (
                f"This file system ({self.file_system}) refuses direct I/O, so reads go through "
                "the page cache, which is slower. Keep models on ext4, XFS, APFS or NTFS."
            )
        if self.model_bytes is None and self.free_bytes < _LITTLE_FREE_BYTES:
            yield (
                f"Only {format_size(self.free_bytes)} is free for models. Remove some with "
                "`ouzel rm`, or set HF_HUB_CACHE to a folder on a larger drive."
            )

    def _speed(self) -> str:
        return f"{(self.bytes_per_second or 0) / 1e6:,.0f} MB/s"

    def _is_too_small(self) -> bool:
        return self.model_bytes is not None and self.model_bytes < _SMALL_MODEL_BYTES


def check_drive(given: str | None) -> Drive:
    if given is None:
        path, files = cache_folder(), []
    elif isinstance(found := resolve(given), Path):
        path, files = found.absolute(), _model_files(found.absolute())
    else:
        raise ModelError(f"there is no file or folder {given}, and no such model is downloaded")
    folder = bandwidth.nearest_folder(files[0] if files else path)  # a model's files may be links
    file_system, kind = volume_of(folder)  # not the device, which may name a host or an account
    drive = Drive(
        path=str(path),
        file_system=file_system,
        kind=kind,
        free_bytes=shutil.disk_usage(folder).free,
        model_bytes=sum(file.stat().st_size for file in files) or None,
    )
    try:
        with ExitStack() as stack:
            files = files or [stack.enter_context(bandwidth.scratch_file(folder, _SECONDS))]
            speed = bandwidth.disk_bandwidth(files, _SECONDS)
            is_direct = all(map(bandwidth.reads_directly, files))
    except OuzelError as error:
        return replace(drive, error=str(error))
    return replace(drive, bytes_per_second=speed, is_direct=is_direct)


def _model_files(path: Path) -> list[Path]:
    """A model's weight files. A folder that is not one model has none."""
    try:
        return bandwidth.weight_files(path)
    except ModelError:
        if path.is_dir():
            return []
        raise
