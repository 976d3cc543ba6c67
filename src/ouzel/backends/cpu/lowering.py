"""From a recorded program to the native core's terms: offsets, tiles, slots and file numbers."""

from pathlib import Path
from typing import Any

from ouzel import _native as native
from ouzel.formats import StoredTensor
from ouzel.graph import Op, Program, Stack, Tensor, allocate, nodes
from ouzel.memory import RING_TILES, Inventory
from ouzel.memory.inventory import slot_bytes, tile_rows


class Lowering:
    def __init__(self, program: Program, inventory: Inventory, kernels: native.Kernels) -> None:
        self._recorded = program
        self._inventory = inventory
        self._kernels = kernels
        self._arenas = allocate(program)
        self._files: dict[str, int] = {}
        self._experts: list[native.Expert] = []
        self._next_tile = 0
        self._tied: dict[str, native.Tiled] = {}  # by the matrix's name

        # The trunk comes first, since an embedding may be tied to a matrix that is used later.
        self._tiled = {op: list(map(self._tile, op.matrices)) for op in program.all(nodes.Matmul)}
        ops = [self._lower(op) for op in program.ops]
        widths = (self._arenas.row_width, self._arenas.output_row_width, program.vocabulary)
        self.program = native.Program(ops, *widths)
        self._tiles = [self._extent(tile) for tile in inventory.tiles]
        self.files = list(self._files)

    def storage(self, limit_bytes: int) -> native.Storage:
        paths = [Path(name) for name in self.files]
        page_bytes = self._inventory.page_bytes
        return native.Storage(
            paths, self._tiles, RING_TILES, self._experts, page_bytes, limit_bytes
        )

    def _lower(self, op: Op) -> Any:
        values = [self._value(tensor) for tensor in op.inputs + op.outputs]
        match op, values:
            case nodes.Embed(), [out]:
                tied = self._tied.get(op.table.name)
                return native.Embed(out, self._matrix(op.table), self._extent(op.table), tied)
            case nodes.OutputRows(), [x, out]:
                return native.OutputRows(x, out)
            case nodes.Scale(), [x, out]:
                return native.Scale(x, out, op.factor)
            case nodes.Add(), [a, b, out]:
                return native.Add(a, b, out)
            case nodes.RmsNorm(), [x, out]:
                return native.RmsNorm(x, out, op.weight.tolist(), op.epsilon)
            case nodes.Matmul() as op, [x, *outs]:
                return native.Matmul(x, outs, self._tiled[op])
            case nodes.Rotation(), [out]:
                return native.Rotation(out, op.frequencies.tolist())
            case nodes.Rope(), [x, rotation, out]:
                return native.Rope(x, rotation, out, op.head_size, op.pairs_neighbours)
            case nodes.Attend() as op, [q, k, v, out]:
                state = (self._inventory.float32_state, self._inventory.page_offsets[op])
                return native.Attend(q, k, v, out, op.head_size, op.scale, *state)
            case nodes.Route(), [scores, ids, weights]:
                return native.Route(scores, ids, weights)
            case nodes.Experts() as op, [x, ids, weights, out]:
                first, count = self._register(op)
                gate, up, down = (self._matrix(stack) for stack in (op.gate, op.up, op.down))
                return native.Experts(x, ids, weights, out, first, count, gate, up, down)
        raise AssertionError(f"{op} has no native form")

    def _value(self, tensor: Tensor) -> native.Value:
        if tensor is self._recorded.logits:
            return native.Value(native.Arena.LOGITS, 0, tensor.width)
        arena = native.Arena.OUTPUT_ROWS if tensor.is_output else native.Arena.ROWS
        return native.Value(arena, self._arenas.offsets[tensor], tensor.width)

    def _matrix(self, weights: StoredTensor | Stack) -> native.Matrix:
        return self._kernels.matrix(weights.type.name, weights.shape[-2], weights.shape[-1])

    def _extent(self, stored: StoredTensor) -> native.Extent:
        file = self._files.setdefault(stored.source.name, len(self._files))
        return native.Extent(file, stored.offset, stored.nbytes)

    def _tile(self, matrix: StoredTensor) -> native.Tiled:
        rows = tile_rows(matrix)
        tiled = self._tied[matrix.name] = native.Tiled(self._matrix(matrix), self._next_tile, rows)
        self._next_tile += -(-matrix.shape[0] // rows)
        return tiled

    def _register(self, op: nodes.Experts) -> tuple[int, int]:
        """Number a layer's experts for the cache, and return the first and their count."""
        first, count = len(self._experts), op.gate.shape[0]
        pool = list(self._inventory.expert_counts).index(slot_bytes(op))
        for expert in range(count):
            parts = [self._extent(stack[expert]) for stack in (op.gate, op.up, op.down)]
            self._experts.append(native.Expert(pool, parts))
        return first, count
