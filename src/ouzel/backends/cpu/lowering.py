"""From a recorded program to the native core's terms: offsets, tiles, slots and file numbers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ouzel import _native as native
from ouzel.formats import Mirror, StoredTensor
from ouzel.graph import Op, Program, Tensor, allocate, nodes
from ouzel.memory import RING_TILES, Inventory
from ouzel.memory.inventory import slot_bytes, tile_rows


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
        self._arenas = allocate(program)
        self._files: dict[str, int] = {}
        self._next_tile = 0
        self._tied: dict[str, native.Tiled] = {}  # by the matrix's name

        layers = program.all(nodes.Experts)
        self._layers = {op.inputs[1]: layer for layer, op in enumerate(layers)}  # by their picks

        # The trunk comes first, since an embedding may be tied to a matrix that is used later.
        self._tiled = {op: list(map(self._tile, op.matrices)) for op in program.all(nodes.Matmul)}
        ops = [self._lower(op) for op in program.ops]
        widths = (self._arenas.row_width, self._arenas.output_row_width, program.vocabulary)
        self.program = native.Program(ops, *widths)
        tiles = [self._extents(tile) for tile in inventory.tiles]
        experts = [expert for op in layers for expert in self._experts(op)]
        self.files = [Path(name) for name in self._files]
        self.storage = native.Storage(
            [self.files, *(mirror.copies_of(self.files) for mirror in mirrors)],
            tiles,
            RING_TILES,
            experts,
            [len(op.gate) for op in layers],
            inventory.page_bytes,
        )

    def _lower(self, op: Op) -> Any:
        values = [self._value(tensor) for tensor in op.inputs + op.outputs]
        state_offset = self._inventory.page_offsets.get(op, 0)
        match op, values:
            case nodes.Embed(), [out]:
                tied = self._tied.get(op.table.name)
                return native.Embed(out, self._matrix(op.table), self._extents(op.table), tied)
            case nodes.OutputRows(), [x, out]:
                return native.OutputRows(x, out)
            case nodes.Scale(), [x, out]:
                return native.Scale(x, out, op.factor)
            case nodes.Add(), [a, b, out]:
                return native.Add(a, b, out)
            case nodes.Gate(), [x, gate, out]:
                return native.Gate(x, gate, out, native.Activation[op.activation.upper()])
            case nodes.SoftCap(), [x, out]:
                return native.SoftCap(x, out, op.cap)
            case nodes.Deal(), [x, even, odd]:
                return native.Deal(x, even, odd, op.head_size)
            case nodes.RmsNorm(), [x, out]:
                return native.RmsNorm(x, out, op.weight.tolist(), op.epsilon)
            case nodes.Matmul() as op, [x, *outs]:
                return native.Matmul(x, outs, self._tiled[op])
            case nodes.Rotation(), [out]:
                return native.Rotation(out, op.frequencies.tolist())
            case nodes.Rope(), [x, rotation, out]:
                return native.Rope(x, rotation, out, op.head_size, op.pairs_neighbours)
            case nodes.Attend(), [q, k, v, out]:
                state = (op.window, self._inventory.float32_state, state_offset)
                return native.Attend(q, k, v, out, op.head_size, op.scale, *state)
            case nodes.Convolve(), [x, out]:
                return native.Convolve(x, out, op.taps.ravel().tolist(), state_offset // 4)
            case nodes.DeltaRule(), [q, k, v, times, rates, out]:
                heads = (op.key_size, op.key_heads, op.log_decays.tolist(), op.time_biases.tolist())
                return native.DeltaRule(q, k, v, times, rates, out, *heads, state_offset // 4)
            case nodes.Route(), [scores, ids, weights]:
                layer = self._layers.get(op.outputs[0])
                return native.Route(scores, ids, weights, op.expert_scales.tolist(), layer)
            case nodes.Forecast(), [x, normed, scores]:
                norm = native.RmsNorm(x, normed, op.norm.weight.tolist(), op.norm.epsilon)
                router = native.Matmul(normed, [scores], [self._tied[op.router.name]])
                picks = op.route.outputs[0]
                return native.Forecast(norm, router, picks.width, self._layers[picks])
            case nodes.Experts() as op, [x, ids, weights, out]:
                layer, count = self._layers[op.inputs[1]], len(op.gate)
                matrices = (
                    self._matrix(op.gate[0]),
                    self._matrix(op.up[0]),
                    self._matrix(op.down[0]),
                )
                activation = native.Activation[op.activation.upper()]
                return native.Experts(x, ids, weights, out, layer, count, *matrices, activation)
        raise AssertionError(f"{op} has no native form")

    def _value(self, tensor: Tensor) -> native.Value:
        if tensor not in self._arenas.offsets:
            return native.Value(native.Arena.LOGITS, 0, tensor.width)
        arena = native.Arena.OUTPUT_ROWS if tensor.is_output else native.Arena.ROWS
        return native.Value(arena, self._arenas.offsets[tensor], tensor.width)

    def _matrix(self, stored: StoredTensor) -> native.Matrix:
        rows, columns = stored.shape
        group, has_offsets = stored.group, len(stored.planes) == 2
        floats = native.FloatType[stored.planes[0].type.name if stored.planes else "F32"]
        groups = native.Groups(group.columns, floats, group.rows, group.skipped_rows, has_offsets)
        return self._kernels.matrix(stored.type.name, rows, columns, groups)

    def _extents(self, stored: StoredTensor) -> list[native.Extent]:
        return [
            native.Extent(self._number(plane.source.name), plane.offset, plane.nbytes)
            for plane in (stored, *stored.planes)
        ]

    def _number(self, file: str) -> int:
        return self._files.setdefault(file, len(self._files))

    def _tile(self, matrix: StoredTensor) -> native.Tiled:
        rows = tile_rows(matrix)
        tiled = self._tied[matrix.name] = native.Tiled(self._matrix(matrix), self._next_tile, rows)
        self._next_tile += -(-matrix.shape[0] // rows)
        return tiled

    def _experts(self, op: nodes.Experts) -> list[native.Expert]:
        pool = list(self._inventory.expert_counts).index(slot_bytes(op))
        return [
            native.Expert(pool, [self._extents(stack[id]) for stack in (op.gate, op.up, op.down)])
            for id in range(len(op.gate))
        ]
