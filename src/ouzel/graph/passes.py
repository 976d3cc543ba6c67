"""Passes over a recorded program: fusing, reordering and placing its ops. None changes a result."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from ouzel.graph.nodes import (
    Experts,
    Gate,
    InPlace,
    Matmul,
    MixStreams,
    Prefetch,
    RmsNorm,
    Route,
    Stateful,
)
from ouzel.graph.program import Op, Program, Scale, Tensor

_CACHE_LINE_NUMBERS = 16


def optimize(program: Program) -> Program:
    """Fuse a model's products, and let its experts be read while other work goes on."""
    return add_prefetches(_route_early(_fuse_matmuls(program)))


def _fuse_matmuls(program: Program) -> Program:
    """Join products of one input, so that they share its packed form and one barrier."""
    ops: list[Op] = []
    open_products: dict[Tensor, int] = {}
    for op in program.ops:
        if type(op) is Matmul:
            index = open_products.setdefault(op.inputs[0], len(ops))
            if index < len(ops):
                first = ops[index]
                assert isinstance(first, Matmul)
                outputs, matrices = first.outputs + op.outputs, first.matrices + op.matrices
                ops[index] = Matmul(op.inputs, outputs, matrices)
                continue
        ops.append(op)
    return replace(program, ops=tuple(ops))


def without_unused(program: Program) -> Program:
    """Drop the ops on which neither the logits nor any state depend."""
    needed, kept = {program.logits}, []
    for op in reversed(program.ops):
        if isinstance(op, Stateful) or not needed.isdisjoint(op.outputs):
            needed.update(op.inputs)
            kept.append(op)
    return replace(program, ops=tuple(reversed(kept)))


def _route_early(program: Program) -> Program:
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
            prefetches[route] = _prefetch(own[0].inputs[0], ahead, later)
    ops = (each for op in program.ops for each in (op, prefetches.get(op)) if each)
    return replace(program, ops=tuple(ops))


def _router_of(route: Route, makers: dict[Tensor, Op]) -> list[Op] | None:
    """The ops that make a route's scores, in order, or None if they are made otherwise.

    They are a norm, any that mix the normed residual streams into one, and a product.
    """
    found: dict[Tensor, Op] = {}

    def trace(tensor: Tensor) -> bool:
        if isinstance(op := makers[tensor], Matmul):  # of fused products, only this one
            op = Matmul(op.inputs, (tensor,), (op.matrices[op.outputs.index(tensor)],))
        is_between = isinstance(op, Matmul | Scale | Gate | MixStreams)
        is_traced = all(map(trace, op.inputs)) if is_between else isinstance(op, RmsNorm)
        found.setdefault(tensor, op)
        return is_traced

    product = makers[route.inputs[0]]
    if not isinstance(product, Matmul):
        return None
    if not isinstance(makers[product.inputs[0]], RmsNorm | MixStreams):
        return None
    is_whole = trace(route.inputs[0]) and sum(isinstance(o, RmsNorm) for o in found.values()) == 1
    return list(found.values()) if is_whole else None


def _prefetch(x: Tensor, router: list[Op], route: Route) -> Prefetch:
    """Apply a later router's ops to x, with tensors of their own."""
    own = {op.outputs[0]: op.outputs[0].like() for op in router}
    own[router[0].outputs[0]] = x.like()
    norm, *between, product = router
    assert isinstance(norm, RmsNorm)
    assert isinstance(product, Matmul)
    mixing = tuple(
        replace(op, inputs=tuple(own[t] for t in op.inputs), outputs=(own[op.outputs[0]],))
        for op in between
    )
    return Prefetch((x,), tuple(own.values()), norm, product.matrices[0], route, mixing)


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


@dataclass(frozen=True)
class Arenas:
    """Each tensor's offset within a row of activations, in floats. Output rows have their own.

    A tensor without an offset is computed in the logits' buffer.
    """

    offsets: dict[Tensor, int]
    row_width: int
    output_row_width: int


def allocate(program: Program) -> Arenas:
    """Let tensors share memory when their lives do not overlap."""
    homes = _find_homes(program)
    last_use = {homes[tensor]: op for op in program.ops for tensor in op.outputs + op.inputs}
    starts: dict[Tensor, int] = {}
    alive: dict[Tensor, range] = {}
    widths = {False: 0, True: 0}
    for op in program.ops:
        for tensor in op.outputs:
            if homes[tensor] is not tensor or tensor is homes.get(program.logits):
                continue
            taken = [place for other, place in alive.items() if other.is_output == tensor.is_output]
            place = alive[tensor] = _first_gap(
                taken, tensor.width + -tensor.width % _CACHE_LINE_NUMBERS
            )
            starts[tensor] = place.start
            widths[tensor.is_output] = max(widths[tensor.is_output], place.stop)
        alive = {tensor: place for tensor, place in alive.items() if last_use[tensor] is not op}
    offsets = {tensor: starts[home] for tensor, home in homes.items() if home in starts}
    return Arenas(offsets, widths[False], widths[True])


def _find_homes(program: Program) -> dict[Tensor, Tensor]:
    """Map each tensor to the one whose memory it uses: itself, or the input that it overwrites."""
    last_use = {tensor: op for op in program.ops for tensor in op.inputs}
    homes = {tensor: tensor for op in program.ops for tensor in op.outputs}
    for op in program.ops:
        if isinstance(op, InPlace) and last_use[op.inputs[0]] is op:
            homes[op.outputs[0]] = homes[op.inputs[0]]
    return homes


def _first_gap(taken: list[range], width: int) -> range:
    start = 0
    for place in sorted(taken, key=lambda place: place.start):
        if start + width <= place.start:
            break
        start = place.stop
    return range(start, start + width)
