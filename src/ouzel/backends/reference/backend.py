"""Every op in NumPy, written to be read. It is the test oracle: slow, and bound by no budget."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ouzel.backends.base import NO_PAGE, Counters, ExpertMap, Picks, Progress, Span
from ouzel.formats import read_floats
from ouzel.graph import Activation, Floats, Op, Program, Tensor, nodes
from ouzel.memory import PAGE_POSITIONS, Inventory, Layout, PageKind

Array = NDArray[Any]


class ReferenceBackend:
    name = "reference"

    def __init__(self, program: Program, inventory: Inventory) -> None:
        self._program = program
        self._state_type = np.float32 if inventory.float32_state else np.float16
        self._pages: dict[tuple[PageKind, int], dict[tuple[Op, int], Array]] = {}  # by op, position

    def run(
        self, spans: Sequence[Span], logits: Floats, progress: Progress, picks: Picks | None = None
    ) -> None:
        results, end = [], 0
        for span in spans:
            values, end = self._run_span(span), end + len(span.tokens)
            results.append(values[self._program.logits])
            if picks is not None:
                for layer, op in enumerate(self._program.all(nodes.Experts)):
                    ids, weights = (values[tensor] for tensor in op.inputs[1:])
                    seen = picks[end - len(ids) : end, layer, : ids.shape[1]]
                    seen["expert"], seen["weight"], seen["is_hit"] = ids, weights, True
        logits[:] = np.concatenate(results)

    def _run_span(self, span: Span) -> dict[Tensor, Array]:
        values: dict[Tensor, Array] = {}
        for op in self._program.ops:
            if isinstance(op, nodes.Forecast):
                continue
            results = self._compute(op, span, *(values[tensor] for tensor in op.inputs))
            values.update(zip(op.outputs, results, strict=True))
        return values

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
            case nodes.Gate(), (x, gate):
                return [x * _activate(gate, op.activation)]
            case nodes.SoftCap(), (x,):
                return [op.cap * np.tanh(x / op.cap)]
            case nodes.Deal(), (x,):
                pairs = x.reshape(len(x), x.shape[1] // op.head_size // 2, 2, op.head_size)
                return [pairs[:, :, i].reshape(len(x), x.shape[1] // 2) for i in (0, 1)]
            case nodes.RmsNorm(), (x,):
                heads = x.reshape(-1, len(op.weight))
                normed = heads / np.sqrt(np.mean(heads**2, -1, keepdims=True) + op.epsilon)
                return [(normed * op.weight).reshape(x.shape)]
            case nodes.Matmul(), (x,):
                return [x @ read_floats(matrix).T for matrix in op.matrices]
            case nodes.Rotation(), ():
                positions = span.position + np.arange(len(span.tokens), dtype=np.float32)
                angles = np.outer(positions, op.frequencies)
                return [np.hstack([np.cos(angles), np.sin(angles)])]
            case nodes.Rope(), (x, rotation):
                return [_rope(op, x, rotation)]
            case nodes.Convolve(), (x,):
                return [self._recur(op, span, _convolve, x)]
            case nodes.DeltaRule(), _:
                return [self._recur(op, span, _delta_rule, *inputs)]
            case nodes.Attend() as op, (queries, keys, values):
                return [_attend(op, queries, *self._remember(op, span, keys, values))]
            case nodes.Route(), (scores,):
                ids = np.argsort(-scores, stable=True)[:, : op.outputs[0].width]
                return [ids, _softmax(np.take_along_axis(scores, ids, -1)) * op.expert_scales[ids]]
            case nodes.Experts(), (x, ids, weights):
                return [_experts(op, x, ids, weights)]
        raise AssertionError(f"{op} has no definition")

    def _remember(self, op: nodes.Attend, span: Span, keys: Array, values: Array) -> Array:
        """Store the new keys and values, and return all in sight: [2, positions, width]."""
        kind, pages = (
            (PageKind.WINDOW, span.window_pages) if op.window else (PageKind.FULL, span.pages)
        )
        new = list(np.stack([keys, values], 1).astype(self._state_type))
        for position, pair in enumerate(new, span.position):
            if (page := pages[position // PAGE_POSITIONS]) != NO_PAGE:
                self._pages[kind, page][op, position] = pair

        first = max(0, span.position + 1 - op.window) if op.window else 0
        old = [
            self._pages[kind, pages[position // PAGE_POSITIONS]][op, position]
            for position in range(first, span.position)
        ]
        return np.stack(old + new, 1).astype(np.float32)

    def _recur(
        self, op: Op, span: Span, advance: Callable[..., tuple[Array, Array]], *inputs: Array
    ) -> Array:
        """`advance` takes a state, if there is one yet, and rows. It gives results and a state."""
        results = []
        for (start, before), (end, after) in pairwise(span.recurrent_pages):
            state = self._pages[PageKind.RECURRENT, before][op, 0] if start else None
            rows = [x[start - span.position : end - span.position] for x in inputs]
            result, state = advance(op, state, *rows)
            self._pages[PageKind.RECURRENT, after][op, 0] = state
            results.append(result)
        return np.concatenate(results)

    def commit_page(self, kind: PageKind, page: int) -> None:
        self._pages[kind, page] = {}

    def decommit_page(self, kind: PageKind, page: int) -> None:
        del self._pages[kind, page]

    # Weights are read whenever an op needs them, so there are no pools to manage or count.

    def activation_bytes(self, rows: int, output_rows: int) -> int:
        return 0

    def counters(self) -> Counters:
        return Counters()

    def open(self, limit_bytes: int) -> None: ...
    def arrange(self, layout: Layout) -> None: ...
    def preload(self, *, experts: bool, progress: Progress) -> None: ...
    def expert_map(self) -> ExpertMap:
        counts = [len(op.gate) for op in self._program.all(nodes.Experts)]
        none = np.zeros(sum(counts), np.uint32)
        return ExpertMap(counts, none > 0, none, none)

    def close(self) -> None: ...
    def disown(self) -> None: ...


def _softmax(x: Array) -> Array:
    odds: Array = np.exp(x - x.max(-1, keepdims=True))
    odds /= odds.sum(-1, keepdims=True)
    return odds


def _sigmoid(x: Array) -> Array:
    result: Array = (1 + np.tanh(x / 2)) / 2
    return result


def _activate(x: Array, activation: Activation) -> Array:
    if activation == "gelu":
        result: Array = x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2
        return result
    return _sigmoid(x) * (x if activation == "silu" else 1)


def _rope(op: nodes.Rope, x: Array, rotation: Array) -> Array:
    pairs = np.arange(rotation.shape[1] // 2)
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
    if op.window:
        visible &= ~np.tri(rows, positions, positions - rows - op.window, dtype=bool)
    weights = _softmax(np.where(visible, scores, -np.inf))
    mixed: Array = np.einsum("hgrp,phd->rhgd", weights, values, optimize=True)
    return mixed.reshape(queries.shape)


def _convolve(op: nodes.Convolve, state: Array | None, x: Array) -> tuple[Array, Array]:
    """The state is the last rows of the input."""
    rows = np.concatenate([np.zeros_like(op.taps[1:]) if state is None else state, x])
    total = np.sum([rows[i : i + len(x)] * tap for i, tap in enumerate(op.taps)], 0)
    return _activate(total, "silu"), rows[len(x) :]


def _delta_rule(op: nodes.DeltaRule, state: Array | None, *inputs: Array) -> tuple[Array, Array]:
    """The state is [value head, key size, value size]."""
    queries, keys, values, time_scores, rate_scores = inputs
    rows, heads = rate_scores.shape
    queries, keys = (x.reshape(rows, -1, op.key_size)[:, op.key_heads] for x in (queries, keys))
    values = values.reshape(rows, heads, -1)
    decays = np.exp(op.log_decays * np.logaddexp(0, time_scores + op.time_biases))
    if state is None:
        state = np.zeros((heads, op.key_size, values.shape[2]), np.float32)

    recalled = []
    for query, key, value, decay, rate in zip(
        queries, keys, values, decays, _sigmoid(rate_scores), strict=True
    ):
        state = state * decay[:, None, None]
        error = value - np.einsum("hkv,hk->hv", state, key)
        state = state + np.einsum("hk,hv->hkv", key, rate[:, None] * error)
        recalled.append(np.einsum("hkv,hk->hv", state, query).ravel())
    return np.stack(recalled), state


def _experts(op: nodes.Experts, x: Array, ids: Array, weights: Array) -> Array:
    total = np.zeros_like(x)
    for expert in np.unique(ids).tolist():
        rows, picks = np.nonzero(ids == expert)
        gate, up = (x[rows] @ read_floats(stack[expert]).T for stack in (op.gate, op.up))
        hidden = _activate(gate, op.activation) * up
        total[rows] += weights[rows, picks, None] * (hidden @ read_floats(op.down[expert]).T)
    return total
