"""The GPU memory of this process, from NVML, which comes with the driver and serves nvidia-smi."""

import ctypes
import os
import sys

_LIBRARY = "nvml.dll" if sys.platform == "win32" else "libnvidia-ml.so.1"
_MOST_PROCESSES = 256
_UNKNOWN = 2**64 - 1


class _Process(ctypes.Structure):
    _fields_ = (("pid", ctypes.c_uint), ("used", ctypes.c_uint64), ("rest", ctypes.c_uint * 2))


class VramMeter:
    """Make it before the context.

    NVML lists no figure for a process on Windows, and the wrong id in a container. Then the
    figure is the growth of the whole GPU's use, to which other programs may add.
    """

    def __init__(self, bus_id: str) -> None:
        self._device = ctypes.c_void_p()
        try:
            self._nvml = ctypes.CDLL(_LIBRARY)
            self._nvml.nvmlInit_v2()
            self._nvml.nvmlDeviceGetHandleByPciBusId_v2(bus_id.encode(), ctypes.byref(self._device))
        except (OSError, AttributeError):
            self._device = ctypes.c_void_p()
        self._others_bytes = self._all_used_bytes()

    def used_bytes(self) -> int | None:
        if (listed := self.listed_bytes()) or self._others_bytes is None:
            return listed
        return max(0, (self._all_used_bytes() or 0) - self._others_bytes) or None

    def listed_bytes(self) -> int | None:
        count, processes = ctypes.c_uint(_MOST_PROCESSES), (_Process * _MOST_PROCESSES)()
        if not self._ask("ComputeRunningProcesses_v3", ctypes.byref(count), processes):
            return None
        own = (p.used for p in processes[: count.value] if p.pid == os.getpid())
        return next((used for used in own if used != _UNKNOWN), None)

    def _all_used_bytes(self) -> int | None:
        total_free_used = (ctypes.c_uint64 * 3)()
        return total_free_used[2] if self._ask("MemoryInfo", total_free_used) else None

    def _ask(self, what: str, *results: object) -> bool:
        function = getattr(self._nvml, f"nvmlDeviceGet{what}", None) if self._device else None
        return function is not None and function(self._device, *results) == 0
