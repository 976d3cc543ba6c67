"""What kind of drive holds a path, as far as the system tells."""

from pathlib import PurePath, PurePosixPath
from typing import Literal

import psutil

from ouzel.memory import sysfs

Kind = Literal["network", "wsl", "shared", "memory", "spinning", "usb"]

_FILE_SYSTEMS: dict[Kind, str] = {
    "network": "nfs nfs4 cifs smb3 smbfs afpfs webdav ceph lustre fuse.sshfs fuse.rclone fuse.s3fs",
    "shared": "9p virtiofs vboxsf fuse.vmhgfs-fuse fuse.grpcfuse fakeowner",  # into a VM
    "memory": "tmpfs ramfs",
}
_KINDS = {name: kind for kind, names in _FILE_SYSTEMS.items() for name in names.split()}
# psutil gives Windows's type of drive as a mount option.
_DRIVE_TYPES: dict[str, Kind] = {"removable": "usb", "remote": "network", "ramdisk": "memory"}


def volume_of(path: PurePath) -> tuple[str, Kind | None]:
    """The file system and the kind of drive under an absolute path that has no links in it."""
    # A later mount hides an earlier one at the same place.
    mounts = {mount.mountpoint: mount for mount in psutil.disk_partitions(all=True)}
    if not (place := max(filter(path.is_relative_to, mounts), key=len, default=None)):
        return "unknown", "network" if path.drive.startswith("\\\\") else None  # a UNC path
    mount = mounts[place]
    if mount.fstype == "drvfs" or "aname=drvfs" in mount.opts:
        return mount.fstype, "wsl"
    kind = _KINDS.get(mount.fstype) or _DRIVE_TYPES.get(mount.opts.rpartition(",")[2])
    return mount.fstype or "unknown", kind or _linux_device_kind(mount.device)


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
