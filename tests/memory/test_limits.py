import struct
import sys
import time
from types import SimpleNamespace

import psutil
import pytest

from ouzel.diagnostics.doctor import memory as doctor
from ouzel.memory import limits, sysfs
from ouzel.memory.limits import available_bytes, default_threads, usable_cpus

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="builds a Linux machine's files")

GIB = 1 << 30
V1_UNLIMITED = 9223372036854771712


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Stand in for a machine with 20 of 32 GiB available and 16 cores of two threads."""

    def build(cgroup="0::/", groups=None, mountinfo="", mask=range(32), devices=None):
        files = {
            "proc/self/cgroup": cgroup,
            "proc/self/mountinfo": mountinfo,
            "sys/devices/system/cpu/present": "0-31",
        }
        for cpu in range(32):
            siblings = f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"
            files[siblings] = f"{cpu % 16},{cpu % 16 + 16}"
        files |= {f"sys/fs/cgroup/{name}": text for name, text in (groups or {}).items()}
        files |= {f"sys/devices/{name}": text for name, text in (devices or {}).items()}
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        ram = SimpleNamespace(total=32 * GIB, available=20 * GIB)
        monkeypatch.setattr(psutil, "virtual_memory", lambda: ram)
        monkeypatch.setattr(psutil.Process, "cpu_affinity", lambda _: list(mask))
        monkeypatch.setattr(sysfs, "ROOT", tmp_path)

    return build


@pytest.mark.parametrize("limit", ["max", 64 * GIB, "", "garbled"])
def test_without_a_tighter_limit_the_machine_decides(machine, limit):
    machine(groups={"memory.max": limit, "memory.current": GIB})
    assert available_bytes() == 20 * GIB


@pytest.mark.parametrize("cache", ["inactive_file", "active_file"])
def test_reclaimable_cache_counts_as_available(machine, cache):
    groups = {
        "memory.max": 6 * GIB,
        "memory.current": 11 * GIB // 2,
        "memory.stat": f"anon {GIB // 2}\n{cache} {5 * GIB}",
    }
    machine(groups=groups)
    assert available_bytes() == 11 * GIB // 2


def test_a_parent_with_less_room_wins(machine):
    groups = {
        "pod/memory.max": 8 * GIB,
        "pod/memory.current": 7 * GIB,
        "pod/app/memory.max": 4 * GIB,
        "pod/app/memory.current": GIB,
        "other/memory.max": 1,
    }
    machine("0::/pod/app", groups)
    assert available_bytes() == GIB


def test_the_throttling_limit_counts_and_room_is_never_negative(machine):
    groups = {"memory.max": "max", "memory.high": GIB, "memory.current": 2 * GIB}
    machine(groups=groups)
    assert available_bytes() == 0


def test_version_1_limits_hold_beside_an_empty_version_2(machine):
    groups = {
        "memory/memory.limit_in_bytes": V1_UNLIMITED,
        "memory/job/memory.limit_in_bytes": 6 * GIB,
        "memory/job/memory.usage_in_bytes": 11 * GIB // 2,
        "memory/job/memory.stat": f"inactive_file 0\ntotal_inactive_file {5 * GIB}",
        "memory/job/step/memory.limit_in_bytes": V1_UNLIMITED,
        "cpu/cpu.cfs_quota_us": -1,
        "cpu/cpu.cfs_period_us": 100000,
        "cpu/job/cpu.cfs_quota_us": 300000,
        "cpu/job/cpu.cfs_period_us": 100000,
    }
    machine("5:memory:/job/step\n3:cpu,cpuacct:/job\n1:name=systemd:/\n0::/", groups)
    assert (available_bytes(), default_threads()) == (11 * GIB // 2, 3)


def test_a_container_that_sees_only_its_own_group_finds_its_limits(machine):
    mountinfo = (
        "30 20 0:25 /docker/ab /sys/fs/cgroup/cpu,cpuacct ro master:9 - cgroup cg rw,cpu,cpuacct\n"
        "31 20 0:26 /docker/ab /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory"
    )
    groups = {
        "memory/memory.limit_in_bytes": 4 * GIB,
        "memory/inner/memory.limit_in_bytes": 2 * GIB,
        "cpu,cpuacct/cpu.cfs_quota_us": 200000,
        "cpu,cpuacct/cpu.cfs_period_us": 100000,
    }
    machine("5:memory:/docker/ab/inner\n3:cpu,cpuacct:/docker/ab", groups, mountinfo)
    assert (available_bytes(), usable_cpus()) == (2 * GIB, 2)


@pytest.mark.parametrize(
    ("quota", "mask", "threads", "cpus"),
    [
        ("max 100000", range(32), 16, 32),
        ("150000 100000", range(32), 1, 1),
        ("20000 100000", range(32), 1, 1),
        ("2000000 100000", range(32), 16, 20),
        ("max 100000", [0, 1, 2], 3, 3),
        ("max 100000", [0, 1, 16], 2, 3),
        ("400000 0", [0, 1], 2, 2),
    ],
)
def test_threads_are_cores_within_the_quota_and_the_mask(machine, quota, mask, threads, cpus):
    machine("0::/pod/app", {"pod/cpu.max": quota, "pod/app/cpu.max": "max 100000"}, mask=mask)
    assert (default_threads(), usable_cpus()) == (threads, cpus)


def cores(siblings, capacities=()):
    """The files under /sys/devices that give each CPU's siblings and capacity."""
    files = {"topology/thread_siblings_list": siblings, "cpu_capacity": capacities}
    return {
        f"system/cpu/cpu{cpu}/{name}": value
        for name, values in files.items()
        for cpu, value in enumerate(values)
    }


