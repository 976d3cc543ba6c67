"""The memory that this process holds."""

import ctypes
import os
import struct
import sys

import psutil

from ouzel.memory.sysfs import read_counts

_M_ARENA_MAX = -8
# macOS's rusage_info_v4: ri_phys_footprint and ri_lifetime_max_phys_footprint.
_RUSAGE_INFO = struct.Struct("=72xQ160xQ48x")
_RUSAGE_INFO_V4 = 4


def resident_bytes() -> int:
    if sys.platform == "darwin":
        return _macos_footprints()[0]
    return int(psutil.Process().memory_info().rss)


def peak_resident_bytes() -> int:
    """The largest resident size so far. psutil has it only on Windows."""
    if sys.platform == "win32":
        return int(psutil.Process().memory_info().peak_wset)
    if sys.platform == "darwin":
        return _macos_footprints()[1]
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux that survives exec, so it can be the peak of the program that started this one.
    return read_counts("proc/self/status").get("VmHWM", peak) * 1024


def _macos_footprints() -> tuple[int, int]:
    """The physical footprint and its peak, which psutil lacks.

    The resident size there leaves out compressed pages and a GPU's, and includes freed ones.
    """
    answer = ctypes.create_string_buffer(_RUSAGE_INFO.size)
    library = ctypes.CDLL("/usr/lib/libSystem.B.dylib", use_errno=True)
    if library.proc_pid_rusage(os.getpid(), _RUSAGE_INFO_V4, answer) != 0:
        raise OSError(ctypes.get_errno(), "macOS does not tell this process's memory")
    return _RUSAGE_INFO.unpack(answer.raw)


def release_free_memory() -> None:
    """Return freed heap pages to the system. Some allocators keep them until they are asked."""
    if hasattr(psutil, "heap_trim"):  # musl has no such call
        psutil.heap_trim()


def share_one_heap() -> None:
    """Stop glibc from giving each new thread a heap, whose free end no trim returns."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_ARENA_MAX, 1)
