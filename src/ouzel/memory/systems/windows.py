"""Windows, through kernel32."""

import ctypes
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

if sys.platform == "win32":  # the rest can be imported, and tested, anywhere
    _KERNEL = ctypes.WinDLL("kernel32", use_last_error=True)

_THIS_PROCESS, _THIS_THREAD = ctypes.c_void_p(-1), ctypes.c_void_p(-2)
_COUNTERS = struct.Struct("=8x2Q48x")  # of PROCESS_MEMORY_COUNTERS: the peak and the working set
_STATUS = struct.Struct("=I4x2Q8xQ24x")  # of MEMORYSTATUSEX: its size, RAM, free RAM, free commit
_PAGE_FILE = struct.Struct("=16xQ8x")  # of ENUM_PAGE_FILE_INFORMATION: the pages in use
_PAGE_FILE_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3)
_PAGE_BYTES = 4096
_AFFINITY = struct.Struct("=QH6x")  # GROUP_AFFINITY: a mask of CPUs, and their group
_RELATION_PROCESSOR_CORE = 0
# Of a core's SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX: its size, EfficiencyClass, and affinity.
_CORE = struct.Struct("=4xIxB22xQH6x")


class _Core(NamedTuple):
    speed: int  # a rank: the fastest kind of core has the highest
    mask: int  # of the CPUs in it that we may use


def resident_bytes() -> int:
    return _counters()[1]


def peak_resident_bytes() -> int:
    return _counters()[0]


def release_free_memory() -> None:
    """The heap decommits free pages by itself."""


def share_one_heap() -> None:
    """Threads have no heaps of their own here."""


def available_bytes() -> int:
    # Windows does not overcommit: with a small paging file it refuses memory while RAM is free.
    _, free_bytes, commit_bytes = _status()
    return min(free_bytes, commit_bytes)


def total_bytes() -> int:
    return _status()[0]


def limit_bytes() -> int | None:
    return None


def swap_used_bytes() -> int:
    pages: list[int] = []

    def count(_context: int, information: int, _name: int) -> bool:
        pages.extend(_PAGE_FILE.unpack(ctypes.string_at(information, _PAGE_FILE.size)))
        return True

    with suppress(OSError):  # there may be no paging file to list
        _call("K32EnumPageFilesW", _PAGE_FILE_CALLBACK(count), None)
    return sum(pages) * _PAGE_BYTES


def swap_moved_bytes() -> int | None:
    """Windows counts its paging file's traffic together with that of mapped files."""
    return None


def usable_cpus() -> int:
    return sum(core.mask.bit_count() for core in _allowed_cores()) or 1


def performance_cores() -> int:
    speeds = [core.speed for core in _allowed_cores()]
    return speeds.count(max(speeds)) if speeds else 1


def _allowed_cores() -> Iterator[_Core]:
    """Those of one processor group, at most 64 CPUs, since Windows 10 keeps a process in one."""
    affinity = ctypes.create_string_buffer(_AFFINITY.size)
    _call("GetThreadGroupAffinity", _THIS_THREAD, affinity)
    allowed, our_group = _AFFINITY.unpack(affinity.raw)

    records, size = ctypes.create_string_buffer(1 << 17), ctypes.c_uint32(1 << 17)  # 2,700 cores
    _call(
        "GetLogicalProcessorInformationEx", _RELATION_PROCESSOR_CORE, records, ctypes.pointer(size)
    )
    offset = 0
    while offset < size.value:
        record_bytes, speed, mask, group = _CORE.unpack_from(records, offset)
        if group == our_group and mask & allowed:
            yield _Core(speed, mask & allowed)
        offset += record_bytes


def _status() -> tuple[int, ...]:
    status = ctypes.create_string_buffer(_STATUS.pack(_STATUS.size, 0, 0, 0), _STATUS.size)
    _call("GlobalMemoryStatusEx", status)
    return _STATUS.unpack(status.raw)[1:]


def _counters() -> tuple[int, ...]:
    counters = ctypes.create_string_buffer(_COUNTERS.size)
    _call("K32GetProcessMemoryInfo", _THIS_PROCESS, counters, _COUNTERS.size)
    return _COUNTERS.unpack(counters.raw)


def _call(function: str, *arguments: object) -> None:
    if sys.platform == "win32" and not getattr(_KERNEL, function)(*arguments):
        raise ctypes.WinError(ctypes.get_last_error())
