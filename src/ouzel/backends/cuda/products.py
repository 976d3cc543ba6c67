"""The launches of matrix products: with the trunk's weights, and with a batch of experts."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple
from enum import IntEnum
from itertools import accumulate, groupby, product
from typing import Any, NamedTuple, get_args

from ouzel import _native as native
from ouzel.backends.cuda import modules
from ouzel.backends.cuda.launches import (
    OUTPUT_ARENA,
    WARP,
    Launches,
    RowOp,
    Size,
    Value,
    pack,
    rows_of,
    threads_for,
)
from ouzel.formats import StoredTensor
from ouzel.graph import Activation, Gating, Stack, nodes
from ouzel.memory import MAX_ROWS
from ouzel.memory.inventory import cut_into_tiles, stored_bytes, tile_rows

_FEW_ROWS = 8
# The outputs and the rows that a thread block computes, in steps of few rows and of many.
_BLOCKS, _NARROW_BLOCKS = ((16, _FEW_ROWS), (16, 64)), ((1, 1), (4, 8))
_MOST_NARROW_OUTPUTS = 512
_MOST_MATRICES, _MOST_WARPS = 4, 8
_STRIP_COLUMNS, _STAGE_COLUMNS = 128, 256
_STRIP_NUMBERS = (44, 132)  # floats in a strip, by `Form`
_FLOAT_TYPES = ("F32", "F16", "BF16", "F8_E8M0")


class Form(IntEnum):
    """The form in which a product takes its input. strips.cuh defines the first two."""

    BYTE_STRIPS = 0
    HALF_STRIPS = 1
    PLAIN = 2


class Matrix(NamedTuple):
    stored: StoredTensor
    source: int  # the index of its first tile, or of its part of an expert: gate, up or down
    out: Value
    stack: Stack | None = None

    @property
    def is_transposed(self) -> bool:
        return self.stack is not None and self.stack.is_transposed

    @property
    def outputs(self) -> int:
        return self.stored.shape[self.is_transposed]

    @property
    def is_narrow(self) -> bool:
        is_float32 = self.stored.type.name == "F32" and self.stack is None
        return is_float32 and self.outputs <= _MOST_NARROW_OUTPUTS

    @property
    def form(self) -> Form:
        return Form.PLAIN if self.is_narrow else Form(_takes_floats(self.stored))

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
    """Makes the launches of products. Their scratch lies in each row, after the row's tensors."""

    def __init__(self, launches: Launches, widths: Sequence[int]) -> None:
        self._launches = launches
        self._starts = tuple(widths)
        self.strides = list(widths)  # by arena, with the scratch

    def multiply(self, x: Value, matrices: Sequence[Matrix]) -> None:
        forms, _ = self._pack(x, matrices)
        for launch in self._products(forms, x.width, matrices):
            self._launches.add(launch)

    def experts(self, op: nodes.Experts, x: Value) -> tuple[list[native.Launch], Value]:
        """Pack x. Return the launches for a batch of experts, and where each pick's result lies."""
        top, hidden, arena = op.inputs[1].width, op.down.inputs, x.arena
        inputs = [Matrix(s[0], part, x, s) for part, s in enumerate((op.gate, op.up)) if s]
        forms, start = self._pack(x, inputs)

        # A pick's gate and up lie side by side, until its result takes their place.
        width = _padded(max(sum(matrix.outputs for matrix in inputs), x.width))
        form = Form(_takes_floats(op.down[0]))
        stride = width + _strips_width(hidden, form)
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
        shape = (top, hidden, 1 + alternates, form)
        return [
            launch("fetch_tasks", [tasks], 4 * WARP, 0),
            *self._products(forms, x.width, inputs, top),
            launch(
                "activate", [Size(1, native.Count.TASK_ROWS), tasks],
                threads_for(hidden, most=8 * WARP),
                gate, up, hidden_strips, shape, gating_fields(op.gating),
            ),
            *self._products(
                {form: hidden_strips}, hidden, [Matrix(op.down[0], 2, results, op.down)], top
            ),
        ], results  # fmt: skip

    def _pack(self, x: Value, matrices: Sequence[Matrix]) -> tuple[dict[Form, Value], int]:
        """Pack x into each form that the matrices need. Also return where free scratch starts."""
        arena, forms = min(x.arena, OUTPUT_ARENA), {Form.PLAIN: x}
        start = self._starts[arena]
        for form in (matrix.form for matrix in matrices):
            if form not in forms:
                forms[form] = Value(arena, start, 0)
                self._launches.add_row_op(arena, RowOp.PACK, x, forms[form], form, sizes=[x.width])
                start += _strips_width(x.width, form)
        self._claim(arena, start)
        return forms, start

    def _claim(self, arena: int, end: int) -> None:
        self.strides[arena] = max(self.strides[arena], end)

    def _products(
        self, forms: dict[Form, Value], columns: int, matrices: Sequence[Matrix], top: int = 0
    ) -> Iterator[native.Launch]:
        """Neighbours of one type share a launch, which has a variant for few rows and for many."""
        for (_, form), neighbours in groupby(matrices, key=lambda m: (m.stored.type, m.form)):
            alike = list(neighbours)
            for start, is_many in product(range(0, len(alike), _MOST_MATRICES), (False, True)):
                some = alike[start : start + _MOST_MATRICES]
                yield self._product(forms[form], columns, some, top, is_many)

    def _product(
        self, x: Value, columns: int, matrices: Sequence[Matrix], top: int, is_many: bool
    ) -> native.Launch:
        stored, is_narrow = matrices[0].stored, matrices[0].is_narrow
        outputs, rows = (_NARROW_BLOCKS if is_narrow else _BLOCKS)[is_many]
        *firsts, blocks = accumulate((-(-m.outputs // outputs) for m in matrices), initial=0)
        fields = list(map(Matrix.fields, matrices, firsts))
        fields += fields[:1] * (_MOST_MATRICES - len(fields))
        tiles = [tile for m in matrices if not top for tile in cut_into_tiles(m.stored)]
        warps = _MOST_WARPS if is_narrow else _warps(stored, columns)
        warp_bytes = max(_stage_bytes(stored, outputs), 4 * outputs * rows)
        height = Size(1, native.Count.TASKS) if top else Size(1, rows_of(x.arena), rows)
        return self._launches.make(
            modules.NARROW if is_narrow else modules.matmul(stored.type.name),
            "multiply_many" if is_many else "multiply_few",
            [Size(blocks), height],
            warps * WARP,
            pack(x, columns, top, len(matrices), *fields),
            x.arena,
            shared_bytes=warps * warp_bytes + 16,  # the last word of a stage may read past it
            rows=range(_FEW_ROWS + 1, MAX_ROWS + 1) if is_many else range(1, _FEW_ROWS + 1),
            first_tile=matrices[0].source,
            tile_blocks=[-(-tile.shape[0] // outputs) for tile in tiles],
            # A prefetch's router is not counted, since the answer does not need it.
            weight_bytes=0 if self._launches.is_prefetch else stored_bytes(tiles),
        )


def _takes_floats(stored: StoredTensor) -> bool:
    return stored.type.block_values == 1


def _strips_width(columns: int, form: Form) -> int:
    return _padded(-(-columns // _STRIP_COLUMNS) * _STRIP_NUMBERS[form])


def _padded(width: int) -> int:
    return width + -width % 16


def _warps(stored: StoredTensor, columns: int) -> int:
    """The fewest warps that take the columns in the fewest rounds. It fixes the order of sums."""
    turns = -(-columns // (_STRIP_COLUMNS if _takes_floats(stored) else _STAGE_COLUMNS))
    return -(-turns // -(-turns // _MOST_WARPS))


def _stage_bytes(stored: StoredTensor, outputs: int) -> int:
    """Bytes of shared memory for each warp, as `Stage` in product.cuh lays it out."""
    if _takes_floats(stored):
        return 0
    row_bytes = _STAGE_COLUMNS // stored.type.block_values * stored.type.block_bytes
    return outputs * 16 * ((row_bytes + 30) // 16 | 1)
