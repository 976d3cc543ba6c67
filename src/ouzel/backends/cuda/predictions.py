"""Which later layers' picks are predicted after each router, and where in the program."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ouzel.graph import Op, Tensor, nodes

# A read from the disk takes as long as several layers, so it must be predicted so many ahead.
_FAR_DISTANCE = 4


class Predictions(NamedTuple):
    top: int = 0  # picks for each row, of the next layer and of the far one
    far: nodes.Prefetch | None = None  # the far layer's, which is applied to the same rows
    far_distance: int = 0  # in layers


def plan_predictions(ops: Sequence[Op]) -> dict[Tensor, Predictions]:
    """By the picks of the router that they follow."""
    picks = [op.inputs[1] for op in ops if isinstance(op, nodes.Experts)]
    prefetches = {op.route.outputs[0]: op for op in ops if isinstance(op, nodes.Prefetch)}
    planned = {}
    for layer, later in enumerate(picks[1:]):
        if near := prefetches.get(later):
            planned[picks[layer]] = Predictions(later.width)
            for far in map(prefetches.get, picks[layer + _FAR_DISTANCE :][:1]):
                if far and _shapes(far) == _shapes(near):
                    planned[picks[layer]] = Predictions(later.width, far, _FAR_DISTANCE)
    return planned


def with_prefetches_late(ops: Sequence[Op]) -> Iterator[Op]:
    """Move each prefetch past a shared expert's first product, so that it splits no kernel."""
    held: list[Op] = []
    for op in ops:
        if held and isinstance(op, nodes.Experts):
            yield held.pop()
        if isinstance(op, nodes.Prefetch):
            held.append(op)
            continue
        yield op
        if held and isinstance(op, nodes.Matmul):
            yield held.pop()


def _shapes(op: nodes.Prefetch) -> list[tuple[int, bool]]:
    return [(tensor.width, tensor.is_output) for tensor in op.inputs + op.outputs]
