"""The kind of drive under a path, from the tables of systems that the tests write out."""

import sys
from pathlib import PurePosixPath, PureWindowsPath
from types import SimpleNamespace

import psutil
import pytest

from ouzel.diagnostics.doctor.volumes import volume_of
from ouzel.memory import sysfs

MOUNTS = r"""
/dev/mapper/root / ext4 rw,relatime 0 0
/dev/sda1 /old\040disk xfs rw 0 0
/dev/sdb1 /media/stick exfat rw 0 0
C:\134 /mnt/c 9p rw,noatime,aname=drvfs;path=C:\;uid=1000 0 0
share /mnt/host 9p rw,trans=virtio 0 0
systemd-1 /nas autofs rw 0 0
files.example:/models /nas nfs4 rw 0 0
/dev/vda /virtual ext4 rw 0 0
"""
DEVICES = {
    "dm-0": ("virtual/block/dm-0", "queue", 0),
    "sda1": ("pci0/ata1/block/sda/sda1", "../queue", 1),
    "sdb1": ("pci0/usb2/block/sdb/sdb1", "../queue", 1),
    "vda": ("pci0/virtio1/block/vda", "queue", 1),
}
OTHER_MOUNTS = [  # as psutil gives them on macOS and on Windows
    ("/dev/disk3s1s1", "/", "apfs", "ro,local,rootfs"),
    ("/dev/disk5s1", "/Volumes/Models (old)", "exfat", "rw,local"),
    ("//ann@files.example/share", "/Volumes/share", "smbfs", "rw,nosuid"),
    ("C:\\", "C:\\", "NTFS", "rw,fixed"),
    ("E:\\", "E:\\", "exFAT", "rw,removable"),
    ("Z:\\", "Z:\\", "NTFS", "rw,remote"),
]


@pytest.fixture
def linux(tmp_path, monkeypatch):
    monkeypatch.setattr(sysfs, "ROOT", tmp_path)
    monkeypatch.setattr(psutil, "PROCFS_PATH", str(tmp_path / "proc"))
    for folder in ("proc/self", "sys/class/block", "dev/mapper"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "proc/self/mounts").write_text(MOUNTS)
    (tmp_path / "dev/mapper/root").symlink_to("../dm-0")
    for name, (place, queue, spins) in DEVICES.items():
        device = tmp_path / "sys/devices" / place
        (device / queue).mkdir(parents=True)
        (device / queue / "rotational").write_text(f"{spins}\n")
        (tmp_path / "sys/class/block" / name).symlink_to(device)


@pytest.mark.skipif(sys.platform != "linux", reason="psutil reads the table only on Linux")
@pytest.mark.parametrize(
    ("path", "file_system", "kind"),
    [
        ("/mnt/cache", "ext4", None),
        ("/old disk/models", "xfs", "spinning"),
        ("/media/stick", "exfat", "usb"),
        ("/mnt/c/Users", "9p", "wsl"),
        ("/mnt/host", "9p", "shared"),
        ("/nas/a", "nfs4", "network"),
        ("/virtual", "ext4", None),
    ],
)
def test_linux_knows_a_drive_by_its_mount_and_its_device(linux, path, file_system, kind):
    assert volume_of(PurePosixPath(path)) == (file_system, kind)


def test_without_a_table_the_drive_is_unknown(monkeypatch):
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: [])
    assert volume_of(PurePosixPath("/a")) == ("unknown", None)


@pytest.mark.parametrize(
    ("path", "file_system", "kind"),
    [
        (PurePosixPath("/Users/ann"), "apfs", None),
        (PurePosixPath("/Volumes/Models (old)/a"), "exfat", None),
        (PurePosixPath("/Volumes/share"), "smbfs", "network"),
        (PureWindowsPath("c:/Users/ann"), "NTFS", None),
        (PureWindowsPath("E:/models"), "exFAT", "usb"),
        (PureWindowsPath("Z:/models"), "NTFS", "network"),
        (PureWindowsPath("//files.example/share/models"), "unknown", "network"),
    ],
)
def test_other_systems_know_a_drive_by_its_mount(monkeypatch, tmp_path, path, file_system, kind):
    fields = ("device", "mountpoint", "fstype", "opts")
    mounts = [SimpleNamespace(**dict(zip(fields, row, strict=True))) for row in OTHER_MOUNTS]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    monkeypatch.setattr(sysfs, "ROOT", tmp_path)
    assert volume_of(path) == (file_system, kind)
