"""The launches of the ops that write or read the KV cache, and of the other kinds of attention."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ouzel import _native as native
from ouzel.backends.cuda import modules
from ouzel.backends.cuda.launches import WARP, Launches, Size
from ouzel.backends.cuda.row_kernels import RowOp
from ouzel.backends.cuda.values import ABSENT, NONE, ROW_ARENA, Value, pack, padded
from ouzel.graph import Tensor, nodes, vision
from ouzel.memory import MAX_ROWS, Inventory

MOST_SOURCES = 2

_PARTITIONS, _TILE_QUERIES, _WARP_COLUMNS, _MERGE_THREADS = 32, 16, 64, 128
_HEAD_UNIT = 32  # a cached head is padded to a multiple of it
_INDEXER_THREADS, _INDEXER_BATCH = 512, 8192
_SCORING_BLOCKS, _SCORED_EARLY = 64, 16 * _INDEXER_BATCH
_RECURRENCES = (nodes.GatedDeltaRule, nodes.KimiDeltaAttention, nodes.SelectiveScan)
_LINEAR_THREADS, _LINEAR_COLUMNS = 128, 16
_NOT_RELATIVE = (ABSENT, ABSENT, NONE, 0)

_ROWS, _SEQUENCES = Size(1, native.Count.ROWS), Size(1, native.Count.SEQUENCES)
_FEW, _MANY = range(1, native.GPU_FEW_ROWS + 1), range(native.GPU_FEW_ROWS + 1, MAX_ROWS + 1)


class _Cache(NamedTuple):
    """As in pages.cuh."""

    stride: int
    window: int
    offset: int
    entry_bytes: int
    spill: Value


class _Heads(NamedTuple):
    key_heads: int
    size: int
    value_size: int
    value_offset: int = 0  # bytes from a key to its value


class Attention:
    def __init__(
        self, launches: Launches, inventory: Inventory, value: Callable[[Tensor], Value]
    ) -> None:
        self._launches, self._value = launches, value
        self._offsets = inventory.page_offsets
        self._value_bytes = 4 if inventory.float32_kv else 2
        self.partial_bytes = 0  # of scratch, for each of a few rows

    def attend(self, op: nodes.Attend) -> None:
        _, keys, values, *more = map(self._value, op.inputs)
        size = op.head_size
        key_bytes = keys.width // size * padded(size, _HEAD_UNIT) * self._value_bytes
        spill = self._launches.scratch(ROW_ARENA, key_bytes // 2) if op.window else ABSENT
        cache = _Cache(1, op.window or 0, self._offsets[op], 2 * key_bytes, spill._replace(width=0))
        self._store(keys, values, size, cache)
        selection = (more[0], op.block_size) if isinstance(op, nodes.AttendBlocks) else (ABSENT, 1)
        heads = _Heads(keys.width // size, size, size, key_bytes)
        self._attend(op, [cache], heads, *selection)

    def attend_shared(self, op: nodes.AttendShared) -> None:
        size, key_heads = op.head_size, op.key_width // op.head_size
        key_bytes = key_heads * padded(size, _HEAD_UNIT) * self._value_bytes
        cache = _Cache(1, op.window or 0, self._offsets[op], 2 * key_bytes, ABSENT)
        self._attend(op, [cache], _Heads(key_heads, size, size, key_bytes), ABSENT, 1)

    def attend_patches(self, op: vision.AttendPatches) -> None:
        """One kernel serves any number of patches, and no other step shares them."""
        (queries, keys, values), size = map(self._value, op.inputs), op.head_size
        assert size % 4 == 0
        count, warps = keys.width // size, -(-size // _WARP_COLUMNS)
        source, value_offset = _Cache(1, 0, 0, 0, keys), 4 * (values.offset - keys.offset)
        arguments = pack(
            queries, self._value(op.outputs[0]), ABSENT, 1, 1, source, source, count, 1, 1,
            size, size, value_offset, float(op.scale), NONE, _NOT_RELATIVE,
        )  # fmt: skip
        grid = [Size(1, native.Count.ROWS, _TILE_QUERIES), Size(count)]
        module, launches = modules.attention(4, warps, for_patches=True), self._launches
        launches.add(launches.make(module, "attend_many", grid, warps * WARP, arguments, ROW_ARENA))

    def cache_latent(self, op: nodes.CacheLatent) -> None:
        """Only attention reads its result, so that holds just the entries that have no page."""
        x = self._value(op.inputs[0])
        self._store(x, ABSENT, x.width, self._cache(op))

    def attend_latent(self, op: nodes.AttendLatent) -> None:
        (queries, *rest), size = op.inputs, op.sources[0].outputs[0].width
        selection = self._value(rest[-1]) if len(rest) > len(op.sources) else ABSENT
        heads = _Heads(1, size, op.outputs[0].width // (queries.width // size))
        self._attend(op, list(map(self._cache, op.sources)), heads, selection, op.block_size)

    def indexer_top_k(self, op: nodes.IndexerTopK) -> None:
        (queries, *given, keys), launches = map(self._value, op.inputs), self._launches
        weights, candidates, *_ = *given, ABSENT, ABSENT
        out, heads = self._value(op.outputs[0]), queries.width // keys.width
        split_width = padded(heads, _TILE_QUERIES) * padded(keys.width, _HEAD_UNIT)
        halves = launches.scratch(ROW_ARENA, split_width)
        ranks = launches.scratch(ROW_ARENA, out.width + _INDEXER_BATCH, split_width)
        blocks = (op.block_size, candidates, op.candidates.block_size if op.candidates else 1)
        tensors = (queries, weights, out, halves, ranks)
        self.partial_bytes = max(self.partial_bytes, 4 * _SCORED_EARLY)
        module = modules.indexer(self._value_bytes)
        for name, grid, threads, rows, scored in (
            ("score_keys", [_ROWS, Size(_SCORING_BLOCKS)], 4 * WARP, _FEW, _SCORED_EARLY),
            ("select_keys", [_ROWS], _INDEXER_THREADS, _FEW, _SCORED_EARLY),
            ("select_keys", [_ROWS], _INDEXER_THREADS, _MANY, 0),
        ):
            arguments = pack(tensors, self._cache(op.keys), heads, keys.width, blocks, scored)
            launches.add(
                launches.make(module, name, grid, threads, arguments, ROW_ARENA, rows=rows)
            )

    def linear_attention(self, op: nodes.LinearAttention) -> None:
        (q, k, v, *scores, out), launches = map(self._value, op.inputs + op.outputs), self._launches
        vectors = map(launches.constant, (op.key_heads, op.log_decays, op.dt_biases))
        arguments = pack(
            q, k, v, scores[0], scores[-1], out, _RECURRENCES.index(type(op)),
            len(op.key_heads), op.key_size, *vectors, self._offsets[op] // 4,
        )  # fmt: skip
        grid = [Size(out.width, per=_LINEAR_COLUMNS), _SEQUENCES]
        module, name = modules.linear_attention(op.key_size), "linear_attention"
        launches.add(launches.make(module, name, grid, _LINEAR_THREADS, arguments, ROW_ARENA))

    def _cache(self, op: nodes.CacheLatent) -> _Cache:
        spill = self._value(op.outputs[0])
        entry_bytes = padded(spill.width, _HEAD_UNIT) * self._value_bytes
        return _Cache(op.stride, op.window or 0, self._offsets[op], entry_bytes, spill)

    def _store(self, keys: Value, values: Value, size: int, cache: _Cache) -> None:
        fields = (keys, values, size, self._value_bytes, cache)
        self._launches.add_row_op(ROW_ARENA, RowOp("StoreKv", fields, [size]))

    def _attend(
        self,
        op: nodes.Attend | nodes.AttendLatent,
        sources: Sequence[_Cache],
        heads: _Heads,
        selection: Value,
        block_size: int,
    ) -> None:
        launches, queries = self._launches, self._value(op.inputs[0])
        count, warps = queries.width // heads.size, -(-heads.size // _WARP_COLUMNS)
        group = count // heads.key_heads
        pitch = padded(group, _TILE_QUERIES) if selection.width else group
        partial_bytes = 4 * count * _PARTITIONS * (4 + heads.value_size)
        self.partial_bytes = max(self.partial_bytes, partial_bytes)
        relative = _NOT_RELATIVE
        if isinstance(op, nodes.AttendRelative):
            weights, sinks = map(self._value, op.inputs[3:])
            relative = (sinks, weights, launches.constant(op.profiles), op.profiles.shape[1])
        arguments = pack(
            queries, self._value(op.outputs[0]), selection, block_size,
            len(sources), sources[0], sources[-1], heads.key_heads, group, pitch, heads[1:],
            float(op.scale), launches.constant(op.sinks), relative,
        )  # fmt: skip

        tiles = Size(pitch, native.Count.LONGEST_SEQUENCE, _TILE_QUERIES)
        partitions = Size(heads.key_heads * _PARTITIONS)
        columns = Size(heads.value_size, per=_MERGE_THREADS)
        module = modules.attention(self._value_bytes, warps, isinstance(op, nodes.AttendRelative))
        for name, grid, threads, rows in (
            ("attend_many", [tiles, Size(heads.key_heads), _SEQUENCES], warps * WARP, _MANY),
            ("attend_few", [tiles, partitions, _SEQUENCES], warps * WARP, _FEW),
            ("merge_partitions", [Size(count), _ROWS, columns], _MERGE_THREADS, _FEW),
        ):
            launches.add(
                launches.make(module, name, grid, threads, arguments, ROW_ARENA, rows=rows)
            )
