"""Runs a vision tower, whose weights stay in memory only if nothing else wants it."""

from contextlib import ExitStack
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ouzel.backends.base import NO_PAGE, Progress, Span, SpanImage
from ouzel.backends.cpu import CpuBackend
from ouzel.errors import ModelChangedError
from ouzel.formats import Floats, LocalFile
from ouzel.formats.watching import WatchedFile
from ouzel.images.source import Size
from ouzel.memory import Layout, Ledger, page_count, take_inventory
from ouzel.memory.arrays import step_array
from ouzel.memory.process import release_free_memory
from ouzel.models.towers.tower import Tower

if TYPE_CHECKING:
    from ouzel.backends.cuda.backend import CudaBackend

_RUNTIME_BYTES = 4 << 20  # the stacks and buffers of the tower's own threads
_TABLE_COPIES = 3  # of a table of positions, while it is read and widened to float32


class Encoder:
    def __init__(self, tower: Tower, threads: int, *, on_gpu: bool = False) -> None:
        """It is `on_gpu` whenever its model is, so that its bits never depend on a budget."""
        self.tower, self._is_on_gpu = tower, on_gpu
        stored = tower.weights.checkpoint.tensors.values()
        sources = {part.source for tensor in stored for part in (tensor, *tensor.planes)}
        files = [file for file in sources if isinstance(file, LocalFile)]
        self._watched = list(map(WatchedFile, files))
        # The prefix cache on disk knows the model's own files by their contents, but no mmproj.
        # A drive's number may differ after a restart.
        versions = [(file.version.file[1], *file.version[1:]) for file in files]
        self.identity = versions if tower.settings.is_gguf else []
        program = tower.record()
        self._inventory = take_inventory(program, float32_kv=True)
        self.weight_bytes, ring_bytes = self._inventory.weight_bytes, self._inventory.ring_bytes
        self._backend: CpuBackend | CudaBackend
        self._open_gpu_bytes = 0  # this and `_open_bytes` are held while the back end is open
        if on_gpu:
            from ouzel.backends.cuda import backend, find_gpu

            self._backend = backend.CudaBackend(program, self._inventory, find_gpu())
            self._open_gpu_bytes = self._backend.gpu_bytes(ring_bytes) + ring_bytes
        else:
            self._backend = CpuBackend(program, self._inventory, threads)
        self._open_bytes = self._backend.ram_bytes + ring_bytes + _RUNTIME_BYTES

    @property
    def is_stale(self) -> bool:
        return any(file.was_written() or not file.is_at_its_path() for file in self._watched)

    def working_bytes(self, grid: Size) -> int:
        """The RAM that a view of so many tokens takes, with every weight streamed."""
        tower, patches = self.tower, grid.width * grid.height * self.tower.merge**2
        activation_bytes = 0 if self._is_on_gpu else self._activation_bytes(grid)
        transient_bytes = max(activation_bytes, 4 * _TABLE_COPIES * tower.table_values)
        return 4 * patches * tower.input_width + transient_bytes + self._open_bytes

    def working_gpu_bytes(self, grid: Size) -> int:
        """The GPU memory that such a view takes."""
        return self._open_gpu_bytes + self._activation_bytes(grid) if self._is_on_gpu else 0

    def encode(
        self, views: list[NDArray[np.uint8]], ledger: Ledger, progress: Progress
    ) -> list[Floats]:
        """Each view's [tokens, width]. The ledger has lent the memory for that."""
        backend, kept_bytes = self._backend, (self.weight_bytes + _RUNTIME_BYTES, 0)
        if self._is_on_gpu:
            kept_bytes = self._open_bytes, self._open_gpu_bytes + self.weight_bytes
        self._require_unchanged()
        with ExitStack() as unless_kept:
            if ledger.guest is not backend:
                backend.open(ledger.plan.budget_bytes)
                if not ledger.host(backend, *kept_bytes):
                    unless_kept.callback(backend.close)
            tiles = len(self._inventory.tiles) if ledger.guest is backend else 0
            try:
                return [self._run(view, tiles, progress) for view in views]
            finally:
                backend.arrange(Layout(0, tiles, ()))
                self._require_unchanged()

    def _activation_bytes(self, grid: Size) -> int:
        tokens = grid.width * grid.height
        return self._backend.activation_bytes(tokens * self.tower.merge**2, tokens)

    def _run(self, view: NDArray[np.uint8], resident_tiles: int, progress: Progress) -> Floats:
        tower, backend = self.tower, self._backend
        rows, columns = (side // tower.patch_size for side in view.shape[:2])
        patches, tokens = rows * columns, rows * columns // tower.merge**2
        backend.arrange(Layout(0, resident_tiles, ()))
        inputs = step_array((patches, tower.input_width), np.float32)
        tower.write_inputs(view, inputs.reshape(rows, columns, -1))
        release_free_memory()
        backend.arrange(Layout(backend.activation_bytes(patches, tokens), resident_tiles, ()))
        image, pages = SpanImage(0, rows, columns, False, inputs), [NO_PAGE] * page_count(patches)
        values: Floats = step_array((tokens, tower.text_width), np.float32)
        backend.run([Span([0] * patches, 0, tokens, pages, images=[image])], values, progress)
        return values

    def _require_unchanged(self) -> None:
        if self.is_stale:
            name = self.tower.weights.checkpoint.name
            raise ModelChangedError(f"{name} was changed while it was in use; load the model again")
