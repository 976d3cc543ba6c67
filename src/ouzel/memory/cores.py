"""The CPUs that this process may run on, and how many performance cores are among them.

psutil counts physical cores, but cannot tell performance cores from efficiency cores.
"""

import ctypes
import re
import struct
import sys

import psutil

from ouzel.memory.sysfs import read_text

# Windows's SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX for a core: EfficiencyClass, CPU mask, group.
_WINDOWS_CORE = struct.Struct("=9xB22xQH6x")
_RELATION_PROCESSOR_CORE = 0


def allowed_cpus() -> set[int]:
    """The affinity mask. macOS has none, and on Windows it covers one group of up to 64 CPUs."""
    mask = None
    if sys.platform != "darwin":
        mask = psutil.Process().cpu_affinity()
    return set(mask or range(psutil.cpu_count() or 1))


def performance_cores() -> int:
    """Physical performance cores in the affinity mask, or 0 if the system does not tell."""
    if sys.platform == "win32":
        cores = _windows_cores(ctypes.WinDLL("kernel32"), allowed_cpus())
    elif sys.platform == "darwin":  # before macOS 12 there are no levels
        cores = _macos_cores() or psutil.cpu_count(logical=False) or 0
    else:
        cores = _linux_cores(allowed_cpus())
    return cores


def sysctl(name: str, size: int) -> bytes:
    """A value of macOS's kernel, padded with zeros. It is all zeros if the name is unknown."""
    value, room = ctypes.create_string_buffer(size), ctypes.c_size_t(size)
    library = ctypes.CDLL("/usr/lib/libSystem.B.dylib")
    library.sysctlbyname(name.encode(), value, ctypes.pointer(room), None, ctypes.c_size_t(0))
    return value.raw


def _macos_cores() -> int:
    """Some chips have two levels of fast cores, so every level but "Efficiency" counts."""
    cores = 0
    for level in range(_sysctl_number("hw.nperflevels")):  # from the fastest
        name = sysctl(f"hw.perflevel{level}.name", 64).rstrip(b"\0")
        if level == 0 or name not in (b"Efficiency", b""):  # macOS 12 gives no names
            cores += _sysctl_number(f"hw.perflevel{level}.physicalcpu")
    return cores


def _sysctl_number(name: str) -> int:
    return int.from_bytes(sysctl(name, 4), "little")


def _windows_cores(kernel: ctypes.CDLL, allowed: set[int]) -> int:
    records, size = ctypes.create_string_buffer(1 << 17), ctypes.c_uint32(1 << 17)  # 2,700 cores
    ask = kernel.GetLogicalProcessorInformationEx
    if not ask(_RELATION_PROCESSOR_CORE, records, ctypes.pointer(size)):
        return 0
    cores = _WINDOWS_CORE.iter_unpack(records.raw[: size.value])
    ours = sum(1 << cpu for cpu in allowed)
    speeds = [speed for speed, mask, group in cores if group == 0 and mask & ours]
    return speeds.count(max(speeds, default=0))


def _linux_cores(allowed: set[int]) -> int:
    fastest = _cpu_list("sys/devices/cpu_core/cpus") or _big_cpus()  # only hybrid Intel has that
    cpus = allowed & fastest or allowed
    return len({_about_cpu(cpu, "topology/thread_siblings_list") or cpu for cpu in cpus})


def _big_cpus() -> set[int]:
    """On Arm, all but the weakest kind of core, if that is far behind the strongest."""
    texts = {n: _about_cpu(n, "cpu_capacity") for n in _cpu_list("sys/devices/system/cpu/present")}
    if not (capacities := {cpu: int(text) for cpu, text in texts.items() if text.isdecimal()}):
        return set()
    # Cores of one kind differ a little, by their clocks.
    little = min(1.25 * min(capacities.values()), 2 / 3 * max(capacities.values()))
    return {cpu for cpu, capacity in capacities.items() if capacity > little}


def _cpu_list(path: str) -> set[int]:
    """Read a list like "0-7,16"."""
    ranges = re.findall(r"(\d+)(?:-(\d+))?", read_text(path))
    return {cpu for first, last in ranges for cpu in range(int(first), int(last or first) + 1)}


def _about_cpu(cpu: int, name: str) -> str:
    return read_text(f"sys/devices/system/cpu/cpu{cpu}/{name}")
