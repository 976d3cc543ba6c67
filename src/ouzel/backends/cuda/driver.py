"""Finding the GPU, or the reason why there is none to use."""

import shutil
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from ouzel import _native as native
from ouzel.backends.core import native_failures
from ouzel.backends.cuda.meter import VramMeter
from ouzel.backends.device import NoGpuError

DRIVER_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
INSTALLING = "pip install '.[cuda]' in Ouzel's folder"

_LEAST_CAPABILITY = 75
_LEAST_DRIVER = 12000
_USUAL_CONTEXT_BYTES = 512 << 20  # assumed if NVML cannot measure it
_PROBE_BYTES = 512 << 20  # copied to measure bandwidth: several times a GPU's cache


class Gpu:
    """An NVIDIA GPU. The process has a CUDA context on it for as long as this object lives."""

    def __init__(self, driver: native.GpuDriver) -> None:
        self.name: str = driver.name
        self.capability: int = driver.capability  # 86 for 8.6
        self.driver_version: int = driver.version  # 12040 for CUDA 12.4
        self.most_threads: int = driver.most_threads
        self._meter = VramMeter(driver.bus_id)
        self.context = native.GpuContext(driver)
        self.total_bytes: int = self.context.total_bytes
        self._context_bytes = self.used_bytes() or _USUAL_CONTEXT_BYTES

    @property
    def free_bytes(self) -> int:
        with native_failures():
            return self.context.free_bytes

    def used_bytes(self) -> int | None:
        """What nvidia-smi shows for this process, if that can be known."""
        return self._meter.used_bytes()

    def held_bytes(self) -> int:
        """The GPU memory that NVML lists for this process, or else the size of a bare context."""
        return self._meter.listed_bytes() or self._context_bytes

    def disown(self) -> None:
        """Forget the context in a forked child, which cannot use its parent's."""
        self.context.disown()
        _gpus.clear()

    def bandwidths(self, most_bytes: int = _PROBE_BYTES) -> tuple[float, float]:
        """Measure the bandwidths of PCIe and of the GPU's memory, in bytes a second."""
        with native_failures():
            return self.context.bandwidths(min(most_bytes, _PROBE_BYTES, self.free_bytes // 2))


_gpus: weakref.WeakValueDictionary[str, Gpu] = weakref.WeakValueDictionary()


def find_gpu() -> Gpu:
    """The first GPU that CUDA_VISIBLE_DEVICES shows. All callers share its context."""
    with _starting():
        return _gpus.get(DRIVER_LIBRARY) or _gpus.setdefault(DRIVER_LIBRARY, Gpu(require_driver()))


def require_driver() -> native.GpuDriver:
    """Open the driver, or raise NoGpuError. It makes no CUDA context, which would be slow."""
    if sys.platform == "darwin":
        raise NoGpuError("macOS has no CUDA")
    if not has_extra():  # then the driver is not opened, which would cost memory
        if not shutil.which("nvidia-smi"):
            raise NoGpuError("neither an NVIDIA driver nor the cuda extra is installed")
        raise NoGpuError(f"the cuda extra is not installed; run {INSTALLING}")
    with _starting():
        driver = native.GpuDriver(DRIVER_LIBRARY)
        if driver.capability < _LEAST_CAPABILITY:
            raise NoGpuError(
                f"the {driver.name} has compute capability {driver.capability / 10}, "
                f"and the kernels need {_LEAST_CAPABILITY / 10}"
            )
        if driver.version < _LEAST_DRIVER:
            raise NoGpuError("the NVIDIA driver is older than CUDA 12; update it")
    return driver


def has_extra() -> bool:
    return bool(find_spec("nvidia") and find_spec("nvidia.cuda_nvrtc"))


@contextmanager
def _starting() -> Iterator[None]:
    try:
        yield
    except native.GpuFailure as failure:
        is_ours = "NVIDIA driver" in str(failure)
        raise NoGpuError(str(failure) if is_ours else f"CUDA cannot start ({failure})") from None
