"""Writes a kernel for each run of light ops, with its sizes as constants.

A token's row is the work of one thread block, so what counts is each thread's instructions. With
the sizes known, the compiler drops the loops and passes results from op to op in registers.
"""

import math
import struct
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ouzel.backends.cuda.values import LOGIT_ARENA, Constant, Value, flattened, pack

THREAD_COLUMNS = 4

# Each column of their results is one thread's work, which needs no other thread.
_COLUMN_OPS = {"Add", "CausalConv1d", "Gate", "MixStreams", "MultiplyAdd", "SoftCap"}


class RowOp(NamedTuple):
    type: str  # its struct in the kernels
    fields: tuple[Any, ...]  # of that, in order. It writes the last `Value`, and reads the others.
    sizes: Sequence[int]  # of the parts, such as heads, that it works on
    by_column: Sequence[Value] = ()  # those of which a thread touches only its own columns

    @property
    def values(self) -> list[Value]:
        return [field for field in flattened(self.fields, Value) if isinstance(field, Value)]


class _Shape(NamedTuple):
    """What the launches of one kernel have in common."""

    arena: int
    step: int  # columns that a thread takes at once
    threads: int
    blocks: int  # for each row
    types: tuple[str, ...]
    widths: tuple[int, ...]
    barriers: tuple[bool, ...]  # before each op


class RowKernels:
    def __init__(self, scratch_starts: Sequence[int]) -> None:
        self._scratch_starts = scratch_starts
        self._launches: dict[_Shape, list[Sequence[RowOp]]] = {}

    def can_share_rows(self, ops: Sequence[RowOp]) -> bool:
        """Whether several blocks may divide a row's columns, since no thread waits for another.

        Packs come last, and a warp packs the columns that it has made itself.
        """
        makers = [op for op in ops if op.type != "Pack"]
        packs = ops[len(makers) :]
        return (
            bool(makers)
            and all(op.type in _COLUMN_OPS for op in makers)
            and all(size % THREAD_COLUMNS == 0 for op in ops for size in op.sizes)
            and not any(self._barriers(makers, has_own_columns=True))
            and all(op.type == "Pack" and op.by_column == makers[-1].values[-1:] for op in packs)
        )

    def add(self, ops: Sequence[RowOp], arena: int, threads: int, blocks: int) -> str:
        """Return the name of the kernel for these ops, which takes their fields as arguments."""
        step = math.gcd(THREAD_COLUMNS, *(size for op in ops for size in op.sizes))
        step = step if step == THREAD_COLUMNS else 1
        widths = tuple(value.width for op in ops for value in op.values)
        barriers = tuple(self._barriers(ops, has_own_columns=step > 1))
        shape = _Shape(arena, step, threads, blocks, tuple(op.type for op in ops), widths, barriers)
        self._launches.setdefault(shape, []).append(ops)
        return f"rows_{list(self._launches).index(shape)}"

    def source(self) -> str:
        return "".join(_kernel(i, *both) for i, both in enumerate(self._launches.items()))

    def _barriers(self, ops: Sequence[RowOp], *, has_own_columns: bool) -> Iterator[bool]:
        """Whether each op may touch what another thread has, since the last barrier."""
        earlier: list[tuple[Value, bool, bool]] = []
        for op in ops:
            last = len(values := op.values) - 1
            own = [
                (v, i == last, has_own_columns and v in op.by_column) for i, v in enumerate(values)
            ]
            waits = any(
                (writes or wrote) and self._overlap(a, b) and not (is_own and was_own and a == b)
                for a, writes, is_own in own
                for b, wrote, was_own in earlier
            )
            earlier = own if waits else earlier + own
            yield waits

    def _overlap(self, a: Value, b: Value) -> bool:
        """The width of scratch does not say how far it reaches."""
        if a.arena != b.arena:
            return False
        if a.arena != LOGIT_ARENA and min(a.offset, b.offset) >= self._scratch_starts[a.arena]:
            return True
        return a.offset < b.offset + b.width and b.offset < a.offset + a.width


def _kernel(number: int, shape: _Shape, launches: list[Sequence[RowOp]]) -> str:
    """A field is written as a literal if all launches agree on it, and else as an argument."""
    fields = [[field for op in ops for field in flattened(op.fields)] for ops in launches]
    columns = [pack(*column) for column in zip(*fields, strict=True)]

    def spelled(index: int) -> str:
        (first,), column = struct.unpack_from("<i", columns[index]), columns[index]
        is_literal = column == column[:4] * len(launches)
        word = str(first) if is_literal else f"op.words[{columns.index(column)}]"
        return f"__int_as_float({word})" if isinstance(fields[0][index], float) else word

    lines = [
        f"fetch_constants(step, {spelled(index)}, {field.count});"
        for index, field in enumerate(fields[0])
        if all(isinstance(own[index], Constant) for own in fields)
    ]
    lines.append("admit_product(); " * (shape.types[-1] == "Pack") + "await_inputs();")
    words = map(spelled, range(len(columns)))
    for index, (op, waits) in enumerate(zip(launches[0], shape.barriers, strict=True)):
        own = ", ".join(next(words) for _ in flattened(op.fields))
        row = f"OwnRow<{shape.arena}, {shape.step}, {shape.threads}, {shape.blocks}, {index}>"
        lines.append(f"{'__syncthreads(); ' * waits}{op.type}{{{own}}}.run({row}{{step}});")
    body = "".join(f"  {line}\n" for line in lines)
    return f"KERNEL(rows_{number}, {shape.threads}, 1, Words<{len(columns)}>) {{\n{body}}}\n"
