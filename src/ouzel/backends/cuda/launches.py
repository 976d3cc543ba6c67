"""Collects a program's kernel launches: their grids and arguments, and the constants they read."""

import math
import struct
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ouzel import _native as native
from ouzel.backends.cuda import modules
from ouzel.backends.cuda.modules import Module
from ouzel.graph import Floats
from ouzel.memory import MAX_ROWS

WARP = 32
NONE = -1  # the offset of a constant that is absent
ROW_ARENA, OUTPUT_ARENA, LOGIT_ARENA = range(3)

_MOST_OPS, _MOST_FIELDS = 12, 19
_MOST_THREADS, _THREAD_COLUMNS = 1024, 4
_BLOCK_COLUMNS = _MOST_THREADS * _THREAD_COLUMNS  # where several blocks share a row

RowOp = IntEnum(
    "RowOp",
    "SLICE ADD MULTIPLY_ADD SOFT_CAP GATE NORM ROTATION ROPE STORE_KV CONV1D PACK MOE_SUM ROUTE",
    start=0,
)
_BY_COLUMN = {RowOp.ADD, RowOp.MULTIPLY_ADD, RowOp.SOFT_CAP}


class Value(NamedTuple):
    """Where a tensor lies in each row of an arena of activations, in floats."""

    arena: int
    offset: int
    width: int


class Size(NamedTuple):
    """One dimension of a grid: ceil(`of` * `times` / `per`), where `of` is counted in each step."""

    times: int = 1
    of: native.Count = native.Count.ONE
    per: int = 1


def rows_of(arena: int) -> native.Count:
    return native.Count.ROWS if arena == ROW_ARENA else native.Count.OUTPUT_ROWS


def pack(*fields: Any) -> bytes:
    """The bytes of a kernel's struct of four-byte fields. A tuple is a nested struct."""

    def one(field: Any) -> bytes:
        if isinstance(field, tuple):
            return pack(*field)
        return struct.pack("<f" if isinstance(field, float) else "<i", field)

    return b"".join(map(one, fields))


def threads_for(columns: int, most: int = _MOST_THREADS) -> int:
    return min(most, -(-columns // (_THREAD_COLUMNS * WARP)) * WARP)


class Launches:
    """The launches so far. Consecutive row ops are fused into one launch, made by `flush`."""

    def __init__(self) -> None:
        self.kernels: dict[tuple[Module, str], int] = {}
        self.is_prefetch = False
        self._written: list[native.Launch] = []
        self._ops: list[tuple[RowOp, tuple[Any, ...]]] = []
        self._arena = ROW_ARENA
        self._step = _THREAD_COLUMNS  # columns that a thread takes; it divides all `sizes`
        self._constants: list[Floats] = [np.zeros(0, np.float32)]
        self._constant_count = 0

    @property
    def constants(self) -> Floats:
        return np.concatenate(self._constants)

    def constant(self, values: NDArray[Any] | Sequence[int] | None) -> int:
        if values is None:
            return NONE
        numbers = np.asarray(values, np.float32).ravel()
        self._constants.append(numbers := np.pad(numbers, (0, -len(numbers) % _THREAD_COLUMNS)))
        self._constant_count += len(numbers)
        return self._constant_count - len(numbers)

    def add_row_op(self, arena: int, kind: RowOp, *fields: Any, sizes: Iterable[int]) -> None:
        """Queue a row op. `sizes` are the widths of the parts, such as heads, that it works on."""
        arena = min(arena, OUTPUT_ARENA)  # the logits have the same rows
        if arena != self._arena or len(self._ops) == _MOST_OPS:
            self.flush()
        self._arena = arena
        self._ops.append((kind, fields))
        self._step = math.gcd(self._step, *sizes)

    def add(self, launch: native.Launch) -> None:
        self.flush()
        self._written.append(launch)

    def take(self) -> list[native.Launch]:
        """Remove and return the launches since the last call."""
        self.flush()
        written, self._written = self._written, []
        return written

    def flush(self) -> None:
        ops, self._ops = self._ops, []
        step, self._step = self._step, _THREAD_COLUMNS
        if not ops:
            return
        kinds = {kind for kind, _ in ops}
        width = max(f.width for _, fields in ops for f in fields if isinstance(f, Value))
        blocks = -(-width // _BLOCK_COLUMNS) if kinds <= _BY_COLUMN else 1
        packed = (pack(kind, *fields).ljust(4 + 4 * _MOST_FIELDS, b"\0") for kind, fields in ops)
        arguments = pack(self._arena, len(ops)) + b"".join(packed)
        arguments = arguments.ljust(8 + _MOST_OPS * (4 + 4 * _MOST_FIELDS), b"\0")
        # A router ranks its experts with a thread for each.
        width *= _THREAD_COLUMNS if RowOp.ROUTE in kinds else 1
        grid = [Size(1, rows_of(self._arena)), Size(blocks)]
        name = f"rows_by_{step if step == _THREAD_COLUMNS else 1}"
        self.add(self.make(modules.ROWS, name, grid, threads_for(width), arguments, self._arena))

    def make(
        self,
        module: Module,
        name: str,
        grid: Iterable[Size],
        threads: int,
        arguments: bytes,
        arena: int,
        *,
        shared_bytes: int = 0,
        rows: range = range(1, MAX_ROWS + 1),
        first_tile: int = 0,
        tile_blocks: Sequence[int] = (),
        weight_bytes: int = 0,
    ) -> native.Launch:
        """A launch that runs only in steps whose number of rows in `arena` is within `rows`."""
        kernel = self.kernels.setdefault((module, name), len(self.kernels))
        sizes = [native.GridSize(s.of, s.times, s.per) for s in [*grid, Size(), Size()][:3]]
        return native.Launch(
            kernel, sizes, threads, shared_bytes, list(arguments), rows_of(arena), rows[0],
            rows[-1], self.is_prefetch, first_tile, tile_blocks, weight_bytes,
        )  # fmt: skip
