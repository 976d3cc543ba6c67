"""The memory and the CPUs that this process may really use."""

import ctypes
import sys

import psutil

from ouzel.memory import cgroups
from ouzel.memory.cores import allowed_cpus, performance_cores

SAFE_SHARE = 0.75  # of available memory, when no budget is given


def available_bytes() -> int:
    """Memory that can still be taken without swapping, reclaimable cache included."""
    return min([psutil.virtual_memory().available, *cgroups.memory_headrooms(), *_free_commit()])


def _free_commit() -> list[int]:
    """With a small paging file, Windows refuses memory while RAM is free. psutil does not tell."""
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # a MEMORYSTATUSEX, which starts with its size
        if ctypes.WinDLL("kernel32").GlobalMemoryStatusEx(status):
            return [status[4]]  # ullAvailPageFile
    return []


def usable_cpus() -> int:
    """Logical CPUs, within the affinity mask and any quota."""
    # Rounded down, since threads that spin beyond a quota get the whole process throttled.
    quotas = [max(int(quota), 1) for quota in cgroups.cpu_quotas()]
    return min([len(allowed_cpus()), *quotas])


def default_threads() -> int:
    """Physical performance cores, within the same limits; efficiency cores if there are no others.

    A core's second thread adds no memory bandwidth, and a slow core delays the end of every loop.
    """
    return min(performance_cores() or usable_cpus(), usable_cpus())


def choose_threads(asked: int | None) -> int:
    """Never more than the usable CPUs: threads that spin while they wait for one are very slow."""
    return default_threads() if asked is None else min(int(asked), usable_cpus())
