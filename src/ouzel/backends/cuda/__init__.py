"""The back end for NVIDIA GPUs. Importing it needs neither a GPU nor the `cuda` extra."""

from ouzel.backends.cuda.backend import CudaBackend
from ouzel.backends.cuda.device import Gpu, NoGpuError, find_gpu, require_driver
from ouzel.backends.cuda.support import require_supported

__all__ = ["CudaBackend", "Gpu", "NoGpuError", "find_gpu", "require_driver", "require_supported"]
