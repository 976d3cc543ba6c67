"""Where a program's weights lie, in the terms of the native store: file numbers and extents."""

from collections.abc import Sequence
from pathlib import Path

from ouzel import _native as native
from ouzel.formats import Mirror, StoredTensor
from ouzel.graph import Program, Stack, nodes
from ouzel.memory import RING_TILES, Inventory
from ouzel.memory.inventory import owning_layers, slot_bytes, stored_layers


class Files:
    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    @property
    def paths(self) -> list[Path]:
        return [Path(name) for name in self._numbers]

    def extents(self, stored: StoredTensor) -> list[native.Extent]:
        return [
            native.Extent(self._number(plane.source.name), plane.offset, plane.nbytes)
            for plane in (stored, *stored.planes)
        ]

    def storage(
        self, program: Program, inventory: Inventory, mirrors: Sequence[Mirror]
    ) -> native.Storage:
        """Call this last: it lists the files, to which a call of `extents` may add."""
        layers = program.all(nodes.Experts)
        tiles = [self.extents(tile) for tile in inventory.tiles]
        experts = [
            expert for op in stored_layers(program) for expert in self._experts(op, inventory)
        ]
        drives = [self.paths, *(mirror.copies_of(self.paths) for mirror in mirrors)]
        counts, owners = [op.count for op in layers], owning_layers(program)
        pages = inventory.page_bytes
        return native.Storage(drives, tiles, RING_TILES, experts, counts, pages, owners)

    def _number(self, file: str) -> int:
        return self._numbers.setdefault(file, len(self._numbers))

    def _experts(self, op: nodes.Experts, inventory: Inventory) -> list[native.Expert]:
        def extents(stack: Stack | None, id: int) -> list[native.Extent]:
            tensors = [] if stack is None else stack.with_biases(id)
            return [extent for tensor in tensors for extent in self.extents(tensor)]

        pool = list(inventory.expert_counts).index(slot_bytes(op))
        return [
            native.Expert(pool, [extents(stack, id) for stack in (op.gate, op.up, op.down)])
            for id in range(op.count)
        ]
