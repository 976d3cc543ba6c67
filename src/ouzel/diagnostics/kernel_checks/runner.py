"""The kernel checks as an object for a `Child`, so that a kernel that crashes ends only that."""

from contextlib import ExitStack

from ouzel.backends.cuda import find_gpu
from ouzel.diagnostics.kernel_checks.comparing import kernel_checks


class CheckRunner:
    """Checks the GPU's kernels, or those that OUZEL_KERNELS names. It leaves files in TMPDIR."""

    def prepare(self, on_gpu: bool) -> list[str]:
        """Build the checks, and return their names."""
        self._files = ExitStack()
        self._checks = self._files.enter_context(kernel_checks(find_gpu() if on_gpu else None))
        return [check.name for check in self._checks]

    def agrees(self, index: int) -> bool:
        return self._checks[index].agrees()
