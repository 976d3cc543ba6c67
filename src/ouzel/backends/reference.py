"""Every op in NumPy, written to be read. It is the test oracle: slow, and bound by no budget."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ouzel.backends.base import Counters, Progress, Span
from ouzel.formats import read_floats
from ouzel.graph import Floats, Op, Program, Tensor, nodes
from ouzel.memory import PAGE_POSITIONS, Inventory, Layout

Array = NDArray[Any]


class ReferenceBackend:
    name = "reference"

    def __init__(self, program: Program, inventory: Inventory) -> None:
        self._program = program
        self._state_type = np.float32 if inventory.float32_state else np.float16
        self._pages: dict[int, dict[tuple[Op, int], Array]] = {}  # by page, then op and position

    def run(self, spans: Sequence[Span], logits: Floats, progress: Progress) -> None:
        logits[:] = np.concatenate([self._run_span(span) for span in spans])

    def _run_span(self, span: Span) -> Array:
        values: dict[Tensor, Array] = {}
        for op in self._program.ops:
            results = self._compute(op, span, *(values[tensor] for tensor in op.inputs))
            values.update(zip(op.outputs, results, strict=True))
        return values[self._program.logits]

    def _compute(self, op: Op, span: Span, *inputs: Array) -> Sequence[Array]:
        match op, inputs:
            case nodes.Embed(), ():
                return [np.stack([read_floats(op.table.at(token)) for token in span.tokens])]
            case nodes.OutputRows(), (x,):
                return [x[len(x) - span.outputs :]]
            case nodes.Scale(), (x,):
                return [x * op.factor]
            case nodes.Add(), (a, b):
                return [a + b]
            case nodes.RmsNorm(), (x,):
                return [x / np.sqrt(np.mean(x**2, -1, keepdims=True) + op.epsilon) * op.weight]
            case nodes.Matmul(), (x,):
                return [x @ read_floats(matrix).T for matrix in op.matrices]
            case nodes.Rotation(), ():
                positions = span.position + np.arange(len(span.tokens), dtype=np.float32)
                angles = np.outer(positions, op.frequencies)
                return [np.hstack([np.cos(angles), np.sin(angles)])]
            case nodes.Rope(), (x, rotation):
                return [_rope(op, x, rotation)]
            case nodes.Attend(), (queries, keys, values):
                return [_attend(op, queries, *self._remember(op, span, keys, values))]
            case nodes.Route(), (scores,):
                ids = np.argsort(-scores, stable=True)[:, : op.outputs[0].width]
                return [ids, _softmax(np.take_along_axis(scores, ids, -1))]
            case nodes.Experts(), (x, ids, weights):
                return [_experts(op, x, ids, weights)]
        raise AssertionError(f"{op} has no definition")

    def _remember(self, op: Op, span: Span, keys: Array, values: Array) -> Array:
        """Store the new keys and values, and return all so far: [2, positions, width]."""
        end = span.position + len(span.tokens)
        pages = [self._pages[span.pages[position // PAGE_POSITIONS]] for position in range(end)]
        for position, pair in enumerate(np.stack([keys, values], 1), span.position):
            pages[position][op, position] = pair.astype(self._state_type)
        stored = [page[op, position] for position, page in enumerate(pages)]
        return np.stack(stored, 1).astype(np.float32)

    def commit_page(self, page: int) -> None:
        self._pages[page] = {}

    def decommit_page(self, page: int) -> None:
        del self._pages[page]

    # Weights are read whenever an op needs them, so there are no pools to manage or count.

    def activation_bytes(self, rows: int, output_rows: int) -> int:
        return 0

    def counters(self) -> Counters:
        return Counters(0, 0, 0)

    def open(self, limit_bytes: int) -> None: ...
    def arrange(self, layout: Layout) -> None: ...
    def preload(self, *, experts: bool, progress: Progress) -> None: ...
    def close(self) -> None: ...
    def disown(self) -> None: ...


def _softmax(x: Array) -> Array:
    odds: Array = np.exp(x - x.max(-1, keepdims=True))
    odds /= odds.sum(-1, keepdims=True)
    return odds


def _rope(op: nodes.Rope, x: Array, rotation: Array) -> Array:
    pairs = np.arange(op.head_size // 2)
    first, second = (
        (2 * pairs, 2 * pairs + 1) if op.pairs_neighbours else (pairs, pairs + len(pairs))
    )
    cos, sin = np.split(rotation[:, None], 2, -1)
    heads = x.reshape(len(x), -1, op.head_size)
    turned = heads.copy()
    turned[..., first] = heads[..., first] * cos - heads[..., second] * sin
    turned[..., second] = heads[..., second] * cos + heads[..., first] * sin
    return turned.reshape(x.shape)


def _attend(op: nodes.Attend, queries: Array, keys: Array, values: Array) -> Array:
    """The queries belong to the last positions."""
    rows, positions = len(queries), len(keys)
    keys, values = (x.reshape(positions, -1, op.head_size) for x in (keys, values))
    grouped = queries.reshape(rows, keys.shape[1], -1, op.head_size)  # [row, key head, group, size]
    scores = np.einsum("rhgd,phd->hgrp", grouped, keys, optimize=True) * op.scale
    visible = np.tri(rows, positions, positions - rows, dtype=bool)
    weights = _softmax(np.where(visible, scores, -np.inf))
    mixed: Array = np.einsum("hgrp,phd->rhgd", weights, values, optimize=True)
    return mixed.reshape(queries.shape)


def _experts(op: nodes.Experts, x: Array, ids: Array, weights: Array) -> Array:
    total = np.zeros_like(x)
    for expert in np.unique(ids).tolist():
        rows, picks = np.nonzero(ids == expert)
        gate, up = (x[rows] @ read_floats(stack[expert]).T for stack in (op.gate, op.up))
        silu = gate * (1 + np.tanh(gate / 2)) / 2
        total[rows] += weights[rows, picks, None] * (silu * up @ read_floats(op.down[expert]).T)
    return total
