"""The launches of matrix products: with the trunk's weights, and with a batch of experts."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple
from enum import IntEnum
from itertools import accumulate, groupby
from typing import Any, NamedTuple, get_args

from ouzel import _native as native
from ouzel.backends.cuda import modules
from ouzel.backends.cuda.launches import WARP, Launches, Size, rows_of, threads_for
from ouzel.backends.cuda.row_kernels import RowOp
from ouzel.backends.cuda.values import NONE, OUTPUT_ARENA, Value, pack, padded
from ouzel.backends.cuda.weights import FLOAT_TYPES, factors, groups
from ouzel.formats import StoredTensor
from ouzel.graph import Activation, Gating, Stack, nodes
from ouzel.memory import MAX_ROWS
from ouzel.memory.inventory import stored_bytes, tile_rows

_BAND_OUTPUTS, _MANY_ROWS = 16, 64
_MOST_FEW_ROWS = 24  # beyond which it pays that a block's warps share the activations
_NARROW_ROWS, _MOST_NARROW_OUTPUTS = 8, 512
_MOST_MATRICES = 4
_FEW_WARPS, _MANY_WARPS = 12, 8  # the most in a block
_BUSY_WARPS, _BUSY_BLOCKS = 3200, 100  # that keep a large GPU busy
_WARP_BYTES = 8 << 10  # of a block's shared memory, for which it should have a warp
_MOST_SHARED_BYTES = 60 << 10  # Turing has 64 KiB
_STRIP_COLUMNS, _TURN_COLUMNS = 128, 256
_STRIP_NUMBERS = (44, 144)  # floats in a strip, by `Form`
_SPARE_BYTES = 512  # the last turn of a staged row may read past it
_NEVER, _UNLESS_POSTED, _ALWAYS = range(3)  # as `EarlyTasks` in matrices.cuh


class Form(IntEnum):
    """The form in which a product takes its input. strips.cuh defines the first two."""

    BYTE_STRIPS = 0
    HALF_STRIPS = 1
    PLAIN = 2


class Matrix(NamedTuple):
    """A matrix of the trunk, one such for each head, or a part of every expert."""

    each: Sequence[StoredTensor]  # the heads' matrices, or only the first expert's
    sources: Sequence[int]  # the index of each one's first tile, or of the part: gate, up or down
    out: Value
    is_transposed: bool = False
    stack: Stack | None = None

    @property
    def stored(self) -> StoredTensor:
        return self.each[0]

    @property
    def outputs(self) -> int:
        return self.stored.shape[self.is_transposed]

    @property
    def is_narrow(self) -> bool:
        is_plain = self.stored.type.name == "F32" and not (self.stack or self.is_transposed)
        is_alone = len(self.each) == 1 and not self.stored.factor
        return is_plain and is_alone and self.outputs <= _MOST_NARROW_OUTPUTS

    @property
    def form(self) -> Form:
        if self.is_narrow:
            return Form.PLAIN
        return Form(self.is_transposed or self.stored.type.block_values == 1)

    @property
    def tile_rows(self) -> int:
        return self.outputs if self.stack or self.is_transposed else tile_rows(self.stored)

    def tile_blocks(self, outputs: int) -> list[int]:
        """The thread blocks of each of a head's tiles, if a block takes so many outputs."""
        starts = range(0, self.outputs, self.tile_rows)
        return [-(-min(self.tile_rows, self.outputs - start) // outputs) for start in starts]

    def tiles(self, outputs: int) -> list[tuple[int, int]]:
        """The index of each tile of each head, with its thread blocks."""
        blocks = self.tile_blocks(outputs)
        return [tile for source in self.sources for tile in enumerate(blocks, source)]


def gating_fields(by: Gating) -> tuple[Any, ...]:
    return (get_args(Activation).index(by.activation), *map(float, astuple(by)[1:]))


class ExpertLaunches(NamedTuple):
    batch: list[native.Launch]
    importing: native.Launch  # of results that the CPU has computed
    results: Value  # for each pick


class _Block(NamedTuple):
    """What one thread block of a product computes, in steps of some numbers of rows."""

    kernel: str
    steps: range
    warps: int
    outputs: int
    rows: int
    shared_bytes: int = 0


class Products:
    def __init__(self, launches: Launches) -> None:
        self._launches = launches

    def multiply(self, x: Value, matrices: Sequence[Matrix]) -> None:
        forms, _ = self._pack(x, matrices)
        for launch in self._products(forms, x.width // len(matrices[0].each), matrices):
            self._launches.add(launch)

    def experts(self, op: nodes.Experts, x: Value, *, follows_router: bool) -> ExpertLaunches:
        """Pack x, and make the launches. It `follows_router` if no other kernel lies between."""
        top, hidden, arena = op.inputs[1].width, op.down.inputs, x.arena
        *inputs, down = (
            Matrix([stack[0]], [part], x, stack.is_transposed, stack)
            for part, stack in enumerate((op.gate, op.up, op.down))
            if stack
        )
        forms, used = self._pack(x, inputs)

        # A pick's gate and up lie side by side, until its result takes their place.
        width = padded(max(sum(matrix.outputs for matrix in inputs), down.outputs))
        stride = width + padded(_strips_width(hidden, down.form))
        results = gate = self._launches.scratch(arena, top * stride, used)._replace(width=stride)
        strips = results._replace(offset=results.offset + width)
        alternates = op.up.outputs > hidden
        up = gate._replace(offset=gate.offset + (hidden if op.gate else alternates))
        outs = (gate, up) if op.gate else (gate,)
        inputs = [matrix._replace(out=out) for matrix, out in zip(inputs, outs, strict=True)]
        down = down._replace(out=results)

        def launch(name: str, grid: list[Size], threads: int, *fields: Any) -> native.Launch:
            return self._launches.make(modules.EXPERTS, name, grid, threads, pack(*fields), arena)

        tasks = Size(1, native.Count.TASKS)
        shape = (top, hidden, 1 + alternates, down.form)
        with self._launches.only_in(native.GpuMode.POSTS_TASKS):
            fetch = launch("fetch_tasks", [tasks], 4 * WARP, 0)
        early_tasks = _NEVER if follows_router else _UNLESS_POSTED
        batch = [
            fetch,
            *self._products(forms, x.width, inputs, top, early_tasks),
            launch(
                "activate", [Size(1, native.Count.TASK_ROWS), tasks],
                threads_for(hidden, most=16 * WARP),
                gate, up, strips, shape, gating_fields(op.gating),
            ),
            *self._products({down.form: strips}, hidden, [down], top, _ALWAYS),
        ]  # fmt: skip
        threads = threads_for(down.outputs)
        importing = launch("import_results", [Size()], threads, results, top, down.outputs)
        return ExpertLaunches(batch, importing, results)

    def _pack(self, x: Value, matrices: Sequence[Matrix]) -> tuple[dict[Form, Value], int]:
        """Pack x into each form that the matrices need. Also return the scratch that this takes."""
        arena, forms, used = min(x.arena, OUTPUT_ARENA), {Form.PLAIN: x}, 0
        size = x.width // (heads := len(matrices[0].each))
        for form in (matrix.form for matrix in matrices):
            if form not in forms:
                strips = self._launches.scratch(arena, heads * _strips_width(size, form), used)
                forms[form], used = strips._replace(width=0), used + padded(strips.width)
                fields, own = (x, forms[form], heads, size, form), [x] * (heads == 1)
                self._launches.add_row_op(arena, RowOp("Pack", fields, [size], own))
        return forms, used

    def _products(
        self,
        forms: dict[Form, Value],
        columns: int,
        matrices: Sequence[Matrix],
        top: int = 0,
        early_tasks: int = _NEVER,
    ) -> Iterator[native.Launch]:
        """Neighbours of one type share a launch, which has variants by the number of rows."""
        for (*_, form), run in groupby(
            matrices, lambda m: (m.stored.type, m.is_transposed, m.form)
        ):
            alike = list(run)
            for start in range(0, len(alike), _MOST_MATRICES):
                some = alike[start : start + _MOST_MATRICES]
                variants = list(map(self._variants, some))
                for block in _blocks(some, columns, top):
                    head_input = _strips_width(columns, form) if len(some[0].each) > 1 else 0
                    fields = (forms[form], columns, head_input, top, early_tasks)
                    yield self._product(fields, some, variants, block)

    def _variants(self, matrix: Matrix) -> int:
        """The constants that differ between its heads or experts, if it has any."""
        each, stack = matrix.each, matrix.stack
        if not (matrix.stored.factor or len({one.group for one in each}) > 1):
            return NONE
        each = [stack[id] for id in range(len(stack))] if stack else each
        skipped_rows = (one.group.skipped_rows for one in each)
        return self._launches.constant(list(zip(factors(each), skipped_rows, strict=True)))

    def _product(
        self, fields: tuple[Any, ...], matrices: list[Matrix], variants: list[int], block: _Block
    ) -> native.Launch:
        """`fields` are the first of `Product` in matrices.cuh."""
        first, arena = matrices[0], fields[0].arena
        blocks = [matrix.tile_blocks(block.outputs) * len(matrix.each) for matrix in matrices]
        *starts, total = accumulate(map(sum, blocks), initial=0)
        each = [
            _fields(*own, block.outputs) for own in zip(matrices, variants, starts, strict=True)
        ]
        each += each[:1] * (_MOST_MATRICES - len(each))
        grid = [Size(total), Size(1, rows_of(arena), block.rows)]
        if first.stack:
            grid[1:] = [Size(1, native.Count.TASKS), Size(1, native.Count.TASK_ROWS, block.rows)]
        module = modules.matmul(first.stored.type.name, first.is_transposed)
        return self._launches.make(
            modules.NARROW if first.is_narrow else module,
            block.kernel,
            grid,
            block.warps * WARP,
            pack(fields, block.outputs, block.rows, len(matrices), *each),
            arena,
            shared_bytes=block.shared_bytes,
            rows=block.steps,
            tiles=[]
            if first.stack
            else [tile for m in matrices for tile in m.tiles(block.outputs)],
            weight_bytes=0 if first.stack else sum(stored_bytes(m.each) for m in matrices),
        )


def _fields(matrix: Matrix, variants: int, first_block: int, outputs: int) -> tuple[Any, ...]:
    """Those of `Matrix` in matrices.cuh."""
    stack, sources, blocks = matrix.stack, matrix.sources, matrix.tile_blocks(outputs)
    head_tiles = sources[1] - sources[0] if len(sources) > 1 else 0
    assert all(source == sources[0] + i * head_tiles for i, source in enumerate(sources))
    bias = (0, 0)
    if stack and stack.biases:
        bias = (1 + len(matrix.stored.planes), FLOAT_TYPES.index(stack.biases.type.name))
    place = (sources[0], matrix.tile_rows, blocks[0], sum(blocks), head_tiles)
    return (first_block, matrix.outputs, place, groups(matrix.stored), variants, bias, matrix.out)


def _blocks(matrices: Sequence[Matrix], columns: int, top: int) -> Iterator[_Block]:
    """The variants of a product, with shared memory as matmul.cu lays it out."""
    first, done = matrices[0], 0
    if first.is_narrow:
        yield _Block("multiply_few", range(1, _NARROW_ROWS + 1), _MANY_WARPS, 1, 1)
        yield _Block("multiply_many", range(_NARROW_ROWS + 1, MAX_ROWS + 1), _MANY_WARPS, 4, 8)
        return
    outputs = max(top, 1) * sum(matrix.outputs * len(matrix.each) for matrix in matrices)
    for most, rows in ((1, 1), (_MOST_FEW_ROWS, 2 if top else 4)):  # few picks share an expert
        if block := _few_block(first, columns, outputs, range(done + 1, most + 1), rows):
            done = most
            yield block
    is_quantized = first.form == Form.BYTE_STRIPS
    input_bytes = (1 + is_quantized) * _MANY_ROWS * 4 * _STRIP_NUMBERS[first.form]
    outputs = _MANY_WARPS * _BAND_OUTPUTS
    nbytes = input_bytes + outputs * _staged_bytes(first, _TURN_COLUMNS) * is_quantized + 16
    steps = range(done + 1, MAX_ROWS + 1)
    yield _Block("multiply_many", steps, _MANY_WARPS, outputs, _MANY_ROWS, nbytes)


def _few_block(
    matrix: Matrix, columns: int, outputs: int, steps: range, rows: int
) -> _Block | None:
    """A block holds all its weights in shared memory. None if not even one row of them fits."""
    row_bytes = 0 if matrix.is_transposed else _staged_bytes(matrix, columns)
    term_bytes = rows * 16 * (-(-columns // _STRIP_COLUMNS) | 1)
    turns = -(-columns // (_TURN_COLUMNS if matrix.form == Form.BYTE_STRIPS else _STRIP_COLUMNS))
    for band in (16, 8, 4, 2, 1):
        nbytes = band * row_bytes + (band + 1) * term_bytes + _SPARE_BYTES
        is_too_coarse = outputs < band * _BUSY_BLOCKS and band > 1 and nbytes > 3 * _WARP_BYTES
        if nbytes <= _MOST_SHARED_BYTES and not is_too_coarse:
            wanted = max(-(-_BUSY_WARPS * band // outputs), nbytes // _WARP_BYTES, 3)
            rounds = -(-turns // min(wanted, _FEW_WARPS))
            return _Block("multiply_few", steps, -(-turns // rounds), band, rows, nbytes)
    return None


def _staged_bytes(matrix: Matrix, columns: int) -> int:
    """Of shared memory, for so many columns of a row: `staged_pieces` in weights.cuh."""
    kind = matrix.stored.type
    return 16 * ((columns // kind.block_values * kind.block_bytes + 30) // 16 | 1)


def _strips_width(columns: int, form: Form) -> int:
    return -(-columns // _STRIP_COLUMNS) * _STRIP_NUMBERS[form]
