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
_SWAP_STATISTICS = struct.Struct("=112x2Q24x")  # of the same, in pages: swapins and swapouts
_SWAP_USAGE = struct.Struct("=16xQ8x")  # of xsw_usage: the bytes in use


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
    free, purgeable, speculative, external = _statistics(_VM_STATISTICS)
    # Speculative pages are counted both as free and as external. The pages are the kernel's,
    # whose size Rosetta hides from `sysconf`.
    return (free - speculative + external + purgeable) * _sysctl("vm.pagesize")


def total_bytes() -> int:
    return _sysctl("hw.memsize")


def limit_bytes() -> int | None:
    return None


def swap_used_bytes() -> int:
    return int(_SWAP_USAGE.unpack(sysctl_bytes("vm.swapusage", _SWAP_USAGE.size))[0])


def swap_moved_bytes() -> int | None:
    return sum(_statistics(_SWAP_STATISTICS)) * _sysctl("vm.pagesize")


def usable_cpus() -> int:
    return os.cpu_count() or 1  # there are no affinity masks or quotas


def performance_cores() -> int:
    """Level 0 is the fastest. Before macOS 12 there are no levels."""
    return _sysctl("hw.perflevel0.physicalcpu") or _sysctl("hw.physicalcpu") or usable_cpus()


def sysctl_bytes(name: str, size: int) -> bytes:
    """A value padded with zeros, which is all zeros if the system has none of this name."""
    value, room = ctypes.create_string_buffer(size), ctypes.c_size_t(size)
    _library().sysctlbyname(name.encode(), value, ctypes.pointer(room), None, ctypes.c_size_t(0))
    return value.raw


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("/usr/lib/libSystem.B.dylib")


def _task_info() -> tuple[int, ...]:
    return _ask_mach("task_info", _library().mach_task_self(), _MACH_TASK_BASIC_INFO, _TASK_INFO)


def _statistics(layout: struct.Struct) -> tuple[int, ...]:
    return _ask_mach("host_statistics64", _library().mach_host_self(), _HOST_VM_INFO64, layout)


def _ask_mach(function: str, port: int, flavor: int, layout: struct.Struct) -> tuple[int, ...]:
    answer, words = ctypes.create_string_buffer(layout.size), ctypes.c_uint(layout.size // 4)
    if status := getattr(_library(), function)(port, flavor, answer, ctypes.pointer(words)):
        raise OSError(status, f"it failed with status {status}", function)
    return layout.unpack(answer.raw)


def _sysctl(name: str) -> int:
    """A number of 32 or 64 bits, or 0 if the system has none of this name."""
    return int.from_bytes(sysctl_bytes(name, 8), "little")
