"""Passes that let experts be read while other work goes on. They change no result."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from ouzel.formats import StoredTensor
from ouzel.graph.nodes import Experts, Matmul, Prefetch, RmsNorm, Route
from ouzel.graph.program import Program
from ouzel.graph.tensor import Op, Tensor


def route_early(program: Program) -> Program:
    """Run each router as early as possible, so that a shared MLP runs while its picks load."""
    ops: list[Op] = []
    waiting: list[Op] = []
    for op in _with_experts_late(program.ops):
        waiting.append(op)
        if isinstance(op, Route):
            needed = _needed_for_last(waiting)
            ops += [other for other in waiting if other in needed]
            waiting = [other for other in waiting if other not in needed]
    return replace(program, ops=(*ops, *waiting))


def add_prefetches(program: Program) -> Program:
    """After each router, apply the next layer's router to the same rows, to predict its picks."""
    makers = {tensor: op for op in program.ops for tensor in op.outputs}

    prefetches: dict[Op, Prefetch] = {}
    for route, later in pairwise(program.all(Route)):
        if later.routing.table is not None:
            continue
        if (own := _router_of(route, makers)) and (ahead := _router_of(later, makers)):
            (x,), (scores,) = own.norm.inputs, later.inputs
            prefetches[route] = Prefetch((x,), (x.like(), scores.like()), *ahead, later)
    ops = (each for op in program.ops for each in (op, prefetches.get(op)) if each)
    return replace(program, ops=tuple(ops))


class _Router(NamedTuple):
    norm: RmsNorm
    matrix: StoredTensor


def _router_of(route: Route, makers: dict[Tensor, Op]) -> _Router | None:
    """The norm and the matrix that make a route's scores, or None if they are made otherwise."""
    (scores,) = route.inputs
    product = makers[scores]
    if isinstance(product, Matmul) and isinstance(norm := makers[product.inputs[0]], RmsNorm):
        return _Router(norm, product.matrices[product.outputs.index(scores)])
    return None


def _with_experts_late(ops: tuple[Op, ...]) -> Iterator[Op]:
    """The ops, with each layer's experts moved to just before their result is used."""
    held: dict[Tensor, Op] = {}
    for op in ops:
        yield from (held.pop(tensor) for tensor in op.inputs if tensor in held)
        if isinstance(op, Experts):
            held[op.outputs[0]] = op
        else:
            yield op


def _needed_for_last(ops: list[Op]) -> set[Op]:
    needed, inputs = {ops[-1]}, set(ops[-1].inputs)
    for op in reversed(ops):
        if not inputs.isdisjoint(op.outputs):
            needed.add(op)
            inputs.update(op.inputs)
    return needed
