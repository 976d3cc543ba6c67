"""The memory and the CPUs that this process may really use. `root` is where /proc and /sys are."""

import os
from pathlib import Path

from ouzel.memory import cgroups

_UNKNOWN_MACHINE_BYTES = 4 << 30


def available_bytes(root: Path = Path("/")) -> int:
    """What can still be taken without swapping, reclaimable cache included."""
    return min([_machine_bytes(root), *cgroups.memory_headrooms(root)])


def usable_cpus(root: Path = Path("/")) -> int:
    """Logical CPUs, within the affinity mask and any quota."""
    # Rounded down, since threads that spin beyond a quota get the whole process throttled.
    quotas = [max(int(quota), 1) for quota in cgroups.cpu_quotas(root)]
    return min([len(_allowed_cpus()), *quotas])


def default_threads(root: Path = Path("/")) -> int:
    """Physical cores, within the same limits. A core's second thread adds no memory bandwidth."""
    folder = root / "sys/devices/system/cpu"
    cores = {
        cgroups.read_text(folder / f"cpu{cpu}/topology/thread_siblings_list") or str(cpu)
        for cpu in _allowed_cpus()
    }
    return min(len(cores), usable_cpus(root))


def _allowed_cpus() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def _machine_bytes(root: Path) -> int:
    kibibytes = cgroups.read_counts(root / "proc/meminfo")
    if "MemAvailable" in kibibytes:
        return kibibytes["MemAvailable"] * 1024
    # Elsewhere only the total is known, so leave half of it to other programs.
    try:
        total_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, OSError, ValueError):
        total_bytes = 0
    return (total_bytes if total_bytes > 0 else _UNKNOWN_MACHINE_BYTES) // 2
