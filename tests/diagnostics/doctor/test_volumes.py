"""The kind of drive under a path, from the tables of systems that the tests write out."""

from pathlib import PurePosixPath

import pytest

from ouzel.diagnostics.doctor.volumes import Volume, linux_volume, macos_volume

MOUNTS = r"""
21 1 254:0 / / rw,relatime shared:1 - ext4 /dev/mapper/root rw
22 21 8:1 / /old\040disk rw - xfs /dev/sda1 rw
23 21 8:17 / /media/stick rw - exfat /dev/sdb1 rw
24 21 0:50 / /mnt/c rw,noatime - 9p C:\134 rw,aname=drvfs;path=C:\;uid=1000
25 21 0:51 / /mnt/host rw - 9p share rw,trans=virtio
26 21 0:52 / /nas rw - autofs systemd-1 rw
27 26 0:53 / /nas rw shared:7 master:2 - nfs4 files.example:/models rw
28 21 253:0 / /virtual rw - ext4 /dev/vda rw
"""
DEVICES = {
    "dm-0": ("virtual/block/dm-0", "queue", 0),
    "sda1": ("pci0/ata1/block/sda/sda1", "../queue", 1),
    "sdb1": ("pci0/usb2/block/sdb/sdb1", "../queue", 1),
    "vda": ("pci0/virtio1/block/vda", "queue", 1),
}
MAC_MOUNTS = """/dev/disk3s1s1 on / (apfs, sealed, local, read-only, journaled)
/dev/disk5s1 on /Volumes/Models (old) (exfat, local, nodev, noowners)
//ann@files.example/share on /Volumes/share (smbfs, nodev, nosuid, mounted by ann)
"""


@pytest.fixture
def root(tmp_path):
    for folder in ("proc/self", "sys/class/block", "dev/mapper"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "proc/self/mountinfo").write_text(MOUNTS)
    (tmp_path / "dev/mapper/root").symlink_to("../dm-0")
    for name, (place, queue, spins) in DEVICES.items():
        device = tmp_path / "sys/devices" / place
        (device / queue).mkdir(parents=True)
        (device / queue / "rotational").write_text(f"{spins}\n")
        (tmp_path / "sys/class/block" / name).symlink_to(device)
    return tmp_path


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
def test_linux_knows_a_drive_by_its_mount_and_its_device(root, path, file_system, kind):
    assert linux_volume(PurePosixPath(path), root) == Volume(file_system, kind)


def test_without_a_table_the_drive_is_unknown(tmp_path):
    assert linux_volume(PurePosixPath("/a"), tmp_path) == Volume("unknown")


@pytest.mark.parametrize(
    ("path", "file_system", "kind"),
    [
        ("/Users/ann", "apfs", None),
        ("/Volumes/Models (old)/a", "exfat", None),
        ("/Volumes/share", "smbfs", "network"),
    ],
)
def test_a_mac_knows_a_drive_by_its_mount(path, file_system, kind):
    assert macos_volume(PurePosixPath(path), MAC_MOUNTS) == Volume(file_system, kind)
