"""Collects a program's kernel launches: their grids and arguments, and the constants they read."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ouzel import _native as native
from ouzel.backends.cuda import modules
from ouzel.backends.cuda.modules import Module
from ouzel.backends.cuda.row_kernels import THREAD_COLUMNS, RowKernels, RowOp
from ouzel.backends.cuda.values import NONE, OUTPUT_ARENA, ROW_ARENA, Constant, Value, pack, padded
from ouzel.graph import Floats
from ouzel.memory import MAX_ROWS

WARP = 32

_MOST_OPS, _MOST_THREADS = 24, 1024  # of a kernel of light ops
_SHARING_THREADS = 128  # of each block, where several share a row


class Size(NamedTuple):
    """One dimension of a grid: ceil(`of` * `times` / `per`), where `of` is counted in each step."""

    times: int = 1
    of: native.Count = native.Count.ONE
    per: int = 1


def rows_of(arena: int) -> native.Count:
    return native.Count.ROWS if arena == ROW_ARENA else native.Count.OUTPUT_ROWS


def threads_for(columns: int, most: int = _MOST_THREADS) -> int:
    return min(most, -(-columns // (THREAD_COLUMNS * WARP)) * WARP)


class Launches:
    """The launches so far. Consecutive row ops are fused into one launch, made by `flush`."""

    def __init__(self, widths: Sequence[int]) -> None:
        """`widths` are those of a row's tensors, in the first two arenas."""
        self.kernels: dict[tuple[Module, str], int] = {}
        self.shared_bytes: Counter[int] = Counter()  # the most that each kernel is launched with
        self.strides = list(widths)  # with the scratch
        self._widths = widths
        self._mode = native.GpuMode.ALWAYS
        self._written: list[native.Launch] = []
        self._ops: list[RowOp] = []
        self._arena = ROW_ARENA
        self._row_kernels = RowKernels(widths)
        self._constants: list[Floats] = [np.zeros(0, np.float32)]
        self._constant_count = 0

    def compiled(self, module: Module) -> Module:
        """What to compile for a module of `kernels`, once all launches are made."""
        is_written = module == modules.ROWS
        return module._replace(generated=self._row_kernels.source()) if is_written else module

    @property
    def constants(self) -> Floats:
        return np.concatenate(self._constants)

    def constant(self, values: NDArray[Any] | Sequence[Any] | None) -> int:
        if values is None:
            return NONE
        numbers = np.asarray(values, np.float32).ravel()
        self._constants.append(numbers := np.pad(numbers, (0, -len(numbers) % THREAD_COLUMNS)))
        self._constant_count += len(numbers)
        return Constant(self._constant_count - len(numbers), len(numbers))

    def scratch(self, arena: int, width: int, skipped: int = 0) -> Value:
        """Room in each row, after its tensors and `skipped` floats. The next op may reuse it."""
        start = self._widths[arena] + skipped
        self.strides[arena] = max(self.strides[arena], padded(start + width))
        return Value(arena, start, width)

    @contextmanager
    def only_in(self, mode: native.GpuMode) -> Iterator[None]:
        """The launches that are made within it run only in the steps that have this mode."""
        self.flush()
        self._mode = mode
        yield
        self.flush()
        self._mode = native.GpuMode.ALWAYS

    def add_row_op(self, arena: int, op: RowOp) -> None:
        arena = min(arena, OUTPUT_ARENA)  # the logits have the same rows
        if arena != self._arena or len(self._ops) == _MOST_OPS:
            self.flush()
        self._arena = arena
        self._ops.append(op)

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
        if not ops:
            return
        if self._row_kernels.can_share_rows(ops):
            width = max(op.values[-1].width for op in ops)
            threads = threads_for(width, _SHARING_THREADS)
            blocks = -(-width // (threads * THREAD_COLUMNS))
        else:  # a router weighs its experts with a thread for each
            width = max(value.width for op in ops for value in op.values)
            routers = (op.values[0].width for op in ops if op.type.startswith("Route"))
            threads, blocks = threads_for(max(width, THREAD_COLUMNS * max(routers, default=0))), 1
        name = self._row_kernels.add(ops, self._arena, threads, blocks)
        grid = [Size(1, rows_of(self._arena)), Size(), Size(blocks)]
        arguments = pack(*(op.fields for op in ops))
        self.add(self.make(modules.ROWS, name, grid, threads, arguments, self._arena))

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
        tiles: Sequence[tuple[int, int]] = (),
        weight_bytes: int = 0,
    ) -> native.Launch:
        """A launch that runs only in steps whose number of rows in `arena` is within `rows`.

        A range that reaches MAX_ROWS has no end, since a vision tower's step may be larger.
        """
        most_rows = rows[-1] if rows[-1] < MAX_ROWS else sys.maxsize
        kernel = self.kernels.setdefault((module, name), len(self.kernels))
        self.shared_bytes[kernel] = max(self.shared_bytes[kernel], shared_bytes)
        if self._mode != native.GpuMode.ALWAYS:
            weight_bytes = 0  # the answer does not need them
        sizes = [native.GridSize(s.of, s.times, s.per) for s in [*grid, Size(), Size()][:3]]
        return native.Launch(
            kernel, sizes, threads, shared_bytes, list(arguments), rows_of(arena), rows[0],
            most_rows, self._mode, tiles, weight_bytes,
        )  # fmt: skip
