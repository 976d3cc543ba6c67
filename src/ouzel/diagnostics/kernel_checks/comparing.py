"""Runs each case on the CPU's or the GPU's kernels and in NumPy, and compares the results."""

import math
from collections.abc import Sequence
from contextlib import closing
from hashlib import sha256
from itertools import pairwise
from pathlib import Path

import numpy as np

from ouzel import _native as native
from ouzel.backends import Span
from ouzel.backends.base import NO_PAGE, SpanImage
from ouzel.backends.cpu import CpuBackend
from ouzel.backends.cuda import find_gpu
from ouzel.backends.cuda.backend import CudaBackend
from ouzel.backends.reference import ReferenceBackend
from ouzel.diagnostics.kernel_checks.cases import PATCHES, ROWS, CaseBuilder
from ouzel.graph import Floats, Program, vision
from ouzel.kernels import find_kernels
from ouzel.memory import Inventory, Layout, PageKind, page_count, take_inventory

_STEP_ENDS = (ROWS - 4, ROWS - 3, ROWS)  # prefill, one row and a few: each has its own kernels
_LIMIT_BYTES = 64 << 20
_GPU_TYPES = ("Q4_0", "Q4_K")  # only a few, as each has to be compiled

_Backend = CpuBackend | CudaBackend | ReferenceBackend


def instruction_sets() -> list[str]:
    """The names of the instruction sets that this CPU runs, the best first."""
    return [kernels.name for kernels in native.available_kernels()]


class KernelChecker:
    """Checks the GPU's kernels, or those that OUZEL_KERNELS names. It runs in a `Child` process."""

    def prepare(self, folder: Path, on_gpu: bool) -> list[str]:
        """Build the cases, write their weights to a file in `folder`, and return their names."""
        self._gpu = find_gpu() if on_gpu else None
        builder = CaseBuilder(folder / "samples")
        self.cases = {case.name: case for case in builder.cases(_GPU_TYPES if on_gpu else ())}
        self.cases |= {case.name: case for case in (builder.tower_cases() if on_gpu else ())}
        builder.save()
        self._digest = sha256()
        return list(self.cases)

    def agrees(self, name: str) -> bool:
        """Whether the native kernels give NumPy's result for a case. A NaN never agrees."""
        _, program, tolerance, float32_kv = self.cases[name]
        inventory = take_inventory(program, float32_kv=float32_kv)
        gpu = self._gpu
        tested = CudaBackend(program, inventory, gpu) if gpu else CpuBackend(program, inventory, 1)
        actual = _run(tested, program, inventory, _STEP_ENDS)
        self._remember(actual)
        expected = _run(ReferenceBackend(program, inventory), program, inventory, [ROWS])
        return bool(np.abs(actual - expected).max() <= tolerance * np.abs(expected).max())

    def digest(self) -> str | None:
        """Of all results so far, and of tokens drawn from them. None for another arithmetic."""
        is_comparable = not self._gpu and find_kernels().has_fma
        return self._digest.hexdigest()[:16] if is_comparable else None

    def _remember(self, logits: Floats) -> None:
        self._digest.update(logits.astype("<f4").tobytes())
        token = find_kernels().draw(logits.flatten(), native.Filters(1, 0, 0.9, 0), 0, 0)
        self._digest.update(str(token).encode())


def run_tower(
    backend: _Backend, program: Program, inventory: Inventory, shape: tuple[int, int]
) -> Floats:
    """A tower's result for a random image of so many rows and columns of patches."""
    (rows,), (merge,) = program.all(vision.ImageRows), program.all(vision.MergePatches)
    patches = math.prod(shape)
    inputs = np.random.default_rng(0).standard_normal((patches, rows.outputs[0].width), np.float32)
    result = np.full((patches // merge.side**2, program.vocabulary), np.nan, np.float32)
    image, pages = SpanImage(0, *shape, False, inputs), [NO_PAGE] * page_count(patches)
    layout = Layout(backend.activation_bytes(patches, len(result)), len(inventory.tiles), ())
    backend.open(_LIMIT_BYTES)
    with closing(backend):
        backend.arrange(layout)
        span = Span([0] * patches, 0, len(result), pages, images=[image])
        backend.run([span], result, lambda _: None)
    return result


def _run(backend: _Backend, program: Program, inventory: Inventory, ends: Sequence[int]) -> Floats:
    """The logits of all rows, computed in steps that stop at the rows in `ends`."""
    if program.all(vision.ImageRows):
        return run_tower(backend, program, inventory, PATCHES)
    logits = np.full((ROWS, program.vocabulary), np.nan, np.float32)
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
