"""The launches that multiply by weights: by the trunk's, and by a wave of experts."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple
from itertools import accumulate, groupby
from typing import Any, NamedTuple, get_args

from ouzel import _native as native
from ouzel.backends.cuda import modules
from ouzel.backends.cuda.launches import WARP, Launches, RowOp, Size, Value, pack, rows_of
from ouzel.backends.cuda.launches import threads_for as threads_for_columns
from ouzel.formats import StoredTensor
from ouzel.graph import Activation, Gating, Stack, nodes
from ouzel.memory import MAX_ROWS
from ouzel.memory.inventory import cut_into_tiles, tile_rows

_BLOCK_OUTPUTS = 16
_FEW_ROWS, _MANY_ROWS = 8, 64  # that a block of each kernel takes
_MOST_MATRICES, _MOST_WARPS = 4, 8
_STRIP_COLUMNS, _STAGE_COLUMNS = 128, 256
_STRIP_NUMBERS = {False: 44, True: 132}  # by whether it is for floats
_FLOAT_TYPES = ("F32", "F16", "BF16", "F8_E8M0")


class Matrix(NamedTuple):
    stored: StoredTensor
    source: int  # its first tile, or its part of an expert
    out: Value
    stack: Stack | None = None

    @property
    def is_transposed(self) -> bool:
        return self.stack is not None and self.stack.is_transposed

    @property
    def outputs(self) -> int:
        return self.stored.shape[self.is_transposed]

    @property
    def blocks(self) -> int:
        return -(-self.outputs // _BLOCK_OUTPUTS)

    def fields(self, first_block: int) -> tuple[Any, ...]:
        rows = self.outputs if self.stack else tile_rows(self.stored)
        bias = (0, 0)
        if self.stack and self.stack.biases:
            bias = (1 + len(self.stored.planes), _FLOAT_TYPES.index(self.stack.biases.type.name))
        place = (self.source, rows, self.is_transposed)
        return (first_block, self.outputs, place, groups(self.stored), bias, self.out)


def groups(stored: StoredTensor) -> tuple[int, ...]:
    group, type_name = stored.group, stored.planes[0].type.name if stored.planes else "F32"
    return (group.columns, group.rows, group.skipped_rows, _FLOAT_TYPES.index(type_name))


def gating_fields(by: Gating) -> tuple[Any, ...]:
    return (get_args(Activation).index(by.activation), *map(float, astuple(by)[1:]))


class Products:
    """Their scratch lies in each row, after its tensors."""

    def __init__(self, launches: Launches, widths: Sequence[int]) -> None:
        self._launches = launches
        self._starts = tuple(widths)
        self.strides = list(widths)  # by arena, with the scratch

    def multiply(self, x: Value, matrices: Sequence[Matrix]) -> None:
        strips, _ = self._pack(x, matrices)
        for launch in self._products(strips, x.width, matrices):
            self._launches.add(launch)

    def experts(self, op: nodes.Experts, x: Value) -> tuple[list[native.Launch], Value]:
        """Packs x. Gives the launches of a wave, and where each pick's result will lie."""
        top, hidden, arena = op.inputs[1].width, op.down.inputs, x.arena
        inputs = [Matrix(s[0], part, x, s) for part, s in enumerate((op.gate, op.up)) if s]
        strips, start = self._pack(x, inputs)

        # A pick's gate and up lie side by side, until its result takes their place.
        width = _padded(max(sum(matrix.outputs for matrix in inputs), x.width))
        for_floats = _takes_floats(op.down[0])
        stride = width + _strips_width(hidden, for_floats)
        self._claim(arena, start + top * stride)
        results = gate = Value(arena, start, stride)
        hidden_strips = Value(arena, start + width, stride)
        alternates = op.up.outputs > hidden
        up = gate._replace(offset=start + (hidden if op.gate else alternates))
        outs = (gate, up) if op.gate else (gate,)
        inputs = [matrix._replace(out=out) for matrix, out in zip(inputs, outs, strict=True)]

        def launch(name: str, grid: list[Size], threads: int, *fields: Any) -> native.Launch:
            return self._launches.make(modules.ROWS, name, grid, threads, pack(*fields), arena)

        tasks = Size(1, native.Count.TASKS)
        shape = (top, hidden, 1 + alternates, for_floats)
        return [
            launch("fetch_tasks", [tasks], 4 * WARP, 0),
            *self._products(strips, x.width, inputs, top),
            launch(
                "activate", [Size(1, native.Count.TASK_ROWS), tasks],
                threads_for_columns(hidden, most=8 * WARP),
                gate, up, hidden_strips, shape, gating_fields(op.gating),
            ),
            *self._products(
                {for_floats: hidden_strips}, hidden, [Matrix(op.down[0], 2, results, op.down)], top
            ),
        ], results  # fmt: skip

    def _pack(self, x: Value, matrices: Sequence[Matrix]) -> tuple[dict[bool, Value], int]:
        """In each form that is needed. Also gives where the scratch is free."""
        arena, strips = min(x.arena, len(self._starts) - 1), {}
        start = self._starts[arena]
        for for_floats in dict.fromkeys(_takes_floats(matrix.stored) for matrix in matrices):
            strips[for_floats] = Value(arena, start, 0)
            self._launches.add_row_op(arena, RowOp.PACK, x, strips[for_floats], for_floats)
            start += _strips_width(x.width, for_floats)
        self._claim(arena, start)
        return strips, start

    def _claim(self, arena: int, end: int) -> None:
        self.strides[arena] = max(self.strides[arena], end)

    def _products(
        self, strips: dict[bool, Value], columns: int, matrices: Sequence[Matrix], top: int = 0
    ) -> Iterator[native.Launch]:
        """Neighbours of one type share a launch."""
        for _, neighbours in groupby(matrices, key=lambda matrix: matrix.stored.type):
            alike = list(neighbours)
            x = strips[_takes_floats(alike[0].stored)]
            for start in range(0, len(alike), _MOST_MATRICES):
                yield from self._product(x, columns, alike[start : start + _MOST_MATRICES], top)

    def _product(
        self, x: Value, columns: int, matrices: Sequence[Matrix], top: int
    ) -> Iterator[native.Launch]:
        """One launch for a few rows, and one for many."""
        stored = matrices[0].stored
        *firsts, blocks = accumulate((matrix.blocks for matrix in matrices), initial=0)
        fields = list(map(Matrix.fields, matrices, firsts))
        fields += fields[:1] * (_MOST_MATRICES - len(fields))
        arguments = pack(x, columns, top, len(matrices), *fields)
        tiles = [tile for m in matrices if not top for tile in cut_into_tiles(m.stored)]
        is_counted = not self._launches.is_forecast  # the answer does not need it
        warps, stage_bytes = _warps(stored, columns), _stage_bytes(stored)
        for name, block_rows, rows in (
            ("multiply_few", _FEW_ROWS, range(1, _FEW_ROWS + 1)),
            ("multiply_many", _MANY_ROWS, range(_FEW_ROWS + 1, MAX_ROWS + 1)),
        ):
            height = Size(1, native.Count.TASKS) if top else Size(1, rows_of(x.arena), block_rows)
            yield self._launches.make(
                modules.matmul(stored.type.name), name, [Size(blocks), height], warps * WARP,
                arguments, x.arena, rows=rows,
                shared_bytes=warps * max(stage_bytes, 4 * _BLOCK_OUTPUTS * block_rows) + 16,
                first_tile=matrices[0].source,
                tile_blocks=[-(-tile.shape[0] // _BLOCK_OUTPUTS) for tile in tiles],
                weight_bytes=is_counted * sum(map(stored_bytes, tiles)),
            )  # fmt: skip


def stored_bytes(stored: StoredTensor) -> int:
    return sum(plane.nbytes for plane in (stored, *stored.planes))


def _takes_floats(stored: StoredTensor) -> bool:
    return stored.type.block_values == 1


def _strips_width(columns: int, for_floats: bool) -> int:
    return _padded(-(-columns // _STRIP_COLUMNS) * _STRIP_NUMBERS[for_floats])


def _padded(width: int) -> int:
    return width + -width % 16


def _warps(stored: StoredTensor, columns: int) -> int:
    """As few as take the columns in the fewest rounds. It decides the order of a sum."""
    turns = -(-columns // (_STRIP_COLUMNS if _takes_floats(stored) else _STAGE_COLUMNS))
    return -(-turns // -(-turns // _MOST_WARPS))


def _stage_bytes(stored: StoredTensor) -> int:
    """For each warp, as `Stage` in product.cuh lays it out."""
    if _takes_floats(stored):
        return 0
    row_bytes = _STAGE_COLUMNS // stored.type.block_values * stored.type.block_bytes
    return _BLOCK_OUTPUTS * 16 * ((row_bytes + 30) // 16 | 1)
