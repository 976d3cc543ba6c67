"""How long a model's arithmetic takes on this machine, timed without its weights.

The back end runs two programs on zeros: a sample of the model's products, and all its other ops.
"""

import random
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from ouzel.backends import Span
from ouzel.backends.cpu import CpuBackend
from ouzel.formats import LocalFile, Source, StoredTensor
from ouzel.graph import Op, Program, Tensor, nodes
from ouzel.memory import Layout, PageKind, page_count, take_inventory
from ouzel.memory.inventory import cut_into_tiles

_SAMPLE_BYTES = 256 << 20  # of weights, and of state: several times what a CPU's caches hold
_TILES_AT_ONCE = 4
_PROMPT_ROWS = 32
_TIMING_SECONDS = 0.4
_FEWEST_RUNS, _MOST_RUNS = 3, 50

Matrices = Sequence[StoredTensor]  # that multiply the same rows


@dataclass(frozen=True, kw_only=True)
class Arithmetic:
    """In seconds. A product costs something for each byte, and more for each row that uses it."""

    byte: float
    byte_and_row: float
    other_ops: float  # for a token at the end of the context
    other_ops_in_prompt: float  # for a row in the middle of it


def rehearse(program: Program, threads: int, context: int, *, float32_state: bool) -> Arithmetic:
    sample = _sample(list(_products_of_a_token(program)))
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, "zeros")).open("wb") as file:
            file.truncate(max(matrix.nbytes for group in sample for matrix in group))
        with _Stage(_multiplying(sample, LocalFile(path)), threads, float32_state, 1) as stage:
            alone, together = stage.time(1, 0), stage.time(_PROMPT_ROWS, 0)
    sampled_bytes = sum(map(stored_bytes, sample))
    row_seconds = max(0.0, together - alone) / (_PROMPT_ROWS - 1)

    with _Stage(_without_weights(program), threads, float32_state, context) as stage:
        return Arithmetic(
            byte=max(0.0, alone - row_seconds) / sampled_bytes,
            byte_and_row=row_seconds / sampled_bytes,
            other_ops=stage.time(1, context - 1),
            other_ops_in_prompt=stage.time(_PROMPT_ROWS, context // 2) / _PROMPT_ROWS,
        )


def stored_bytes(matrices: Matrices) -> int:
    return sum(plane.nbytes for matrix in matrices for plane in (matrix, *matrix.planes))


def _products_of_a_token(program: Program) -> Iterator[Matrices]:
    for product in program.all(nodes.Matmul):
        tiles = [tile for matrix in product.matrices for tile in cut_into_tiles(matrix)]
        yield from (tiles[at : at + _TILES_AT_ONCE] for at in range(0, len(tiles), _TILES_AT_ONCE))
    for layer in program.all(nodes.Experts):
        top = layer.inputs[1].width
        yield [layer.gate[0], layer.up[0]] * top
        yield [layer.down[0]] * top


def _sample(products: list[Matrices]) -> list[Matrices]:
    random.Random(0).shuffle(products)
    totals = np.cumsum([stored_bytes(matrices) for matrices in products])
    return products[: max(1, int(np.searchsorted(totals, _SAMPLE_BYTES)))]


def _multiplying(products: list[Matrices], zeros: Source) -> Program:
    def moved(matrix: StoredTensor) -> StoredTensor:
        return replace(matrix, source=zeros, offset=0, planes=tuple(map(moved, matrix.planes)))

    ops: list[Op] = []
    for matrices in products:
        x = Tensor(matrices[0].shape[1], [])
        results = tuple(x.like(matrix.shape[0]) for matrix in matrices)
        ops += [_zeroing(x), nodes.Matmul((x,), results, tuple(map(moved, matrices)))]
    logits = Tensor(1, [], is_output=True)
    return Program((*ops, _zeroing(logits)), logits)


def _without_weights(program: Program) -> Program:
    ops: list[Op] = []
    for op in program.ops:
        if isinstance(op, nodes.Embed | nodes.Matmul | nodes.Experts):
            ops += map(_zeroing, op.outputs)
        elif not isinstance(op, nodes.Forecast):
            ops.append(op)
    return replace(program, ops=tuple(ops))


def _zeroing(tensor: Tensor) -> Op:
    return nodes.Scale((tensor,), (tensor,), 0)


class _Stage:
    """A program that is ready to run. A long context goes round and round the same pages."""

    def __init__(self, program: Program, threads: int, float32_state: bool, context: int) -> None:
        inventory = take_inventory(program, float32_state=float32_state)
        self._backend = backend = CpuBackend(program, inventory, threads)
        self._logits = np.empty((1, program.vocabulary), np.float32)
        activation_bytes = backend.activation_bytes(_PROMPT_ROWS, 1)
        backend.open(activation_bytes + _SAMPLE_BYTES + 2 * max(inventory.page_bytes))
        backend.arrange(Layout(activation_bytes, len(inventory.tiles), ()))
        backend.preload(experts=False, progress=_ignore)

        self._pages: dict[PageKind, range] = {}
        for kind, nbytes in zip(PageKind, inventory.page_bytes, strict=True):
            wanted = 2 if kind == PageKind.RECURRENT else page_count(context)
            self._pages[kind] = range(max(2, min(wanted, _SAMPLE_BYTES // 2 // (nbytes or 1))))
            for page in self._pages[kind] if nbytes else ():
                backend.commit_page(kind, page)
                np.asarray(backend.page_memory(kind, page)).fill(0)

    def time(self, rows: int, position: int) -> float:
        """The fastest quarter of the steps are faster than this: noise only ever slows them."""
        end = position + rows
        full, window = (
            list(islice(cycle(self._pages[kind]), page_count(end)))
            for kind in (PageKind.FULL, PageKind.WINDOW)
        )
        span = Span([0] * rows, position, 1, full, window, [(position, 0), (end, 1)])
        times: list[float] = []
        while len(times) < (_MOST_RUNS if sum(times) < _TIMING_SECONDS else _FEWEST_RUNS):
            began = time.perf_counter()
            self._backend.run([span], self._logits, _ignore)
            times.append(time.perf_counter() - began)
        return sorted(times)[len(times) // 4]

    def __enter__(self) -> "_Stage":
        return self

    def __exit__(self, *_: object) -> None:
        self._backend.close()


def _ignore(share: float) -> None:
    pass
