"""The native kernels against their definitions in NumPy, on this very CPU."""

from ouzel.engine.checking.comparing import Check, instruction_sets, kernel_checks

__all__ = ["Check", "instruction_sets", "kernel_checks"]
