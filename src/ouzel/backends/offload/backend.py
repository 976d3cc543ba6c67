"""Runs steps on the CPU with a GPU's help, and goes on without the GPU if it fails."""

import logging
from collections.abc import Callable, Sequence
from functools import partial

from ouzel import _native as native
from ouzel.backends.base import Counters, Helper, Picks, Progress, Span
from ouzel.backends.cpu import CpuBackend
from ouzel.backends.device import HostResources
from ouzel.backends.offload import verdicts
from ouzel.backends.offload.gpu import Counts, Gpu
from ouzel.graph import Floats, Program, nodes
from ouzel.memory import Inventory

LEAST_LANE_BYTES = 24 << 20  # and room for one expert

_KERNEL_OPS = {
    "multiply": nodes.Matmul,
    "attend": nodes.Attend,
    "attend_latent": nodes.AttendLatent,
}


class OffloadBackend(CpuBackend):
    ram_bytes = 16 << 20  # by which a driver may grow, once its kernels have run

    def __init__(
        self, program: Program, inventory: Inventory, host: HostResources, gpu: Gpu
    ) -> None:
        super().__init__(program, inventory, host.threads, host.mirrors)
        self.api, self.facts = gpu.api, gpu.facts
        slot_sizes = inventory.expert_counts.keys()
        self.lane_bytes = LEAST_LANE_BYTES + max(slot_sizes, default=0)
        kernels = [kernel for kernel, op in _KERNEL_OPS.items() if program.all(op)]
        self._offload: native.Offload | None = gpu.start(kernels, self.lane_bytes)
        self._cpu_name, self.name = self.name, f"{self.name}+{gpu.api}"
        self._uploaded_bytes = 0

    @property
    def helper(self) -> Helper:
        return Helper(self.facts.name, is_left_out=self.name == self._cpu_name)

    def open(self, limit_bytes: int) -> None:
        super().open(limit_bytes)
        self.set_offload(self._offload)

    def run(
        self, spans: Sequence[Span], logits: Floats, progress: Progress, picks: Picks | None = None
    ) -> None:
        self._with_fallback(partial(super().run, spans, logits, progress, picks))

    def draft(self, spans: Sequence[Span], logits: Floats, progress: Progress) -> None:
        self._with_fallback(partial(super().draft, spans, logits, progress))

    def counters(self) -> Counters:
        if counts := self.offload_counts():
            self._uploaded_bytes = counts.uploaded_bytes
        return super().counters()._replace(to_gpu_bytes=self._uploaded_bytes)

    def offload_counts(self) -> Counts | None:
        """None once the GPU is left out."""
        return Counts(*self._offload.counts()) if self._offload else None

    def close(self) -> None:
        super().close()
        self._offload = None

    def _with_fallback(self, step: Callable[[], None]) -> None:
        try:
            return step()
        except native.OffloadFailure as failure:
            reason = str(failure)
            if isinstance(failure, native.OffloadDifference):  # which a later run might not notice
                verdicts.record_difference(self.api, self.facts, reason)
        message = "computing on the CPU from here on, as the %s failed: %s"
        logging.getLogger("ouzel").warning(message, self.facts.name, reason)
        self.set_offload(None)
        self._offload, self.name = None, self._cpu_name
        return step()
