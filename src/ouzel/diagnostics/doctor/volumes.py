"""What kind of drive holds a path, as far as the system tells."""

import ctypes
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path, PurePath, PurePosixPath
from typing import Literal

from ouzel.memory.systems.cgroups import read_text

Kind = Literal["network", "wsl", "shared", "memory", "spinning", "usb"]

_FILE_SYSTEMS: dict[Kind, str] = {
    "network": "nfs nfs4 cifs smb3 smbfs afpfs webdav ceph lustre fuse.sshfs fuse.rclone fuse.s3fs",
    "shared": "9p virtiofs vboxsf fuse.vmhgfs-fuse fuse.grpcfuse fakeowner",  # by a host
    "memory": "tmpfs ramfs",
}
_KINDS = {name: kind for kind, names in _FILE_SYSTEMS.items() for name in names.split()}
_WINDOWS_KINDS: dict[int, Kind] = {2: "usb", 4: "network", 6: "memory"}  # by GetDriveType


@dataclass(frozen=True)
class Volume:
    """Its source is left out, since that may name a private host or an account."""

    file_system: str = "unknown"
    kind: Kind | None = None


def volume_of(path: Path) -> Volume:
    """The path has no links in it."""
    if sys.platform == "win32":
        kernel = ctypes.WinDLL("kernel32")
        root, name = ctypes.create_unicode_buffer(1024), ctypes.create_unicode_buffer(64)
        kernel.GetVolumePathNameW(str(path), root, len(root))
        kernel.GetVolumeInformationW(root, None, 0, None, None, None, name, len(name))
        volume = Volume(name.value or "unknown", _WINDOWS_KINDS.get(kernel.GetDriveTypeW(root)))
    elif sys.platform == "darwin":
        table = subprocess.run("/sbin/mount", capture_output=True, errors="replace", timeout=10)
        volume = macos_volume(path, table.stdout)
    else:
        volume = linux_volume(path, Path("/"))
    return volume


def macos_volume(path: PurePath, table: str) -> Volume:
    """Its lines read like "/dev/disk4s1 on /Volumes/Models (exfat, local)"."""
    mounts = dict(re.findall(r"^.+? on (/.*) \(([^,()]+)[^()]*\)$", table, re.M))
    name = mounts.get(_mount_point(path, list(mounts)), "unknown")
    return Volume(name, _KINDS.get(name))


def linux_volume(path: PurePath, root: Path) -> Volume:
    """`root` is where /proc and /sys are."""
    table = read_text(root / "proc/self/mountinfo")
    rows = re.findall(r"^(?:\S+ ){4}(\S+) .*? - (\S+) (\S*) (.*)$", table, re.M)
    # A later mount hides an earlier one at the same place.
    mounts = {_unescape(place): details for place, *details in rows}
    if not (place := _mount_point(path, list(mounts))):
        return Volume()
    name, source, options = mounts[place]
    if name == "drvfs" or "aname=drvfs" in options:
        return Volume(name, "wsl")
    return Volume(name, _KINDS.get(name) or _device_kind(source, root))


def _mount_point(path: PurePath, places: list[str]) -> str:
    return max(filter(path.is_relative_to, places), key=len, default="")


def _unescape(place: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), place)


def _device_kind(source: str, root: Path) -> Kind | None:
    if not PurePosixPath(source).is_relative_to("/dev"):
        return None
    name = (root / source.lstrip("/")).resolve().name  # the names in /dev/mapper are links
    device = (root / "sys/class/block" / name).resolve()
    if any(part.startswith("usb") for part in device.parts):
        return "usb"
    # A partition has no queue of its own. A virtual disk claims to spin, whatever lies under it.
    flags = [read_text(disk / "queue/rotational") for disk in (device, device.parent)]
    return "spinning" if "1" in flags and not name.startswith(("vd", "xvd")) else None
