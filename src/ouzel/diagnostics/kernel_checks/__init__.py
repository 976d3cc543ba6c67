"""The native kernels against their definitions in NumPy, on this very CPU or GPU."""

from ouzel.diagnostics.kernel_checks.comparing import Check, instruction_sets, kernel_checks
from ouzel.diagnostics.kernel_checks.runner import CheckRunner

__all__ = ["Check", "CheckRunner", "instruction_sets", "kernel_checks"]
