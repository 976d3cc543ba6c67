import ctypes
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from ouzel.memory import process
from ouzel.memory.process import peak_resident_bytes, release_free_memory, resident_bytes

# The 64-bit fields of rusage_info_v4 in macOS's <sys/resource.h>, which follow a UUID.
RUSAGE_FIELDS = """user_time system_time pkg_idle_wkups interrupt_wkups pageins wired_size
    resident_size phys_footprint proc_start_abstime proc_exit_abstime child_user_time
    child_system_time child_pkg_idle_wkups child_interrupt_wkups child_pageins child_elapsed_abstime
    diskio_bytesread diskio_byteswritten cpu_time_qos_default cpu_time_qos_maintenance
    cpu_time_qos_background cpu_time_qos_utility cpu_time_qos_legacy cpu_time_qos_user_initiated
    cpu_time_qos_user_interactive billed_system_time serviced_system_time logical_writes
    lifetime_max_phys_footprint instructions cycles billed_energy serviced_energy
    interval_max_phys_footprint runnable_time"""


class RusageInfo(ctypes.Structure):
    _fields_ = (
        ("uuid", ctypes.c_uint8 * 16),
        *((name, ctypes.c_uint64) for name in RUSAGE_FIELDS.split()),
    )


def imitate_a_mac(monkeypatch, proc_pid_rusage):
    library = SimpleNamespace(proc_pid_rusage=proc_pid_rusage)
    monkeypatch.setattr(process, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(ctypes, "CDLL", lambda *_, **__: library)


def test_a_mac_counts_its_physical_footprint(monkeypatch):
    def proc_pid_rusage(pid, flavor, answer):
        assert (pid, flavor) == (os.getpid(), 4)
        info = RusageInfo.from_buffer(answer)  # which must have room for it
        info.resident_size, info.phys_footprint = 3 << 30, 5 << 30
        info.interval_max_phys_footprint, info.lifetime_max_phys_footprint = 6 << 30, 7 << 30
        return 0

    imitate_a_mac(monkeypatch, proc_pid_rusage)
    assert (resident_bytes(), peak_resident_bytes()) == (5 << 30, 7 << 30)


def test_a_mac_that_refuses_to_tell_is_not_taken_to_hold_nothing(monkeypatch):
    imitate_a_mac(monkeypatch, lambda *_: -1)
    with pytest.raises(OSError, match="does not tell"):
        resident_bytes()


def test_resident_memory_is_in_bytes_and_under_its_peak():
    release_free_memory()
    assert 1 << 20 < resident_bytes() <= peak_resident_bytes()


def test_the_peak_is_not_inherited_from_the_parent():
    script = "from ouzel.memory.process import *; print(peak_resident_bytes() - resident_bytes())"
    assert int(subprocess.check_output([sys.executable, "-c", script])) < 4 << 20
