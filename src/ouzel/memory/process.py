"""The memory that this process holds."""

import ctypes
import resource
import sys
from pathlib import Path

from ouzel.memory.cgroups import read_counts

_STATUS = Path("/proc/self/status")  # in KiB
_M_ARENA_MAX = -8


def resident_bytes() -> int:
    """The resident size now. Without /proc, the peak stands in as a safe upper bound."""
    return read_counts(_STATUS).get("VmRSS", 0) * 1024 or peak_resident_bytes()


def peak_resident_bytes() -> int:
    """The largest resident size so far."""
    # On Linux `ru_maxrss` survives exec, so it can be the peak of whatever started us.
    if kibibytes := read_counts(_STATUS).get("VmHWM"):
        return kibibytes * 1024
    unit_bytes = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit_bytes


def release_free_memory() -> None:
    """Return freed heap pages to the system. glibc keeps them until it is asked."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(ctypes.c_size_t(0))


def share_one_heap() -> None:
    """Stop glibc from giving each new thread a heap, whose free end no trim returns."""
    if sys.platform == "linux" and (configure := getattr(ctypes.CDLL(None), "mallopt", None)):
        configure(_M_ARENA_MAX, 1)
