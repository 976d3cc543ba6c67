"""The native kernels against their definitions in NumPy, on this very CPU or GPU."""

from ouzel.diagnostics.kernel_checks.comparing import Check, instruction_sets, kernel_checks

__all__ = ["NO_GPU_STATUS", "Check", "instruction_sets", "kernel_checks"]

NO_GPU_STATUS = 75  # with which the command exits if the GPU cannot be used
