"""Passes over a recorded program."""

from dataclasses import dataclass, replace

from ouzel.graph.nodes import Matmul, Stateful
from ouzel.graph.program import Program
from ouzel.graph.tensor import Op, Tensor

_CACHE_LINE_NUMBERS = 16


def fuse_matmuls(program: Program) -> Program:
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
        if op.works_in_place and last_use[op.inputs[0]] is op:
            homes[op.outputs[0]] = homes[op.inputs[0]]
    return homes


def _first_gap(taken: list[range], width: int) -> range:
    start = 0
    for place in sorted(taken, key=lambda place: place.start):
        if start + width <= place.start:
            break
        start = place.stop
    return range(start, start + width)
