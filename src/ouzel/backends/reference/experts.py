"""Choosing experts, and running them."""

from collections.abc import Sequence

import numpy as np

from ouzel.backends.reference.rows import Array, by_heads, flat, gate, sigmoid, softmax, softplus
from ouzel.formats import read_floats
from ouzel.graph import Stack, nodes


def route(op: nodes.Route, scores: Array, tokens: Sequence[int]) -> list[Array]:
    by = op.routing
    scores = scores + (0 if by.score_biases is None else by.score_biases)
    match by.scoring:
        case "softmax":
            weights, merits = softmax(scores), scores
        case "sigmoid":
            weights = merits = sigmoid(scores)
        case "sqrtsoftplus":
            weights = merits = np.sqrt(softplus(scores))
    merits = merits + (0 if by.choice_biases is None else by.choice_biases)

    groups = by_heads(merits, by.groups)
    worths = np.sort(groups)[..., -2:].sum(-1)
    np.put_along_axis(groups, _best(worths)[:, by.kept_groups :, None], -np.inf, 1)
    ids = _best(flat(groups))[:, : op.outputs[0].width] if by.table is None else by.table[[*tokens]]

    weights = np.take_along_axis(weights, ids, -1)
    if by.normalizes:
        weights /= weights.sum(-1, keepdims=True) + 1e-20
    return [ids, weights * op.expert_scales[ids]]


def experts(op: nodes.Experts, x: Array, ids: Array, weights: Array) -> Array:
    total = np.zeros_like(x)
    for expert in np.unique(ids).tolist():
        rows, picks = np.nonzero(ids == expert)
        gates = up = _project(x[rows], op.up, expert)
        if op.gate is not None:
            gates = _project(x[rows], op.gate, expert)
        elif op.up.outputs > op.down.inputs:
            gates, up = up[:, 0::2], up[:, 1::2]
        results = _project(gate(up, gates, op.gating), op.down, expert)
        np.add.at(total, rows, weights[rows, picks, None] * results)
    return total


def _best(x: Array) -> Array:
    """The indices of each row, by descending value. Ties go to the lower index."""
    return np.argsort(-x, stable=True)


def _project(x: Array, stack: Stack, expert: int) -> Array:
    matrix = read_floats(stack[expert])
    result: Array = x @ (matrix if stack.is_transposed else matrix.T)
    return result + (read_floats(stack.biases.at(expert)) if stack.biases else 0)
