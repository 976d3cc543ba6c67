"""The native core as a back end."""

from ouzel.backends.cpu.backend import CpuBackend, find_kernels

__all__ = ["CpuBackend", "find_kernels"]
