"""Runs a vision tower on the CPU, whose weights stay in memory only if nothing else wants it."""

from contextlib import ExitStack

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

_RUNTIME_BYTES = 4 << 20  # the stacks and buffers of the tower's own threads
_TABLE_COPIES = 3  # of a table of positions, while it is read and widened to float32


class Encoder:
    def __init__(self, tower: Tower, threads: int) -> None:
        self.tower = tower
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
        self._backend = CpuBackend(program, self._inventory, threads)
        self.weight_bytes = self._inventory.weight_bytes

    @property
    def is_stale(self) -> bool:
        return any(file.was_written() or not file.is_at_its_path() for file in self._watched)

    def working_bytes(self, grid: Size) -> int:
        """The memory that a view of so many tokens takes, with every weight streamed."""
        tower, tokens = self.tower, grid.width * grid.height
        patches = tokens * tower.merge**2
        activation_bytes = self._backend.activation_bytes(patches, tokens)
        transient_bytes = max(activation_bytes, 4 * _TABLE_COPIES * tower.table_values)
        ring_bytes = self._inventory.ring_bytes
        return 4 * patches * tower.input_width + transient_bytes + ring_bytes + _RUNTIME_BYTES

    def encode(
        self, views: list[NDArray[np.uint8]], ledger: Ledger, progress: Progress
    ) -> list[Floats]:
        """Each view's [tokens, width]. The ledger has lent the memory for that."""
        backend, nbytes = self._backend, self.weight_bytes + _RUNTIME_BYTES
        self._require_unchanged()
        with ExitStack() as unless_kept:
            if ledger.guest is not backend:
                backend.open(ledger.plan.budget_bytes)
                if not ledger.host(backend, nbytes):
                    unless_kept.callback(backend.close)
            tiles = len(self._inventory.tiles) if ledger.guest is backend else 0
            try:
                return [self._run(view, tiles, progress) for view in views]
            finally:
                backend.arrange(Layout(0, tiles, ()))
                self._require_unchanged()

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
