"""From a recorded program to graph segments of launches."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import get_args

from ouzel import _native as native
from ouzel.backends.cuda import modules
from ouzel.backends.cuda.attention import Attention
from ouzel.backends.cuda.launches import Launches, Size, rows_of
from ouzel.backends.cuda.predictions import Predictions, plan_predictions, with_prefetches_late
from ouzel.backends.cuda.products import Matrix, Products
from ouzel.backends.cuda.row_kernels import RowOp
from ouzel.backends.cuda.row_ops import add_row_op
from ouzel.backends.cuda.sharing import experts_for_cpu
from ouzel.backends.cuda.tables import Tables, one_table_at_a_time
from ouzel.backends.cuda.values import ABSENT, LOGIT_ARENA, OUTPUT_ARENA, Value
from ouzel.backends.storage import Files
from ouzel.graph import Op, Program, Scoring, Tensor, allocate, nodes, vision
from ouzel.memory import Inventory
from ouzel.memory.inventory import cut_into_tiles, stored_bytes, trunk_matrices

_LOGIT_PARTS, _WEIGHED_ODDS = 32, 4096  # the blocks of a draw's first kernel; a block of its second

_Lookup = native.GpuEmbed | native.GpuImageRows | native.GpuHashNgrams | native.GpuEmbedNgrams
_Start = _Lookup | native.GpuExperts | None


class Lowering:
    def __init__(
        self, program: Program, inventory: Inventory, files: Files, kernels: native.Kernels | None
    ) -> None:
        """With the CPU's `kernels`, it may compute some of the experts that the GPU lacks."""
        self._kernels = kernels
        program = replace(program, ops=tuple(with_prefetches_late(program.ops)))
        passes = [allocate(one) for one in (program, program.draft) if one]
        self._offsets = {tensor: at for one in passes for tensor, at in one.offsets.items()}
        self._page_offsets = inventory.page_offsets
        widths = (max(one.row_width for one in passes), max(one.output_row_width for one in passes))
        self._launches = launches = Launches(widths)
        self._products, self._tables = Products(launches), Tables(launches, files)
        self._attention = Attention(launches, inventory, self._value)
        self._layers = {op: layer for layer, op in enumerate(program.all(nodes.Experts))}
        matrices = trunk_matrices(program)
        firsts = accumulate((len(cut_into_tiles(matrix)) for matrix in matrices), initial=0)
        self._tiles = dict(zip(matrices, firsts, strict=False))
        self._tied = {matrix.name: tile for matrix, tile in self._tiles.items()}

        model = self._lower_pass(program.ops)
        draft = self._lower_pass(program.draft.ops) if program.draft else []
        drawing = [
            launches.make(modules.DRAWING, name, [Size(blocks)], threads, b"", OUTPUT_ARENA)
            for name, blocks, threads in (
                ("find_largest", _LOGIT_PARTS, 1024),
                ("weigh_odds", -(-program.vocabulary // _WEIGHED_ODDS), 128),
            )
        ]
        used = list(dict.fromkeys(module for module, _ in launches.kernels))
        self.modules = list(map(launches.compiled, used))
        self.constants = launches.constants
        functions = [
            native.GpuKernel(used.index(module), name, launches.shared_bytes[number])
            for (module, name), number in launches.kernels.items()
        ]
        strides, partial_bytes = (
            [*launches.strides, program.vocabulary],
            self._attention.partial_bytes,
        )
        self.program = native.GpuProgram(functions, model, draft, drawing, strides, partial_bytes)

    def _lower_pass(self, ops: Sequence[Op]) -> list[native.GraphSegment]:
        self._segments: list[native.GraphSegment] = []
        self._start: _Start = None
        self._last_route: nodes.Route | None = None
        self._follows_router = True  # no product has come since
        self._last_layer = [op for op in ops if isinstance(op, nodes.Experts)][-1:]
        self._predictions = plan_predictions(ops)
        for op in one_table_at_a_time(ops):
            self._lower(op)
            if isinstance(op, nodes.Matmul) and not op.inputs[0].is_output:
                self._follows_router = False
        self._begin(None)
        return self._segments

    def _lower(self, op: Op) -> None:
        values = [self._value(tensor) for tensor in op.inputs + op.outputs]
        match op, values:
            case nodes.Embed(), [out]:
                self._begin(self._tables.embed(op, out, self._tied.get(op.table.name)))
            case vision.ImageRows(), [out]:
                self._begin(native.GpuImageRows(out.offset, out.width))
            case nodes.HashNgrams(), _:
                self._begin(self._tables.hash_ngrams(op, self._page_offsets[op]))
            case nodes.EmbedNgrams(), [_, out]:
                self._begin(self._tables.embed_ngrams(op, out))
            case nodes.HeadMatmul(), [x, out]:
                tiles = [self._tiles[matrix] for matrix in op.matrices]
                self._products.multiply(x, [Matrix(op.matrices, tiles, out, op.is_transposed)])
            case nodes.Matmul(), [x, *outs]:
                each = zip(op.matrices, outs, strict=True)
                self._products.multiply(x, [Matrix([m], [self._tiles[m]], out) for m, out in each])
            case nodes.Route(), [scores, _, weights]:
                self._last_route, self._follows_router = op, True
                self._route(
                    op, scores, weights, 2 * native.GPU_PREFETCH_ROWS * self._predicted().top
                )
            case nodes.Prefetch(), _:
                top, far, _ = self._predicted()
                with self._launches.only_in(native.GpuMode.PREFETCHES):
                    self._prefetch(op, values, top, 0)
                if far:
                    with self._launches.only_in(native.GpuMode.READS_AHEAD):
                        self._prefetch(far, values, top, native.GPU_PREFETCH_ROWS * top)
            case nodes.Experts(), [x, _, weights, out]:
                fields = (self._experts(op, x), weights, out)
                self._launches.add_row_op(out.arena, RowOp("MoeSum", fields, [out.width], [out]))
            case nodes.AttendShared(), _:
                self._attention.attend_shared(op)
            case nodes.Attend(), _:
                self._attention.attend(op)
            case vision.AttendPatches(), _:
                self._attention.attend_patches(op)
            case nodes.CacheLatent(), _:
                self._attention.cache_latent(op)
            case nodes.AttendLatent(), _:
                self._attention.attend_latent(op)
            case nodes.IndexerTopK(), _:
                self._attention.indexer_top_k(op)
            case nodes.LinearAttention(), _:
                self._attention.linear_attention(op)
            case _:
                add_row_op(self._launches, op, values, self._page_offsets)

    def _value(self, tensor: Tensor) -> Value:
        if tensor not in self._offsets:
            return Value(LOGIT_ARENA, 0, tensor.width)
        return Value(int(tensor.is_output), self._offsets[tensor], tensor.width)

    def _begin(self, start: _Start) -> None:
        """End the current graph segment. The host prepares `start` before it launches the next."""
        if (launches := self._launches.take()) or self._start:
            self._segments.append(native.GraphSegment(self._start, launches))
        self._start = start

    def _route(self, op: nodes.Route, scores: Value, weights: Value, first_choice: int) -> None:
        by = op.routing
        rule = (get_args(Scoring).index(by.scoring), by.normalizes, by.groups, by.kept_groups)
        vectors = (by.score_biases, by.choice_biases, op.expert_scales, by.table)
        fields = (scores, weights, first_choice, rule, *map(self._launches.constant, vectors))
        self._launches.add_row_op(scores.arena, RowOp(f"Route<{scores.width}>", fields, ()))

    def _predicted(self) -> Predictions:
        """What is predicted after the last router."""
        assert self._last_route is not None
        return self._predictions.get(self._last_route.outputs[0], Predictions())

    def _prefetch(self, op: nodes.Prefetch, values: list[Value], top: int, first: int) -> None:
        """`values` take the place of its own tensors."""
        x, normed, *_, scores = values
        own = self._offsets
        self._offsets = own | {t: v.offset for t, v in zip(op.outputs, values[1:], strict=True)}
        add_row_op(self._launches, op.norm, [x, normed], {})
        for mixing in op.mixing:
            self._lower(mixing)
        self._offsets = own
        self._products.multiply(values[-2], [Matrix([op.router], [self._tiles[op.router]], scores)])
        self._route(op.route, scores, self._launches.scratch(x.arena, top), first)

    def _experts(self, op: nodes.Experts, x: Value) -> Value:
        route, picks, predictions = self._last_route, op.inputs[1], self._predicted()
        assert route is not None
        assert picks is route.outputs[0]  # the host keeps one layer's picks at a time
        on_cpu = experts_for_cpu(op, self._layers[op], self._kernels) if self._kernels else None
        if on_cpu:
            self._launches.add_row_op(x.arena, RowOp("Export", (x, ABSENT), [x.width], [x]))
        batch, importing, results = self._products.experts(
            op, x, follows_router=self._follows_router
        )
        self._begin(
            native.GpuExperts(
                batch, rows_of(x.arena), self._layers[op], picks.width,
                stored_bytes(stack[0] for stack in op.stacks),
                predictions.top, predictions.far_distance,
                op not in self._last_layer, route.routing.table is not None, importing, on_cpu,
            )
        )  # fmt: skip
        return results
