"""What a program keeps in memory, in the units in which it is managed: tiles, slots and pages."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import accumulate, chain, repeat
from operator import mul

from ouzel.formats import StoredTensor
from ouzel.formats.checkpoint import WHOLE
from ouzel.graph import Op, Program, nodes

PAGE_POSITIONS = 32
RING_TILES = 4  # the size of the ring buffer through which non-resident tiles stream

_TILE_BYTES = 2 << 20  # about one disk read, and it keeps the ring buffer near 8 MiB
_TILE_ROW_UNIT = 32  # rows that a thread takes at a time
_READ_ALIGNMENT = 4096
_OVERREAD_BYTES = 32
_STRIP_COLUMNS = 16  # linear attention's state is padded to a multiple of it
_ENTRY_UNIT = 32  # a cached latent is padded to a multiple of it
_COMMIT_BYTES = 64 << 10  # a multiple of every system's page size


class PageKind(IntEnum):
    """A page holds KV cache or recurrent state of one sequence, for all layers of its kind."""

    FULL = 0  # KV cache of PAGE_POSITIONS positions, kept for the whole sequence
    WINDOW = 1  # the same for sliding-window layers, kept while it is in the window
    RECURRENT = 2  # all the recurrent state, as it is after some position


@dataclass(frozen=True)
class Inventory:
    tiles: tuple[StoredTensor, ...]  # the trunk, in the order of `trunk_matrices`
    expert_counts: dict[int, int]  # by the size of their slot: one pool of slots for each size
    page_offsets: dict[Op, int]  # where each stateful op's part of a page starts, in bytes
    page_bytes: tuple[int, ...]  # by kind; 0 for a kind that the program lacks
    window: int  # the longest sliding window of any op, or 0
    float32_kv: bool
    picked_share: float = 0  # of the experts' bytes, that one row uses
    visits: tuple[int, ...] = ()  # how often a step uses each of the first tiles, if more than once
    draft_shares_kv: bool = False  # a draft reads the model's KV cache, and adds nothing to it

    @cached_property
    def trunk_bytes(self) -> list[int]:
        """Entry n is the size of the first n tiles."""
        return [0, *accumulate(place_bytes(tile) for tile in self.tiles)]

    def visited_bytes(self, first_tile: int = 0) -> int:
        """Bytes of the tiles from this one on, each counted as often as a step uses it."""
        return self._visited_bytes[-1] - self._visited_bytes[first_tile]

    @cached_property
    def _visited_bytes(self) -> list[int]:
        visits = chain(self.visits, repeat(1))
        return [0, *accumulate(map(mul, map(place_bytes, self.tiles), visits))]

    @cached_property
    def ring_bytes(self) -> int:
        return RING_TILES * max(place_bytes(tile) for tile in self.tiles)

    @cached_property
    def expert_bytes(self) -> int:
        return sum(size * count for size, count in self.expert_counts.items())

    @property
    def weight_bytes(self) -> int:
        return self.trunk_bytes[-1] + self.expert_bytes


def take_inventory(program: Program, *, float32_kv: bool) -> Inventory:
    matrices = trunk_matrices(program)
    expert_counts: Counter[int] = Counter()
    for experts in stored_layers(program):
        expert_counts[slot_bytes(experts)] += experts.count
    picked_bytes = sum(slot_bytes(op) * op.inputs[1].width for op in program.all(nodes.Experts))

    page_offsets, page_bytes = {}, [0] * len(PageKind)
    for op in program.ops:
        if state := _state_of(op, float32_kv):
            kind, nbytes = state
            page_offsets[op] = page_bytes[kind]
            page_bytes[kind] += nbytes
    if program.draft:
        last = {_kind_of(op): offset for op, offset in page_offsets.items()}
        stateful = (op for op in program.draft.ops if isinstance(op, nodes.Stateful))
        page_offsets |= {op: last[_kind_of(op)] for op in stateful}

    return Inventory(
        tiles=tuple(tile for matrix in matrices for tile in cut_into_tiles(matrix)),
        expert_counts=dict(expert_counts),
        page_offsets=page_offsets,
        page_bytes=tuple(_round_up(nbytes, _COMMIT_BYTES) for nbytes in page_bytes),
        window=max((op.window or 0 for op in program.all(nodes.Paged)), default=0),
        float32_kv=float32_kv,
        picked_share=picked_bytes / max(1, sum(size * n for size, n in expert_counts.items())),
        visits=tuple(n for matrix, n in matrices.items() if n > 1 for _ in cut_into_tiles(matrix)),
        draft_shares_kv=bool(program.all(nodes.AttendShared)),
    )


def trunk_matrices(program: Program) -> dict[StoredTensor, int]:
    """Each matrix once, with how often a step uses it.

    They are in program order, but those of looped layers come first, since the first tiles are the
    resident ones. The draft's own come last.
    """
    products = (op for op in program.ops if isinstance(op, nodes.Matmul))
    visits = dict(Counter(matrix for op in products for matrix in op.matrices).most_common())
    drafted = program.draft.all(nodes.Matmul) if program.draft else []
    return visits | {m: 1 for op in drafted for m in op.matrices if m not in visits}


def owning_layers(program: Program) -> list[int]:
    """For each layer with experts, the first that has the same. A loop's passes are layers too."""
    firsts: dict[tuple[StoredTensor, ...], int] = {}
    layers = enumerate(program.all(nodes.Experts))
    return [firsts.setdefault((*op.stored(0), *op.stored(op.count - 1)), i) for i, op in layers]


