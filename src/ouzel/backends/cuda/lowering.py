"""From a recorded program to graph segments of launches. Fields are in the kernels' order."""

from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any, get_args

from ouzel import _native as native
from ouzel.backends.cuda import modules
from ouzel.backends.cuda.launches import (
    LOGIT_ARENA,
    NONE,
    ROW_ARENA,
    WARP,
    Launches,
    RowOp,
    Size,
    Value,
    pack,
    rows_of,
    threads_for,
)
from ouzel.backends.cuda.products import Matrix, Products, gating_fields, groups
from ouzel.backends.storage import Files
from ouzel.formats import Group
from ouzel.graph import Op, Program, Scoring, Tensor, allocate, nodes
from ouzel.memory import MAX_ROWS, Inventory
from ouzel.memory.inventory import cut_into_tiles, stored_bytes, tile_rows

_RECURRENCES = (nodes.GatedDeltaRule, nodes.KimiDeltaAttention, nodes.SelectiveScan)
_PARTITIONS, _TILE_QUERIES, _WARP_COLUMNS, _SCORE_BYTES = 32, 16, 64, 2048  # of attention
_LINEAR_THREADS, _LINEAR_COLUMNS = 128, 16


class Lowering:
    def __init__(self, program: Program, inventory: Inventory, files: Files) -> None:
        self._inventory, self._files = inventory, files
        self._arenas = arenas = allocate(program)
        self._launches = launches = Launches()
        self._products = Products(launches, (arenas.row_width, arenas.output_row_width))
        self._segments: list[native.GraphSegment] = []
        self._start: native.GpuEmbed | native.GpuExperts | None = None
        self._last_picks = program.logits  # until there is a router
        self._spill_bytes = self._partial_bytes = 0

        layers = program.all(nodes.Experts)
        self._layers = {op: layer for layer, op in enumerate(layers)}
        # The last quarter of the predicted picks are wrong too often to be worth a read.
        tops = {
            op.route.outputs[0]: op.route.outputs[0].width for op in program.all(nodes.Prefetch)
        }
        self._prefetch_tops = {
            op.inputs[1]: top - top // 4
            for op, later in pairwise(layers)
            if (top := tops.get(later.inputs[1]))
        }
        matrices = [matrix for op in program.all(nodes.Matmul) for matrix in op.matrices]
        firsts = list(accumulate((len(cut_into_tiles(m)) for m in matrices), initial=0))
        self._first_tiles = iter(firsts)
        self._tied = {matrix.name: first for matrix, first in zip(matrices, firsts, strict=False)}

        for op in program.ops:
            self._lower(op, [self._value(tensor) for tensor in op.inputs + op.outputs])
        self._begin(None)
        self.modules = list(dict.fromkeys(module for module, _ in launches.kernels))
        self.constants = launches.constants
        self.program = native.GpuProgram(
            [(self.modules.index(module), name) for module, name in launches.kernels],
            self._segments,
            [*self._products.strides, program.vocabulary],
            self._spill_bytes,
            self._partial_bytes,
        )

    def _lower(self, op: Op, values: list[Value]) -> None:
        def run(kind: RowOp, *fields: Any) -> None:
            self._launches.add_row_op(values[-1].arena, kind, *fields, sizes=_sizes(op))

        constant = self._launches.constant
        match op, values:
            case nodes.Embed(), [out]:
                self._embed(op, out)
            case nodes.OutputRows(), [x, out]:
                run(RowOp.SLICE, x, out, 0, x.width, x.width)
            case nodes.Split(), [x, *parts]:
                starts = accumulate((part.width // op.heads for part in parts), initial=0)
                for part, start in zip(parts, starts, strict=False):
                    run(RowOp.SLICE, x, part, start, part.width // op.heads, x.width // op.heads)
            case nodes.Add(), _:
                run(RowOp.ADD, *values)
            case nodes.Scale(), _:
                run(RowOp.MULTIPLY_ADD, *values, float(op.factor), NONE, NONE)
            case nodes.MultiplyAdd(), _:
                run(RowOp.MULTIPLY_ADD, *values, 1.0, constant(op.factors), constant(op.offsets))
            case nodes.SoftCap(), _:
                run(RowOp.SOFT_CAP, *values, float(op.cap))
            case nodes.Gate(), _:
                run(RowOp.GATE, *values, gating_fields(op.gating))
            case nodes.RmsNorm(), _:
                weight = NONE if (op.weight == 1).all() else constant(op.weight)
                run(RowOp.NORM, *values, len(op.weight), weight, float(op.epsilon), op.is_centred)
            case nodes.Rotation(), [out]:
                run(RowOp.ROTATION, out, constant(op.frequencies), float(op.amplitude), op.stride)
            case nodes.Rope(), _:
                run(RowOp.ROPE, *values, op.head_size, op.pairs_neighbours, op.start)
            case nodes.CausalConv1d(), _:
                self._launches.flush()
                taps = (len(op.taps), constant(op.taps), constant(op.biases))
                run(RowOp.CONV1D, *values, taps, self._inventory.page_offsets[op] // 4)
                self._launches.flush()
            case nodes.Matmul(), [x, *outs]:
                self._products.multiply(x, list(map(Matrix, op.matrices, self._first_tiles, outs)))
            case nodes.Route(), [scores, _, weights]:
                self._last_picks = op.outputs[0]
                first = native.GPU_PREFETCH_ROWS * self._prefetch_tops.get(op.outputs[0], 0)
                self._route(op, scores, weights, first)
            case nodes.Prefetch(), [x, normed, scores]:
                self._prefetch(op, x, normed, scores)
            case nodes.Experts(), [x, _, weights, out]:
                run(RowOp.MOE_SUM, self._experts(op, x), weights, out)
            case nodes.Attend(), _:
                self._attend(op, *values)
            case nodes.LinearAttention(), _:
                self._linear_attention(op, values)
            case _:
                raise AssertionError(f"{op} has no kernel")

    def _value(self, tensor: Tensor) -> Value:
        if tensor not in self._arenas.offsets:
            return Value(LOGIT_ARENA, 0, tensor.width)
        return Value(int(tensor.is_output), self._arenas.offsets[tensor], tensor.width)

    def _begin(self, start: native.GpuEmbed | native.GpuExperts | None) -> None:
        """End the current graph segment. The host prepares `start` before it launches the next."""
        if (launches := self._launches.take()) or self._start:
            self._segments.append(native.GraphSegment(self._start, launches))
        self._start = start

    def _embed(self, op: nodes.Embed, out: Value) -> None:
        table, group = op.table, op.table.group
        arguments = pack(out, groups(replace(table, group=Group(columns=group.columns))))
        module, threads = modules.matmul(table.type.name), threads_for(4 * out.width)
        self._begin(
            native.GpuEmbed(
                self._launches.make(module, "embed", [Size()], threads, arguments, ROW_ARENA),
                self._files.extents(table),
                [plane.stride_bytes for plane in (table, *table.planes)],
                table.shape[0], group.rows, group.skipped_rows,
                self._tied.get(table.name), tile_rows(table),
            )
        )  # fmt: skip

    def _route(self, op: nodes.Route, scores: Value, weights: Value, first_choice: int) -> None:
        by = op.routing
        rule = (get_args(Scoring).index(by.scoring), by.normalizes, by.groups, by.kept_groups)
        vectors = map(
            self._launches.constant, (by.score_biases, by.choice_biases, op.expert_scales)
        )
        fields = (scores, weights, first_choice, rule, *vectors)
        self._launches.add_row_op(scores.arena, RowOp.ROUTE, *fields, sizes=())

    def _prefetch(self, op: nodes.Prefetch, x: Value, normed: Value, scores: Value) -> None:
        self._launches.flush()
        self._launches.is_prefetch = True
        self._lower(op.norm, [x, normed])
        self._products.multiply(normed, [Matrix(op.router, self._tied[op.router.name], scores)])
        unused_weights = normed._replace(width=self._prefetch_tops[self._last_picks])
        self._route(op.route, scores, unused_weights, 0)
        self._launches.flush()
        self._launches.is_prefetch = False

    def _experts(self, op: nodes.Experts, x: Value) -> Value:
        assert op.inputs[1] is self._last_picks  # the host keeps one layer's picks at a time
        batch, results = self._products.experts(op, x)
        picks, nbytes = op.inputs[1], stored_bytes(stack[0] for stack in op.stacks)
        layer, prefetch_top = self._layers[op], self._prefetch_tops.get(picks, 0)
        self._begin(
            native.GpuExperts(batch, rows_of(x.arena), layer, picks.width, nbytes, prefetch_top)
        )
        return results

    def _attend(self, op: nodes.Attend, q: Value, k: Value, v: Value, out: Value) -> None:
        size, launches = op.head_size, self._launches
        heads, key_heads = q.width // size, k.width // size
        value_bytes = 4 if self._inventory.float32_kv else 2
        paging = (key_heads, size, op.window or 0, self._inventory.page_offsets[op], value_bytes)
        launches.add_row_op(ROW_ARENA, RowOp.STORE_KV, q, k, v, paging, sizes=[size])
        if op.window:
            row_bytes = 2 * key_heads * (size + -size % 32) * value_bytes
            self._spill_bytes = max(self._spill_bytes, row_bytes)
        self._partial_bytes = max(self._partial_bytes, 4 * heads * _PARTITIONS * (2 + size))

        group, warps = heads // key_heads, -(-size // _WARP_COLUMNS)
        arguments = pack(q, out, paging, group, float(op.scale), launches.constant(op.sinks))
        tiles = Size(group, native.Count.LONGEST_SEQUENCE, _TILE_QUERIES)
        sequences, each_row = Size(1, native.Count.SEQUENCES), Size(1, native.Count.ROWS)
        few, many = range(1, native.GPU_FEW_ROWS + 1), range(native.GPU_FEW_ROWS + 1, MAX_ROWS + 1)
        for name, grid, threads, rows in (
            ("attend_many", [tiles, Size(key_heads), sequences], warps * WARP, many),
            ("attend_few", [tiles, Size(key_heads * _PARTITIONS), sequences], warps * WARP, few),
            ("merge_partitions", [Size(heads), each_row], warps * _WARP_COLUMNS, few),
        ):
            launches.add(
                launches.make(
                    modules.attention(value_bytes), name, grid, threads, arguments, ROW_ARENA,
                    shared_bytes=warps * _SCORE_BYTES, rows=rows,
                )
            )  # fmt: skip

    def _linear_attention(self, op: nodes.LinearAttention, values: list[Value]) -> None:
        (q, k, v, *scores, out), launches = values, self._launches
        vectors = map(launches.constant, (op.key_heads, op.log_decays, op.dt_biases))
        arguments = pack(
            q, k, v, scores[0], scores[-1], out, _RECURRENCES.index(type(op)),
            len(op.key_heads), op.key_size, *vectors, self._inventory.page_offsets[op] // 4,
        )  # fmt: skip
        grid = [Size(out.width, per=_LINEAR_COLUMNS), Size(1, native.Count.SEQUENCES)]
        module, name = modules.linear_attention(op.key_size), "linear_attention"
        launches.add(launches.make(module, name, grid, _LINEAR_THREADS, arguments, ROW_ARENA))


def _sizes(op: Op) -> list[int]:
    match op:
        case nodes.Split():
            return [part.width // op.heads for part in op.outputs]
        case nodes.Gate(inputs=(x, gate)) if x.width > gate.width:
            return [x.width // gate.width]
        case nodes.RmsNorm():
            return [len(op.weight)]
        case nodes.Rope(inputs=(_, rotation)):
            return [op.head_size, op.start, rotation.width // 2]
    return [op.outputs[0].width]
