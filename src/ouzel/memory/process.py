"""The memory that this process holds."""

import ctypes
import sys

import psutil

from ouzel.memory.sysfs import read_counts

_M_ARENA_MAX = -8


def resident_bytes() -> int:
    return int(psutil.Process().memory_info().rss)


def peak_resident_bytes() -> int:
    """The largest resident size so far. psutil has it only on Windows."""
    if sys.platform == "win32":
        return int(psutil.Process().memory_info().peak_wset)
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux that survives exec, so it can be the peak of the program that started this one.
    peak = read_counts("proc/self/status").get("VmHWM", peak)
    return peak if sys.platform == "darwin" else peak * 1024


def release_free_memory() -> None:
    """Return freed heap pages to the system. Some allocators keep them until they are asked."""
    if hasattr(psutil, "heap_trim"):  # musl has no such call
        psutil.heap_trim()


def share_one_heap() -> None:
    """Stop glibc from giving each new thread a heap, whose free end no trim returns."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_ARENA_MAX, 1)
