"""What a program keeps in memory, cut into the pieces that come and go: tiles, slots and pages."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from ouzel.formats import StoredTensor
from ouzel.graph import Program, nodes

PAGE_POSITIONS = 32
RING_TILES = 4  # through which the trunk streams when it is not resident

_TILE_BYTES = 2 << 20
_TILE_ROW_UNIT = 32  # rows that a thread takes at a time
_READ_ALIGNMENT = 4096
_OVERREAD_BYTES = 32
_COMMIT_BYTES = 64 << 10  # a multiple of every system's page size


@dataclass(frozen=True)
class Inventory:
    tiles: tuple[StoredTensor, ...]  # the trunk, in program order
    expert_counts: dict[int, int]  # by the size of their slot: one pool of slots for each size
    page_offsets: dict[nodes.Attend, int]  # where each op keeps its state in a page
    page_bytes: int
    float32_state: bool

    @cached_property
    def trunk_bytes(self) -> list[int]:
        """Entry n is the size of the first n tiles."""
        return [0, *accumulate(place_bytes(tile.nbytes) for tile in self.tiles)]

    @cached_property
    def ring_bytes(self) -> int:
        return RING_TILES * max(place_bytes(tile.nbytes) for tile in self.tiles)

    @cached_property
    def expert_bytes(self) -> int:
        return sum(size * count for size, count in self.expert_counts.items())

    @property
    def weight_bytes(self) -> int:
        return self.trunk_bytes[-1] + self.expert_bytes


def take_inventory(program: Program, *, float32_state: bool) -> Inventory:
    matrices = [matrix for op in program.all(nodes.Matmul) for matrix in op.matrices]
    expert_counts: Counter[int] = Counter()
    for experts in program.all(nodes.Experts):
        expert_counts[slot_bytes(experts)] += experts.gate.shape[0]

    page_offsets, page_bytes = {}, 0
    for op in program.all(nodes.Attend):
        page_offsets[op] = page_bytes
        heads = op.inputs[1].width // op.head_size
        values = 2 * heads * _round_up(op.head_size, PAGE_POSITIONS) * PAGE_POSITIONS
        page_bytes += values * (4 if float32_state else 2)

    return Inventory(
        tiles=tuple(tile for matrix in matrices for tile in _cut(matrix)),
        expert_counts=dict(expert_counts),
        page_offsets=page_offsets,
        page_bytes=_round_up(page_bytes, _COMMIT_BYTES),
        float32_state=float32_state,
    )


def page_count(positions: int) -> int:
    return -(-positions // PAGE_POSITIONS)


def place_bytes(nbytes: int) -> int:
    """Room for a direct read from any offset, and for kernels that load past the last byte."""
    return _round_up(nbytes + _OVERREAD_BYTES, _READ_ALIGNMENT) + _READ_ALIGNMENT


def slot_bytes(op: nodes.Experts) -> int:
    return sum(place_bytes(stack[0].nbytes) for stack in (op.gate, op.up, op.down))


def tile_rows(matrix: StoredTensor) -> int:
    return max(1, _TILE_BYTES // matrix.stride_bytes // _TILE_ROW_UNIT) * _TILE_ROW_UNIT


def _cut(matrix: StoredTensor) -> list[StoredTensor]:
    rows, step = matrix.shape[0], tile_rows(matrix)
    return [matrix.between(start, min(start + step, rows)) for start in range(0, rows, step)]


def _round_up(value: int, unit: int) -> int:
    return value + -value % unit