@pytest.mark.parametrize(
    ("listed", "mask", "quota", "threads"),
    [
        ("0-11", range(20), "max", 6),
        ("0-3,6,8-11", range(20), "max", 5),
        ("0-11", range(20), "400000", 4),
        ("0-11", [0, 1, 2, 12, 13, 14], "max", 2),
        ("0-11", range(12, 20), "max", 8),
        ("", range(20), "max", 14),
    ],
)
def test_intel_efficiency_cores_count_only_when_alone(machine, listed, mask, quota, threads):
    siblings = [f"{cpu & ~1}-{cpu | 1}" for cpu in range(12)] + list(range(12, 20))
    devices = cores(siblings) | {"cpu_core/cpus": listed}
    machine(groups={"cpu.max": f"{quota} 100000"}, mask=mask, devices=devices)
    assert default_threads() == threads


@pytest.mark.parametrize(
    ("capacities", "mask", "threads"),
    [
        ([1024] * 8, range(8), 8),
        ([414] * 4 + [1024] * 4, range(8), 4),
        ([280] * 3 + [855] * 4 + [1024], range(8), 5),
        ([160] * 4 + [498] * 2 + [1024] * 2, range(8), 4),
        ([160] * 4 + [498] * 2 + [1024] * 2, range(4, 8), 4),
        ([380] * 2 + [420] * 2 + [1024] * 2, range(6), 2),
        ([720] * 4 + [1024] * 4, range(8), 8),
        ([414] * 4 + [1024] * 4, range(3), 3),
        (["garbled"] * 4, range(4), 4),
    ],
)
def test_little_arm_cores_count_only_when_alone(machine, capacities, mask, threads):
    machine(mask=mask, devices=cores(range(len(capacities)), capacities))
    assert default_threads() == threads


def test_without_cgroups_or_a_topology_the_machine_decides(machine, tmp_path, monkeypatch):
    machine()
    monkeypatch.setattr(sysfs, "ROOT", tmp_path / "absent")
    assert (available_bytes(), default_threads()) == (20 * GIB, 32)


@pytest.mark.parametrize(
    ("limit", "expected"), [("max", None), (V1_UNLIMITED, None), (6 * GIB, 6 * GIB)]
)
def test_only_a_limit_below_the_ram_counts(machine, monkeypatch, limit, expected):
    machine("0::/pod/app", {"pod/memory.max": limit, "pod/app/memory.high": 64 * GIB})
    monkeypatch.setattr(time, "sleep", lambda _: None)
    found = doctor.check_memory()
    assert (found.total_bytes, found.limit_bytes) == (32 * GIB, expected)


def test_swap_is_what_is_in_use_and_what_moves_both_ways(machine, tmp_path, monkeypatch):
    machine()
    monkeypatch.setattr(psutil, "PROCFS_PATH", str(tmp_path / "proc"))
    (tmp_path / "proc/meminfo").write_text("SwapTotal: 5000 kB\nSwapFree: 2000 kB")
    counters = tmp_path / "proc/vmstat"
    counters.write_text("pswpin 1000\npswpout 5000")
    monkeypatch.setattr(doctor, "_WATCH_SECONDS", 2)
    monkeypatch.setattr(time, "sleep", lambda _: counters.write_text("pswpin 1010\npswpout 5030"))
    found = doctor.check_memory()
    assert (found.swap_used_bytes, found.swap_bytes_per_second) == (3000 * 1024, 20 * 4096)


def test_windows_gives_no_more_than_it_can_commit(monkeypatch):
    def fill(status):
        assert struct.unpack_from("<I", status) == (64,)
        # The load; RAM and what is free of it; the commit limit and what is free of that.
        struct.pack_into("<I4Q", status, 4, 50, 16 << 30, 8 << 30, 17 << 30, 3 << 20)
        return 1

    kernel = SimpleNamespace(GlobalMemoryStatusEx=fill)
    monkeypatch.setattr(limits, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr("ctypes.WinDLL", lambda _: kernel, raising=False)
    assert limits.available_bytes() == 3 << 20
