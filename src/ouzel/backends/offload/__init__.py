"""Offloading: a Metal or Vulkan GPU helps the CPU back end with large steps, and gives its bits."""

from ouzel.backends.offload.backend import OffloadBackend
from ouzel.backends.offload.device import OffloadDevice

__all__ = ["OffloadBackend", "OffloadDevice"]
