"""Linux, through /proc and /sys."""

import ctypes
import os
import re
import resource
import sys
from pathlib import Path

from ouzel.memory.systems import cgroups
from ouzel.memory.systems.cgroups import read_counts, read_text

assert sys.platform == "linux"

ROOT = Path("/")  # where /proc and /sys are
_M_ARENA_MAX = -8


def resident_bytes() -> int:
    # Without /proc, the peak stands in as a safe upper bound.
    return read_counts(ROOT / "proc/self/status").get("VmRSS", 0) * 1024 or peak_resident_bytes()


def peak_resident_bytes() -> int:
    # `ru_maxrss` survives exec, so it can be the peak of whatever started us.
    kibibytes = read_counts(ROOT / "proc/self/status").get("VmHWM")
    return (kibibytes or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss) * 1024


def release_free_memory() -> None:
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # only glibc has it
        trim(ctypes.c_size_t(0))


def share_one_heap() -> None:
    if configure := getattr(ctypes.CDLL(None), "mallopt", None):
        configure(_M_ARENA_MAX, 1)


def available_bytes() -> int:
    kibibytes = read_counts(ROOT / "proc/meminfo")
    if "MemAvailable" in kibibytes:
        machine_bytes = kibibytes["MemAvailable"] * 1024
    else:  # only the total is known, so leave half of it to other programs
        machine_bytes = total_bytes() // 2
    return min([machine_bytes, *cgroups.memory_headrooms(ROOT)])


def total_bytes() -> int:
    kibibytes = read_counts(ROOT / "proc/meminfo").get("MemTotal", 0)
    return kibibytes * 1024 or os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def limit_bytes() -> int | None:
    return min(
        (limit for limit in cgroups.memory_limits(ROOT) if limit < total_bytes()), default=None
    )


def swap_used_bytes() -> int:
    kibibytes = read_counts(ROOT / "proc/meminfo")
    return (kibibytes.get("SwapTotal", 0) - kibibytes.get("SwapFree", 0)) * 1024


def swap_moved_bytes() -> int | None:
    pages = read_counts(ROOT / "proc/vmstat")
    if "pswpin" not in pages:
        return None
    return (pages["pswpin"] + pages["pswpout"]) * os.sysconf("SC_PAGE_SIZE")


def usable_cpus() -> int:
    # Rounded down, since threads that spin beyond a quota get the whole process throttled.
    quotas = [max(int(quota), 1) for quota in cgroups.cpu_quotas(ROOT)]
    return min([len(os.sched_getaffinity(0)), *quotas])


def performance_cores() -> int:
    allowed = os.sched_getaffinity(0)
    cpus = allowed & (_intel_performance_cpus() or _big_cpus()) or allowed
    folder = ROOT / "sys/devices/system/cpu"
    return len({read_text(folder / f"cpu{n}/topology/thread_siblings_list") or n for n in cpus})


def _intel_performance_cpus() -> set[int]:
    """Only hybrid processors have this list, which reads like "0-7,16"."""
    ranges = re.findall(r"(\d+)(?:-(\d+))?", read_text(ROOT / "sys/devices/cpu_core/cpus"))
    return {cpu for first, last in ranges for cpu in range(int(first), int(last or first) + 1)}


def _big_cpus() -> set[int]:
    """All but the weakest kind of core, if that is far behind the strongest."""
    capacities = {
        int(path.parent.name.removeprefix("cpu")): int(text)
        for path in ROOT.glob("sys/devices/system/cpu/cpu[0-9]*/cpu_capacity")
        if (text := read_text(path)).isdecimal()
    }
    if not capacities:
        return set()
    # Cores of one kind differ a little, by their clocks.
    little = min(1.25 * min(capacities.values()), 2 / 3 * max(capacities.values()))
    return {cpu for cpu, capacity in capacities.items() if capacity > little}
