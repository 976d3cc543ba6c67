"""A job keeps its back end, since each device and each set of CPU kernels rounds differently."""

import logging
import os
from typing import NamedTuple

from ouzel import _native
from ouzel.batch.journal import Journal
from ouzel.errors import RequestError

_KERNELS = "OUZEL_KERNELS"

_log = logging.getLogger("ouzel")


class Arithmetic(NamedTuple):
    device: str
    kernels: str  # of the CPU


class BackendPin:
    """Holds a job to the back end of its first answer, unless `device` names another."""

    def __init__(self, journal: Journal, device: str) -> None:
        self._journal, self._device = journal, device

    @property
    def backends(self) -> list[str]:
        """Those that have answered, such as cpu-avx2 or cuda-sm86, in the order of joining."""
        return list(self._journal.header.get("backends", ()))

    def choose(self, usable: list[str]) -> Arithmetic:
        """`usable` are the CPU kernels that every machine can run, the best first."""
        if not self.backends:
            return Arithmetic(self._device, usable[0])
        device, _, kernels = self.backends[-1].partition("-")
        if self._device != "auto":
            device = self._device
        elif device != "cpu":
            _log.info("the job keeps to %s, unless --device says otherwise", self.backends[-1])
        chosen = Arithmetic(device, kernels if kernels in usable else usable[0])
        if device == "cpu":
            self._require_allowed(f"cpu-{chosen.kernels}")
        return chosen

    def admit(self, backend: str) -> None:
        """Call this before an answer from that back end is kept."""
        if backend not in self.backends:
            self._require_allowed(backend)
            self._journal.amend(backends=[*self.backends, backend])

    def _require_allowed(self, backend: str) -> None:
        if self._device == "auto" and self.backends and backend not in self.backends:
            raise RequestError(
                f"the job has answers from {self.backends[-1]}, and {backend} rounds differently; "
                f"go on where it began, or give --device {backend.partition('-')[0]} to mix them"
            )


def usable_kernels() -> list[str]:
    """Those that this machine may use, the best first."""
    named = os.environ.get(_KERNELS)
    return [named] if named else [kernels.name for kernels in _native.available_kernels()]
