"""Times a model's arithmetic and its expert cache's misses on this CPU, on rows of zeros."""

import random
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import numpy as np

from ouzel.backends import Span, cpu
from ouzel.formats import LocalFile, Source, StoredTensor
from ouzel.graph import Op, Program, Routing, Stack, Tensor, nodes
from ouzel.llm.config import EngineConfig
from ouzel.llm.weightless import host_resources
from ouzel.memory import Layout, PageKind, page_count, take_inventory
from ouzel.memory.inventory import cut_into_tiles, stored_bytes
from ouzel.memory.plan import FEWEST_SLOTS

_MOST_ROWS = 32
_TIMING_SECONDS = 0.7
_FEWEST_STEPS, _MOST_STEPS = 3, 60
_SAMPLE_BYTES = 256 << 20  # several times what a CPU's caches hold
_TILES_AT_ONCE = 4
_EXPERT_LAYERS = 8
_ALIGNMENT = 32  # of tensors in a file

Matrices = Sequence[StoredTensor]  # that multiply the same rows


@dataclass(frozen=True, kw_only=True)
class ArithmeticCosts:
    """Seconds that matrix products take for each byte of weights, and that the other ops take."""

    byte: float  # for a byte, however many rows use it
    byte_and_row: float  # more, for each row that uses the byte
    other_ops: float  # for a token at the end of the context
    other_ops_in_prompt: float  # for an average row of a prompt that fills half the context
    attention_in_prompt: float = 0  # the part of that which grows with the position, if it is timed


@dataclass(frozen=True, kw_only=True)
class MissCosts:
    """Seconds for each byte of an expert that is not cached: reading it, and computing with it."""

    byte: float = 0
    byte_in_fewest_slots: float = 0  # where reads can hardly overlap


def time_arithmetic(
    program: Program, config: EngineConfig, context: int, *, splits_attention: bool = False
) -> ArithmeticCosts:
    """Time the model's ops on weights that are all zeros, so that none of its files is read."""
    config = replace(config, mirror=())
    byte, byte_and_row = time_products(program, config)
    with closing(_Microbenchmark(_without_weights(program), config, context)) as benchmark:
        return ArithmeticCosts(
            byte=byte,
            byte_and_row=byte_and_row,
            other_ops=benchmark.step_seconds(1, context),
            **_time_prompt(benchmark, context // 2, splits_attention),
        )


def time_products(program: Program, config: EngineConfig) -> tuple[float, float]:
    """The `byte` and `byte_and_row` of `ArithmeticCosts`."""
    sample, config = _sample_products(program), replace(config, mirror=())
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, "zeros")).open("wb") as file:
            file.truncate(max(matrix.nbytes for matrices in sample for matrix in matrices))
        products = _multiplying(sample, LocalFile(path))
        with closing(_Microbenchmark(products, config)) as benchmark:
            alone, together = benchmark.step_seconds(1), benchmark.step_seconds(_MOST_ROWS)
    sampled_bytes = sum(map(stored_bytes, sample))
    row_seconds = max(0.0, together - alone) / (_MOST_ROWS - 1)
    return max(0.0, alone - row_seconds) / sampled_bytes, row_seconds / sampled_bytes


def for_longer_prompt(
    costs: ArithmeticCosts, program: Program, config: EngineConfig, tokens: int, *, is_helped: bool
) -> ArithmeticCosts:
    """The costs, with those that depend on a prompt's length timed again."""
    config = replace(config, mirror=())
    with closing(_Microbenchmark(_without_weights(program), config, tokens)) as benchmark:
        return replace(costs, **_time_prompt(benchmark, tokens, splits_attention=is_helped))


def time_misses(program: Program, config: EngineConfig, stand_in: Path | None) -> MissCosts:
    """Time cache misses, reading experts from the model's files or else from a `stand_in` file."""
    if not (layers := program.all(nodes.Experts)):
        return MissCosts()
    if stand_in:
        config = replace(config, mirror=())
    routed = _routed_at_random(program, LocalFile(stand_in) if stand_in else None)

    def byte_seconds(slots: int) -> float:
        with closing(_Microbenchmark(routed, config, slots=slots)) as benchmark:
            before, seconds = benchmark.backend.counters(), sum(benchmark.run_steps(1))
            return seconds / max(1, benchmark.backend.counters().since(before).disk_bytes)

    ample_slots = 2 * layers[0].inputs[1].width
    return MissCosts(
        byte=byte_seconds(ample_slots), byte_in_fewest_slots=byte_seconds(FEWEST_SLOTS)
    )


