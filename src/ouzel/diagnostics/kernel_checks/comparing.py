"""Runs each case on the CPU's or the GPU's kernels and in NumPy, and compares the results."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ouzel import _native as native
from ouzel.backends import Span
from ouzel.backends.cpu import CpuBackend
from ouzel.backends.cuda import DEVICE, CudaBackend, Gpu
from ouzel.backends.device import NoGpuError
from ouzel.backends.reference import ReferenceBackend
from ouzel.diagnostics.kernel_checks.cases import Case, cases
from ouzel.diagnostics.kernel_checks.forwards import ROWS
from ouzel.diagnostics.kernel_checks.samples import Samples
from ouzel.graph import Floats
from ouzel.memory import Inventory, Layout, PageKind, page_count, take_inventory

_STEP_ENDS = (ROWS - 4, ROWS - 3, ROWS)  # prefill, one row and a few: each has its own kernels
_LIMIT_BYTES = 64 << 20
_GPU_TYPES = ("Q4_0", "Q4_K")  # only a few, as each has to be compiled

_Backend = CpuBackend | CudaBackend | ReferenceBackend


def instruction_sets() -> list[str]:
    """The names of the instruction sets that this CPU runs, the best first."""
    return [kernels.name for kernels in native.available_kernels()]


@dataclass(frozen=True)
class Check:
    case: Case
    gpu: Gpu | None = None

    @property
    def name(self) -> str:
        return self.case.name

    def agrees(self) -> bool:
        """Whether the native kernels give NumPy's result. A NaN never agrees."""
        program = self.case.program
        inventory = take_inventory(program, float32_kv=self.case.float32_kv)
        if self.gpu:
            actual = self._run(CudaBackend(program, inventory, self.gpu), inventory, _STEP_ENDS)
        else:
            actual = self._run(CpuBackend(program, inventory, threads=1), inventory, _STEP_ENDS)
        expected = self._run(ReferenceBackend(program, inventory), inventory, [ROWS])
        return bool(np.abs(actual - expected).max() <= self.case.tolerance * np.abs(expected).max())

    def _run(self, backend: _Backend, inventory: Inventory, ends: Sequence[int]) -> Floats:
        logits = np.full((ROWS, self.case.program.vocabulary), np.nan, np.float32)
        slots = tuple(inventory.expert_counts.values())
        pages = range(max(page_count(ROWS), len(ends) + 1))
        layout = Layout(backend.activation_bytes(ROWS, ROWS), len(inventory.tiles), slots)
        backend.open(_LIMIT_BYTES)
        with closing(backend):
            is_on_gpu = isinstance(backend, CudaBackend)
            backend.arrange(layout._replace(pinned_slots=slots) if is_on_gpu else layout)
            for kind in PageKind:
                for page in pages if inventory.page_bytes[kind] else ():
                    backend.commit_page(kind, page)
            for step, (start, end) in enumerate(pairwise([0, *ends])):
                recurrent = [(start, step), (end, step + 1)]
                span = Span(range(start, end), start, end - start, pages, pages, recurrent)
                backend.run([span], logits[start:end], lambda _: None)
        return logits


@contextmanager
def kernel_checks(gpu: Gpu | None = None) -> Iterator[list[Check]]:
    """The checks for the CPU, or for `gpu`. Their weights lie in a temporary file meanwhile."""
    with TemporaryDirectory(prefix="ouzel-") as folder:
        samples = Samples(Path(folder, "samples"))
        chosen = filter(_runs_on_gpu, cases(samples, _GPU_TYPES)) if gpu else cases(samples)
        checks = [Check(case, gpu) for case in chosen]
        samples.save()
        yield checks


def _runs_on_gpu(case: Case) -> bool:
    try:
        DEVICE.require_supported(case.program)
    except NoGpuError:
        return False
    return True