def stored_layers(program: Program) -> list[nodes.Experts]:
    """The layers with experts, without the later passes of a loop."""
    layers = program.all(nodes.Experts)
    return [layers[owner] for owner in dict.fromkeys(owning_layers(program))]


def page_count(positions: int) -> int:
    return -(-positions // PAGE_POSITIONS)


def window_pages(position: int, window: int) -> range:
    """The indices of the pages that hold the earlier positions in the window of `position`."""
    first = max(0, position + 1 - window) // PAGE_POSITIONS
    return range(first, page_count(position) if window else 0)


def stored_bytes(tensors: Iterable[StoredTensor]) -> int:
    """Bytes that the tensors take in their files, with their scales."""
    return sum(plane.nbytes for tensor in tensors for plane in (tensor, *tensor.planes))


def place_bytes(tensor: StoredTensor) -> int:
    """Bytes of memory for a tensor, with room for aligning a direct read and for SIMD overreads."""
    return sum(
        _round_up(plane.nbytes + _OVERREAD_BYTES, _READ_ALIGNMENT) + _READ_ALIGNMENT
        for plane in (tensor, *tensor.planes)
    )


def slot_bytes(op: nodes.Experts) -> int:
    return sum(map(place_bytes, op.stored(0)))


def tile_rows(matrix: StoredTensor) -> int:
    """Rows in a tile: whole groups of rows that share scales, so that all tiles are cut alike."""
    is_one_group = matrix.group.rows == WHOLE.rows
    unit = max(_TILE_ROW_UNIT, 1 if is_one_group else matrix.group.rows)
    return max(1, _TILE_BYTES // matrix.stride_bytes // unit) * unit


def cut_into_tiles(matrix: StoredTensor) -> list[StoredTensor]:
    rows, step = matrix.shape[0], tile_rows(matrix)
    return [matrix.between(start, min(start + step, rows)) for start in range(0, rows, step)]


def _kind_of(op: Op) -> tuple[type[Op], bool]:
    """What a draft's op has in common with the model's op whose pages it shares."""
    is_sliding = isinstance(op, nodes.Paged) and bool(op.window)
    return nodes.Attend if isinstance(op, nodes.AttendShared) else type(op), is_sliding


def _state_of(op: Op, float32_kv: bool) -> tuple[PageKind, int] | None:
    """The kind of page in which an op keeps state, and how many of its bytes it takes."""
    value_bytes = 4 if float32_kv else 2
    kind = PageKind.WINDOW if isinstance(op, nodes.Paged) and op.window else PageKind.FULL
    match op:
        case nodes.Attend(inputs=(_, keys, *_)):
            width = keys.width // op.head_size * _round_up(op.head_size, PAGE_POSITIONS)
            return kind, 2 * width * PAGE_POSITIONS * value_bytes
        case nodes.CacheLatent(inputs=(x,)):
            entries = -(-PAGE_POSITIONS // op.stride)
            return kind, entries * _round_up(x.width, _ENTRY_UNIT) * value_bytes
        case nodes.CompressKv(outputs=(out,)):  # two running means, of 3 numbers a column
            return PageKind.RECURRENT, 4 * _round_up(6 * out.width, _STRIP_COLUMNS)
        case nodes.TokenShift(inputs=(x,)):
            return PageKind.RECURRENT, 4 * _round_up(x.width, _STRIP_COLUMNS)
        case nodes.HashNgrams():
            return PageKind.RECURRENT, 4 * _round_up(nodes.MAX_NGRAM, _STRIP_COLUMNS)
        case nodes.CausalConv1d():
            return PageKind.RECURRENT, 4 * _round_up(op.taps[1:].size or 1, _STRIP_COLUMNS)
        case nodes.LinearAttention(outputs=(out,)):
            heads = len(op.key_heads)
            columns = _round_up(out.width // heads, _STRIP_COLUMNS)
            return PageKind.RECURRENT, 4 * heads * op.key_size * columns
    return None


def _round_up(value: int, unit: int) -> int:
    return value + -value % unit
