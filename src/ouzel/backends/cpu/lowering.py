"""From a recorded program to the native core's terms: ops, offsets and tiles."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ouzel import _native as native
from ouzel.backends.core import native_hash
from ouzel.backends.storage import Files
from ouzel.errors import ModelError
from ouzel.formats import Mirror, StoredTensor, read_factors
from ouzel.graph import Gating, Op, Program, Routing, Stack, Tensor, allocate, nodes, vision
from ouzel.memory import PAGE_POSITIONS, Inventory
from ouzel.memory.inventory import tile_rows, trunk_matrices

_RECURRENCES = {
    nodes.GatedDeltaRule: native.Recurrence.GATED_DELTA,
    nodes.KimiDeltaAttention: native.Recurrence.KIMI_DELTA,
    nodes.SelectiveScan: native.Recurrence.SELECTIVE_SCAN,
}


class Lowering:
    def __init__(
        self,
        program: Program,
        inventory: Inventory,
        kernels: native.Kernels,
        mirrors: Sequence[Mirror],
    ) -> None:
        self._inventory = inventory
        self._kernels = kernels
        passes = [allocate(one) for one in (program, program.draft) if one]
        self._offsets = {tensor: at for one in passes for tensor, at in one.offsets.items()}
        self.files = Files()

        layers = program.all(nodes.Experts)
        self._layers = {op.inputs[1]: layer for layer, op in enumerate(layers)}  # by their picks

        # The trunk comes first, since an embedding may be tied to a matrix that is used later.
        self._tiles = dict(self._tile_trunk(program))
        self._tied = {matrix.name: tiled for matrix, tiled in self._tiles.items()}
        draft_ops = program.draft.ops if program.draft else ()
        self.program = native.Program(
            [self._lower(op) for op in program.ops],
            max(arenas.row_width for arenas in passes),
            max(arenas.output_row_width for arenas in passes),
            program.vocabulary,
            [self._lower(op) for op in draft_ops],
        )
        self.storage = self.files.storage(program, inventory, mirrors)

    def _lower(self, op: Op) -> Any:
        values = [self._value(tensor) for tensor in op.inputs + op.outputs]
        match op, values:
            case nodes.Embed(), [out]:
                tied = self._tied.get(op.table.name)
                return native.Embed(
                    out, _matrix(self._kernels, op.table), self.files.extents(op.table), tied
                )
            case nodes.EmbedNgrams(), [_, out]:
                return native.EmbedNgrams(self._lower(op.hashed), out)
            case nodes.OutputRows(), [x, out]:
                return native.OutputRows(x, out)
            case nodes.Scale(), [x, out]:
                return native.Scale(x, out, op.factor)
            case nodes.Add(), [a, b, out]:
                return native.Add(a, b, out)
            case nodes.MultiplyAdd(), [x, out]:
                return native.MultiplyAdd(x, out, _numbers(op.factors), _numbers(op.offsets))
            case nodes.Gate(), [x, gate, out]:
                return native.Gate(x, gate, out, _gating(op.gating))
            case nodes.SoftCap(), [x, out]:
                return native.SoftCap(x, out, op.cap)
            case nodes.Split(), [x, *parts]:
                return native.Split(x, parts, op.heads)
            case nodes.Join(), [*parts, out]:
                return native.Join(parts, out, op.heads)
            case nodes.HyperConnection(), [x, weights, out]:
                return native.HyperConnection(x, weights, out, op.stream_width)
            case nodes.MixStreams(), [x, gate, out]:
                return native.MixStreams(x, gate, out)
            case nodes.AddToStreams(), [x, added, weights, out]:
                return native.AddToStreams(x, added, weights, out)
            case nodes.MatchStreams(), [x, keys, out]:
                return native.MatchStreams(x, keys, out, op.least)
            case nodes.Sinkhorn(), [x, out]:
                return native.Sinkhorn(x, out, op.iterations, op.epsilon)
            case nodes.RmsNorm(), [x, out]:
                return _norm(op, x, out)
            case nodes.ClipNorm(), [x, out]:
                clipping = (op.head_size, _numbers(op.factors), op.limit)
                return native.ClipNorm(x, out, *clipping, op.growth, op.grows_after)
            case nodes.AttendResiduals(), [*blocks, out]:
                query = _numbers(op.query)
                return native.AttendResiduals(blocks, out, query, op.epsilon, op.norms_values)
            case nodes.Matmul() as op, [x, *outs]:
                return native.Matmul(x, outs, [self._tiles[matrix] for matrix in op.matrices])
            case nodes.Rotation(), [out]:
                frequencies = _numbers(op.frequencies)
                return native.Rotation(out, frequencies, op.amplitude, op.stride, op.axes)
            case vision.ImageRows(), [out]:
                return native.ImageRows(out)
            case vision.AttendPatches(), [q, k, v, out]:
                return native.AttendPatches(q, k, v, out, op.head_size, op.scale)
            case vision.MergePatches(), [x, out]:
                return native.MergePatches(x, out, op.side)
            case vision.ExactGelu(), [x, out]:
                return native.ExactGelu(x, out)
            case nodes.Rope(), [x, rotation, out]:
                return native.Rope(x, rotation, out, op.head_size, op.pairs_neighbours, op.start)
            case nodes.Route(), [scores, ids, weights]:
                layer, scales = self._layers.get(op.outputs[0]), _numbers(op.expert_scales)
                routing, normalizes = _routing(op.routing), op.routing.normalizes
                return native.Route(scores, ids, weights, scales, layer, routing, normalizes)
            case nodes.Prefetch(), [x, normed, *_, scores]:
                router = native.Matmul(values[-2], [scores], [self._tiles[op.router]])
                picks, routing = op.route.outputs[0], _routing(op.route.routing)
                norm, layer = _norm(op.norm, x, normed), self._layers[picks]
                mixing = list(map(self._lower, op.mixing))
                return native.Prefetch(norm, router, picks.width, layer, routing, mixing)
            case nodes.Experts() as op, _:
                return lower_experts(self._kernels, op, values, self._layers[op.inputs[1]])
        return self._lower_with_state(op, values)

    def _lower_with_state(self, op: Op, values: list[native.Value]) -> Any:
        offset = self._inventory.page_offsets.get(op, 0)
        paging = (self._inventory.float32_kv, offset)
        match op, values:
            case nodes.AttendRelative(), [q, k, v, profile_weights, row_sinks, out]:
                padded = np.pad(op.profiles[:, ::-1], [(0, 0), (PAGE_POSITIONS, PAGE_POSITIONS)])
                profiles = (_numbers(padded), op.profiles.shape[1])
                relative = native.RelativeScores(profile_weights, row_sinks, *profiles)
                heads = (op.head_size, op.scale, op.window)
                return native.Attend(q, k, v, out, *heads, *paging, [], None, relative, False)
            case nodes.AttendShared(), [q, out]:
                k = native.Value(native.Arena.ROWS, 0, op.key_width)
                heads = (op.head_size, op.scale, op.window)
                return native.Attend(q, k, k, out, *heads, *paging, [], None, None, True)
            case nodes.Attend(), [q, k, v, *ids, out]:
                heads, sinks = (op.head_size, op.scale, op.window), _numbers(op.sinks)
                blocks = None
                if isinstance(op, nodes.AttendBlocks):
                    blocks = native.BlockSelection(ids[0], op.block_size)
                return native.Attend(q, k, v, out, *heads, *paging, sinks, blocks, None, False)
            case nodes.CacheLatent(), [x, out]:
                return native.CacheLatent(x, out, op.stride, op.window, *paging)
            case nodes.IndexerTopK(), [q, *given, _, out]:
                weights, keys = next(iter(given), None), self._lower(op.keys)
                limit = op.candidates
                within = native.BlockSelection(given[1], limit.block_size) if limit else None
                return native.IndexerTopK(q, weights, out, keys, op.block_size, within)
            case nodes.AttendLatent(), [q, *rest, out]:
                sources = list(map(self._lower, op.sources))
                selection = rest[-1] if len(rest) > len(sources) else None
                how = (op.scale, _numbers(op.sinks), op.block_size)
                return native.AttendLatent(q, out, sources, selection, *how)
            case nodes.CompressKv(), [x, scores, out]:
                return native.CompressKv(x, scores, out, _numbers(op.biases), offset // 4)
            case nodes.HashNgrams(by=by), [out]:
                table = [
                    native.Shard(_matrix(self._kernels, s), self.files.extents(s)) for s in op.table
                ]
                return native.HashNgrams(out, table, native_hash(by), offset // 4)
            case nodes.TokenShift(), [x, out]:
                return native.TokenShift(x, out, offset // 4)
            case nodes.CausalConv1d(), [x, *offsets, out]:
                taps, biases = _numbers(op.taps), _numbers(op.biases)
                kind = (not isinstance(op, nodes.LinearConv1d), next(iter(offsets), None))
                return native.CausalConv1d(x, out, taps, offset // 4, biases, *kind)
            case nodes.LinearAttention(), [q, k, v, *scores, out]:
                return native.LinearAttention(
                    q, k, v, scores[0], scores[-1], out, op.key_size, op.key_heads,
                    _numbers(op.log_decays), _numbers(op.dt_biases), offset // 4,
                    _RECURRENCES[type(op)],
                )  # fmt: skip
        raise AssertionError(f"{op} has no native form")

    def _value(self, tensor: Tensor) -> native.Value:
        if tensor not in self._offsets:
            return native.Value(native.Arena.LOGITS, 0, tensor.width)
        arena = native.Arena.OUTPUT_ROWS if tensor.is_output else native.Arena.ROWS
        return native.Value(arena, self._offsets[tensor], tensor.width)

    def _tile_trunk(self, program: Program) -> Iterator[tuple[StoredTensor, native.Tiled]]:
        by_head = program.all(nodes.HeadMatmul)
        transposed = {matrix for op in by_head if op.is_transposed for matrix in op.matrices}
        first_tile = 0
        for matrix in trunk_matrices(program):
            rows, is_transposed = tile_rows(matrix), matrix in transposed
            if is_transposed and matrix.shape[0] > rows:
                raise ModelError(f"the heads of {matrix.name} are larger than Ouzel supports")
            yield (
                matrix,
                native.Tiled(_matrix(self._kernels, matrix, is_transposed), first_tile, rows),
            )
            first_tile += -(-matrix.shape[0] // rows)


def lower_experts(
    kernels: native.Kernels, op: nodes.Experts, values: Sequence[native.Value], layer: int
) -> native.Experts:
    def matrix(stack: Stack) -> native.Matrix:
        return _matrix(kernels, stack[0], stack.is_transposed)

    def biases(stack: Stack | None) -> native.Biases | None:
        if stack is None or stack.biases is None:
            return None
        return native.Biases(_matrix(kernels, stack.biases), 1 + len(stack[0].planes))

    (x, ids, weights, out), stacks = values, (op.gate, op.up, op.down)
    return native.Experts(
        x, ids, weights, out, layer, op.count,
        None if op.gate is None else matrix(op.gate), matrix(op.up), matrix(op.down),
        _gating(op.gating), list(map(biases, stacks)), list(map(_factors, stacks)),
    )  # fmt: skip


def _matrix(
    kernels: native.Kernels, stored: StoredTensor, is_transposed: bool = False
) -> native.Matrix:
    rows, columns = stored.shape
    group, has_offsets = stored.group, len(stored.planes) == 2
    floats = native.FloatType[stored.planes[0].type.name if stored.planes else "F32"]
    groups = native.Groups(group.columns, floats, group.rows, group.skipped_rows, has_offsets)
    factor = read_factors([stored.factor]).item() if stored.factor else 1
    matrix = kernels.matrix(stored.type.name, rows, columns, groups, factor)
    return kernels.transposed(matrix) if is_transposed else matrix


def _factors(stack: Stack | None) -> list[float]:
    """One for each expert, or none."""
    if stack is None or stack[0].factor is None:
        return []
    return _numbers(read_factors([one for id in range(len(stack)) if (one := stack[id].factor)]))


def _numbers(values: NDArray[Any] | None) -> list[Any]:
    return [] if values is None else values.ravel().tolist()


def _norm(op: nodes.RmsNorm, x: native.Value, out: native.Value) -> native.RmsNorm:
    weight = [] if (op.weight == 1).all() else _numbers(op.weight)
    return native.RmsNorm(x, out, op.weight.shape[-1], weight, op.epsilon, op.is_centred)


def _gating(by: Gating) -> native.Gating:
    activation = native.Activation[by.activation.upper()]
    return native.Gating(activation, by.gate_limit, by.limit, by.offset, by.sharpness)


def _routing(by: Routing) -> native.Routing:
    scoring = native.Scoring[by.scoring.upper()]
    biases = (_numbers(by.score_biases), _numbers(by.choice_biases))
    return native.Routing(scoring, *biases, by.groups, by.kept_groups, _numbers(by.table))
