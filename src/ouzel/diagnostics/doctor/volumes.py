"""What kind of drive holds a path, as far as the system tells."""

from dataclasses import dataclass
from pathlib import PurePath, PurePosixPath
from typing import Literal

import psutil

from ouzel.memory import sysfs

Kind = Literal["network", "wsl", "shared", "memory", "spinning", "usb"]

_FILE_SYSTEMS: dict[Kind, str] = {
    "network": "nfs nfs4 cifs smb3 smbfs afpfs webdav ceph lustre fuse.sshfs fuse.rclone fuse.s3fs",
    "shared": "9p virtiofs vboxsf fuse.vmhgfs-fuse fuse.grpcfuse fakeowner",  # by a host
    "memory": "tmpfs ramfs",
}
_KINDS = {name: kind for kind, names in _FILE_SYSTEMS.items() for name in names.split()}
# psutil gives Windows's type of drive as a mount option.
_DRIVE_TYPES: dict[str, Kind] = {"removable": "usb", "remote": "network", "ramdisk": "memory"}


@dataclass(frozen=True)
class Volume:
    """A mounted file system. Its device is left out, since that may name a host or an account."""

    file_system: str = "unknown"
    kind: Kind | None = None


def volume_of(path: PurePath) -> Volume:
    """The volume under an absolute path that has no links in it."""
    # A later mount hides an earlier one at the same place.
    mounts = {mount.mountpoint: mount for mount in psutil.disk_partitions(all=True)}
    if not (place := max(filter(path.is_relative_to, mounts), key=len, default=None)):
        return Volume(kind="network" if path.drive.startswith("\\\\") else None)  # a UNC path
    mount = mounts[place]
    if mount.fstype == "drvfs" or "aname=drvfs" in mount.opts:
        return Volume(mount.fstype, "wsl")
    kind = _KINDS.get(mount.fstype) or _DRIVE_TYPES.get(mount.opts.rpartition(",")[2])
    return Volume(mount.fstype or "unknown", kind or _linux_device_kind(mount.device))


def _linux_device_kind(source: str) -> Kind | None:
    if not PurePosixPath(source).is_relative_to("/dev"):
        return None
    name = (sysfs.ROOT / source.lstrip("/")).resolve().name  # the names in /dev/mapper are links
    device = (sysfs.ROOT / "sys/class/block" / name).resolve()
    if any(part.startswith("usb") for part in device.parts):
        return "usb"
    # A partition has no queue of its own. A virtual disk claims to spin, whatever lies under it.
    flags = [sysfs.read_text(disk / "queue/rotational") for disk in (device, device.parent)]
    return "spinning" if "1" in flags and not name.startswith(("vd", "xvd")) else None
