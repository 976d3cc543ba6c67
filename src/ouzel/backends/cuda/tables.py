"""The lookups in tables that stay on the disk: of tokens' embeddings, and of n-grams'."""

from collections.abc import Iterator, Sequence

from ouzel import _native as native
from ouzel.backends.core import native_hash
from ouzel.backends.cuda import modules
from ouzel.backends.cuda.launches import Launches, Size, threads_for
from ouzel.backends.cuda.values import ROW_ARENA, Value, pack
from ouzel.backends.cuda.weights import factors, groups
from ouzel.backends.storage import Files
from ouzel.formats import StoredTensor
from ouzel.graph import Op, nodes
from ouzel.memory.inventory import tile_rows


class Tables:
    def __init__(self, launches: Launches, files: Files) -> None:
        self._launches, self._files = launches, files

    def embed(self, op: nodes.Embed, out: Value, tied_tile: int | None) -> native.GpuEmbed:
        launch, table = self._launch(op.table, out, 0), self._table(op.table, 0)
        images = native.GpuImageRows(out.offset, out.width)
        return native.GpuEmbed(launch, table, tied_tile, tile_rows(op.table), images)

    def hash_ngrams(self, op: nodes.HashNgrams, state_offset: int) -> native.GpuHashNgrams:
        forms = list(_forms(op))
        table = [self._table(shard, forms.index(_form(shard))) for shard in op.table]
        return native.GpuHashNgrams(table, native_hash(op.by), state_offset)

    def embed_ngrams(self, op: nodes.EmbedNgrams, out: Value) -> native.GpuEmbedNgrams:
        shards = enumerate(_forms(op.hashed).values())
        return native.GpuEmbedNgrams([self._launch(shard, out, form) for form, shard in shards])

    def _launch(self, table: StoredTensor, out: Value, form: int) -> native.Launch:
        size, module = table.shape[1], modules.matmul(table.type.name)
        arguments, threads = (
            pack(out, out.width // size, form, groups(table)),
            threads_for(4 * size),
        )
        return self._launches.make(module, "embed", [Size()], threads, arguments, ROW_ARENA)

    def _table(self, table: StoredTensor, form: int) -> native.GpuTable:
        row_bytes = [plane.stride_bytes for plane in (table, *table.planes)]
        shape = (table.shape[0], table.group.rows, table.group.skipped_rows)
        return native.GpuTable(
            self._files.extents(table), row_bytes, *shape, form, *factors([table])
        )


def one_table_at_a_time(ops: Sequence[Op]) -> Iterator[Op]:
    """The host has room for one table's n-grams, so the next are hashed once those are embedded."""
    hashes = [op.hashed for op in ops if isinstance(op, nodes.EmbedNgrams)]
    for op in ops:
        if not isinstance(op, nodes.HashNgrams) or op in hashes[:1]:
            yield op
        if isinstance(op, nodes.EmbedNgrams):
            yield from hashes[hashes.index(op.hashed) + 1 :][:1]


def _form(shard: StoredTensor) -> tuple[object, ...]:
    """Shards that agree in this are decoded by one launch."""
    planes = tuple(plane.type for plane in shard.planes)
    return shard.type, planes, shard.group.rows, shard.group.columns


def _forms(op: nodes.HashNgrams) -> dict[tuple[object, ...], StoredTensor]:
    return {_form(shard): shard for shard in op.table}
