"""NVIDIA GPUs. Importing this needs neither a GPU nor the `cuda` extra."""

from ouzel.backends.cuda.device import DEVICE
from ouzel.backends.cuda.driver import Gpu, find_gpu

__all__ = ["DEVICE", "Gpu", "find_gpu"]
