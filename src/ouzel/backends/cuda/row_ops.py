"""The light ops, whose runs become kernels. Fields are in the order of the kernels' structs."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from math import isqrt
from typing import Any

from ouzel.backends.cuda.launches import Launches
from ouzel.backends.cuda.products import gating_fields
from ouzel.backends.cuda.row_kernels import RowOp
from ouzel.backends.cuda.values import ABSENT, NONE, Value
from ouzel.graph import Op, nodes, vision


def add_row_op(launches: Launches, op: Op, values: list[Value], offsets: Mapping[Op, int]) -> None:
    """`values` are the op's inputs and then its outputs. `offsets` are those in a page."""
    constant, out = launches.constant, values[-1]

    def run(
        name: str, *fields: Any, sizes: Sequence[int] = (out.width,), own: Sequence[Value] = (out,)
    ) -> None:
        launches.add_row_op(out.arena, RowOp(name, fields, sizes, own))

    def run_alone(name: str, *fields: Any, sizes: Sequence[int] = (out.width,)) -> None:
        launches.flush()
        run(name, *fields, offsets[op] // 4, sizes=sizes)
        launches.flush()

    match op, values:
        case nodes.OutputRows(), [x, _]:
            run("Slice", x, out, 0, x.width, x.width)
        case nodes.Split(), [x, *parts]:
            sizes = [part.width // op.heads for part in parts]
            for part, start, size in zip(parts, accumulate(sizes, initial=0), sizes, strict=False):
                run("Slice", x, part, start, size, sum(sizes), sizes=sizes, own=[part])
        case nodes.Join(), [*parts, _]:
            sizes = [part.width // op.heads for part in parts]
            for part, start, size in zip(parts, accumulate(sizes, initial=0), sizes, strict=False):
                run("Splice", part, out, start, size, sum(sizes), sizes=sizes, own=[part])
        case nodes.Add(), _:
            run("Add", *values, own=values)
        case nodes.Scale(), _:
            run("MultiplyAdd", *values, float(op.factor), NONE, NONE, own=values)
        case nodes.MultiplyAdd(), _:
            run("MultiplyAdd", *values, 1.0, constant(op.factors), constant(op.offsets), own=values)
        case nodes.SoftCap(), _:
            run("SoftCap", *values, float(op.cap), own=values)
        case nodes.Gate(), [x, gate, _] if x.width > gate.width:
            sizes = [x.width // gate.width]
            run("Gate", *values, gating_fields(op.gating), sizes=sizes, own=[x, out])
        case nodes.Gate(), _:
            run("Gate", *values, gating_fields(op.gating), own=values)
        case nodes.RmsNorm(), _:
            size, weight = (
                op.weight.shape[-1],
                constant(None if (op.weight == 1).all() else op.weight),
            )
            fields = (
                size,
                out.width // size,
                weight,
                size * (op.weight.ndim - 1),
                float(op.epsilon),
            )
            own = values if size == out.width else []
            run("Norm", *values, fields, op.is_centred, sizes=[size], own=own)
        case nodes.Rotation(), _:
            angles = (constant(op.frequencies), float(op.amplitude), op.stride)
            run("Rotation", out, angles, constant(op.axes or None), own=[])
        case nodes.ClipNorm(), _:
            limits = map(float, (op.limit, op.growth, op.grows_after))
            run("ClipNorm", *values, op.head_size, constant(op.factors), *limits, sizes=[], own=[])
        case nodes.AttendResiduals(), _:
            rest = (constant(op.query), float(op.epsilon), op.norms_values)
            run(f"AttendResiduals<{len(op.inputs)}>", *values, rest, own=values)
        case nodes.Rope(), [_, rotation, _]:
            sizes = [op.head_size, op.start, rotation.width // 2]
            run("Rope", *values, op.head_size, op.pairs_neighbours, op.start, sizes=sizes)
        case nodes.HyperConnection(stream_width=size), [x, *_]:
            run("HyperConnection", *values, size, x.width // size, out.width // size, sizes=[size])
        case nodes.MixStreams(), [x, *_]:
            run("MixStreams", *values, x.width // out.width)
        case nodes.AddToStreams(), [x, added, *_]:
            run("AddToStreams", *values, sizes=[added.width], own=[x, out])
        case nodes.MatchStreams(), [x, *_]:
            run("MatchStreams", *values, float(op.least), sizes=[x.width // out.width], own=[])
        case nodes.Sinkhorn(), _:
            side = isqrt(out.width)
            run("Sinkhorn", *values, side, op.iterations, float(op.epsilon), sizes=[], own=[])
        case nodes.CausalConv1d(), [x, *given, _]:
            added, count = given[0] if given else ABSENT, len(op.taps)
            taps = (count, constant(op.taps), constant(op.biases), type(op) is nodes.CausalConv1d)
            head_size = x.width * count // (added.width or count)
            run_alone("CausalConv1d", x, added, out, taps, sizes=[head_size])
        case nodes.TokenShift(), _:
            run_alone("TokenShift", *values)
        case nodes.CompressKv(), _:
            run_alone("CompressKv", *values, len(op.biases), constant(op.biases))
        case vision.MergePatches(), [x, _]:
            run("MergePatches", *values, op.side, sizes=[x.width])
        case vision.ExactGelu(), _:
            run("ExactGelu", *values, own=values)
        case _:
            raise AssertionError(f"{op} has no kernel")
