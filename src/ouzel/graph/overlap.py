"""Passes that let experts be read while other work goes on. They change no result."""

import os
from dataclasses import replace
from itertools import pairwise

from ouzel.graph.nodes import Forecast, Matmul, RmsNorm, Route
from ouzel.graph.program import Program
from ouzel.graph.tensor import Op


def route_early(program: Program) -> Program:
    """Put what a route does not need after it, so that a shared MLP runs while the picks load."""
    ops: list[Op] = []
    waiting: list[Op] = []
    for op in program.ops:
        waiting.append(op)
        if isinstance(op, Route):
            needed = _needed_for_last(waiting)
            ops += [other for other in waiting if other in needed]
            waiting = [other for other in waiting if other not in needed]
    return replace(program, ops=(*ops, *waiting))


def add_forecasts(program: Program) -> Program:
    """After each route, apply the next layer's router to the same rows."""
    makers = {tensor: op for op in program.ops for tensor in op.outputs}

    def router_of(route: Route) -> tuple[RmsNorm, Matmul] | None:
        product = makers[route.inputs[0]]
        norm = makers[product.inputs[0]] if isinstance(product, Matmul) else None
        return (
            (norm, product) if isinstance(norm, RmsNorm) and isinstance(product, Matmul) else None
        )

    forecasts: dict[Op, Forecast] = {}
    for route, later in pairwise(program.all(Route)):
        if (own := router_of(route)) and (ahead := router_of(later)):
            (x,), (norm, product), (scores,) = own[0].inputs, ahead, later.inputs
            after = route
            if os.environ.get("FC") == "late":
                x = makers[norm.inputs[0]].inputs[0]
                after = makers[x]
            if os.environ.get("FC") == "off":
                continue
            router = product.matrices[product.outputs.index(scores)]
            forecasts[after] = Forecast((x,), (x.like(), scores.like()), norm, router, later)
    ops = (each for op in program.ops for each in (op, forecasts.get(op)) if each)
    return replace(program, ops=tuple(ops))


def _needed_for_last(ops: list[Op]) -> set[Op]:
    needed, inputs = {ops[-1]}, set(ops[-1].inputs)
    for op in reversed(ops):
        if not inputs.isdisjoint(op.outputs):
            needed.add(op)
            inputs.update(op.inputs)
    return needed
