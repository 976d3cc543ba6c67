"""macOS, through Mach and sysctl."""

import ctypes
import os
import struct
from functools import cache

_MACH_TASK_BASIC_INFO = 20
_TASK_INFO = struct.Struct("=8x2Q24x")  # of mach_task_basic_info: resident_size and its maximum
_HOST_VM_INFO64 = 4
# Of vm_statistics64, in pages: free, purgeable, speculative and external.
_VM_STATISTICS = struct.Struct("=I84x2I40xI12x")


def resident_bytes() -> int:
    return _task_info()[0]


def peak_resident_bytes() -> int:
    return _task_info()[1]


def release_free_memory() -> None:
    _library().malloc_zone_pressure_relief(None, ctypes.c_size_t(0))


def share_one_heap() -> None:
    """Threads have no heaps of their own here."""


def available_bytes() -> int:
    """Free memory, and what Activity Monitor calls cached files."""
    host = _library().mach_host_self()
    counts = _ask_mach("host_statistics64", host, _HOST_VM_INFO64, _VM_STATISTICS)
    free, purgeable, speculative, external = counts
    # Speculative pages are counted both as free and as external. The pages are the kernel's,
    # whose size Rosetta hides from `sysconf`.
    return (free - speculative + external + purgeable) * _sysctl("vm.pagesize")


def usable_cpus() -> int:
    return os.cpu_count() or 1  # there are no affinity masks or quotas


def performance_cores() -> int:
    """Level 0 is the fastest. Before macOS 12 there are no levels."""
    return _sysctl("hw.perflevel0.physicalcpu") or _sysctl("hw.physicalcpu") or usable_cpus()


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("/usr/lib/libSystem.B.dylib")


def _task_info() -> tuple[int, ...]:
    return _ask_mach("task_info", _library().mach_task_self(), _MACH_TASK_BASIC_INFO, _TASK_INFO)


def _ask_mach(function: str, port: int, flavor: int, layout: struct.Struct) -> tuple[int, ...]:
    answer, words = ctypes.create_string_buffer(layout.size), ctypes.c_uint(layout.size // 4)
    if status := getattr(_library(), function)(port, flavor, answer, ctypes.pointer(words)):
        raise OSError(status, f"it failed with status {status}", function)
    return layout.unpack(answer.raw)


def _sysctl(name: str) -> int:
    """A number of 32 or 64 bits, or 0 if the system has none of this name."""
    value, size = ctypes.c_uint64(0), ctypes.c_size_t(8)
    _library().sysctlbyname(
        name.encode(), ctypes.pointer(value), ctypes.pointer(size), None, ctypes.c_size_t(0)
    )
    return value.value