class _Microbenchmark:
    """Times a program's steps, with its trunk resident. A long context reuses a few KV pages."""

    def __init__(
        self, program: Program, config: EngineConfig, context: int = 1, slots: int = 0
    ) -> None:
        inventory = take_inventory(program, float32_kv=config.kv_type == "float32")
        self.backend = backend = cpu.DEVICE.make_backend(program, inventory, host_resources(config))
        self._logits = np.empty((1, program.vocabulary), np.float32)
        activation_bytes = backend.activation_bytes(_MOST_ROWS, 1)
        backend.open(activation_bytes + _SAMPLE_BYTES + 2 * max(inventory.page_bytes))
        pools = tuple(min(slots, count) for count in inventory.expert_counts.values())
        backend.arrange(Layout(activation_bytes, len(inventory.tiles), pools))
        backend.preload(experts=True, progress=lambda _: None)

        self._pages: dict[PageKind, range] = {}
        for kind, nbytes in zip(PageKind, inventory.page_bytes, strict=True):
            wanted = 2 if kind == PageKind.RECURRENT else page_count(context)
            self._pages[kind] = range(max(2, min(wanted, _SAMPLE_BYTES // 2 // (nbytes or 1))))
            for page in self._pages[kind] if nbytes else ():
                backend.commit_page(kind, page)
                np.asarray(backend.page_memory(kind, page)).fill(0)

    def step_seconds(self, rows: int, position: int = 0) -> float:
        return median(self.run_steps(rows, position))

    def run_steps(self, rows: int, position: int = 0) -> list[float]:
        """The seconds of each of several steps, at consecutive positions from `position` on."""
        times: list[float] = []
        while len(times) < (_MOST_STEPS if sum(times) < _TIMING_SECONDS else _FEWEST_STEPS):
            span = self._span(rows, position + len(times))
            began = time.perf_counter()
            self.backend.run([span], self._logits, lambda _: None)
            times.append(time.perf_counter() - began)
        return times

    def close(self) -> None:
        self.backend.close()

    def _span(self, rows: int, position: int) -> Span:
        end = position + rows
        full, window = (
            list(islice(cycle(self._pages[kind]), page_count(end)))
            for kind in (PageKind.FULL, PageKind.WINDOW)
        )
        return Span([0] * rows, position, 1, full, window, [(position, 0), (end, 1)])


def _time_prompt(
    benchmark: _Microbenchmark, tokens: int, splits_attention: bool
) -> dict[str, float]:
    """The fields of `ArithmeticCosts` for an average row of a prompt."""
    in_middle = benchmark.step_seconds(_MOST_ROWS, tokens // 2)
    at_start = benchmark.step_seconds(_MOST_ROWS) if splits_attention else in_middle
    return {
        "other_ops_in_prompt": in_middle / _MOST_ROWS,
        "attention_in_prompt": max(0.0, in_middle - at_start) / _MOST_ROWS,
    }


def _sample_products(program: Program) -> list[Matrices]:
    """A random sample of the matrix products that one token needs, of about _SAMPLE_BYTES."""
    products = list(_products(program))
    random.Random(0).shuffle(products)
    totals = np.cumsum([stored_bytes(matrices) for matrices in products])
    return products[: max(1, int(np.searchsorted(totals, _SAMPLE_BYTES)))]


def _multiplying(products: list[Matrices], stand_in: Source) -> Program:
    """A program of just these products, with their matrices read from `stand_in`."""
    ops: list[Op] = []
    for matrices in products:
        x = Tensor(matrices[0].shape[1], [])
        results = tuple(x.like(matrix.shape[0]) for matrix in matrices)
        named = (replace(m, name=f"{len(ops)}.{i}") for i, m in enumerate(matrices))
        moved = tuple(_moved(matrix, stand_in) for matrix in named)  # equal ones would share a tile
        ops += [_zeroing(x), nodes.Matmul((x,), results, moved)]
    return _without_logits(ops)


def _without_weights(program: Program) -> Program:
    """The program with zeros in place of the results of every op that reads weights."""
    ops: list[Op] = []
    for op in program.ops:
        if isinstance(op, nodes.Embed | nodes.EmbedNgrams | nodes.Matmul | nodes.Experts):
            ops += map(_zeroing, op.outputs)
        elif not isinstance(op, nodes.Prefetch | nodes.HashNgrams):
            ops.append(op)
    return replace(program, ops=tuple(ops))


def _routed_at_random(program: Program, stand_in: Source | None) -> Program:
    """A program of a few layers' experts. Sines of the position route them, as if at random."""
    layers, chance = program.all(nodes.Experts), np.random.default_rng(0)
    routes = {route.outputs[0]: route for route in program.all(nodes.Route)}
    ops: list[Op] = []
    for layer in layers[:: -(-len(layers) // _EXPERT_LAYERS)]:
        x, ids, _ = layer.inputs
        frequencies = chance.uniform(1, 100, layer.count // 2).astype(np.float32)
        if stand_in:
            up, down = (_restacked(stack, stand_in) for stack in (layer.up, layer.down))
            gate = layer.gate and _restacked(layer.gate, stand_in)
            layer = replace(layer, gate=gate, up=up, down=down)
        route = replace(routes[ids], routing=Routing(ids.width))
        ops += [nodes.Rotation((), route.inputs, frequencies), route, _zeroing(x), layer]
    return _without_logits(ops)


def _products(program: Program) -> Iterator[Matrices]:
    for product in program.all(nodes.Matmul):
        tiles = [tile for matrix in product.matrices for tile in cut_into_tiles(matrix)]
        yield from (tiles[at : at + _TILES_AT_ONCE] for at in range(0, len(tiles), _TILES_AT_ONCE))
    for layer in program.all(nodes.Experts):
        top = layer.inputs[1].width
        yield [stack[0] for stack in layer.stacks[:-1]] * top
        yield [layer.down[0]] * top


def _restacked(stack: Stack, stand_in: Source) -> Stack:
    matrices = tuple(_moved(stack[id], stand_in) for id in range(len(stack)))
    return Stack(matrices, range(len(stack.rows)), is_transposed=stack.is_transposed)


def _moved(matrix: StoredTensor, stand_in: Source) -> StoredTensor:
    offset = matrix.offset % max(1, stand_in.size - matrix.nbytes) // _ALIGNMENT * _ALIGNMENT
    planes = tuple(_moved(plane, stand_in) for plane in matrix.planes)
    return replace(matrix, source=stand_in, offset=offset, planes=planes)


def _zeroing(tensor: Tensor) -> Op:
    return nodes.Scale((tensor,), (tensor,), 0)


def _without_logits(ops: list[Op]) -> Program:
    logits = Tensor(1, [], is_output=True)
    return Program((*ops, _zeroing(logits)), logits)
