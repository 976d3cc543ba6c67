"""Notices when a model's files change while it is open, so that no answer mixes two models."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ouzel.backends import Counters
from ouzel.errors import ModelChangedError, ModelError, ReadError
from ouzel.formats import LocalFile, Mirror
from ouzel.formats.watching import WatchedFile
from ouzel.graph import Program, nodes
from ouzel.memory.inventory import place_bytes


class ModelFiles:
    """A write changes a file's timestamps before its bytes, so a check after reading is enough."""

    def __init__(
        self,
        program: Program,
        shards: Sequence[LocalFile],
        mirrors: Sequence[Mirror],
        companions: Iterable[LocalFile],
    ) -> None:
        """`companions`, such as the config, were read whole at load, so no step depends on them."""
        paths = [Path(shard.name) for shard in shards]
        copies = [shards, *(mirror.files_for(paths) for mirror in mirrors)]
        by_shard = {own[0].name: list(map(WatchedFile, own)) for own in zip(*copies, strict=True)}
        tables = [op.table for op in program.all(nodes.Embed)]
        row_bytes = place_bytes(tables[0].at(0))
        for hashed in program.all(nodes.HashNgrams):
            tables += hashed.table
            row_bytes += len(hashed.by.counts) * place_bytes(hashed.table[0].at(0))
        names = {part.source.name for table in tables for part in (table, *table.planes)}
        self._weights = [file for files in by_shard.values() for file in files]
        self._embeddings = [file for name in names for file in by_shard[name]]
        self._all = self._weights + [WatchedFile(f) for f in companions if f.name not in by_shard]
        self._embedding_row_bytes = row_bytes
        self._checked = Counters()
        self._failure: str | None = None

    @property
    def is_stale(self) -> bool:
        return any(file.was_written() or not file.is_at_its_path() for file in self._all)

    def require_no_failure(self) -> None:
        """Repeats what an earlier check found: weights from the new file may still be in memory."""
        if self._failure:
            raise ModelChangedError(self._failure)

    def check(self) -> None:
        self._check(self._weights)

    def check_decoding(self, work: Counters, rows: int) -> None:
        """After a step that read nothing but its rows' embeddings, the other shards are skipped."""
        spent, self._checked = work.since(self._checked), work
        has_misses = spent.expert_hits < spent.expert_lookups
        has_read_more = has_misses or spent.disk_bytes > rows * self._embedding_row_bytes
        self._check(self._weights if has_read_more else self._embeddings)

    @contextmanager
    def explaining_failures(self) -> Iterator[None]:
        """If a read fails because its file is being overwritten, report the change instead."""
        try:
            yield
        except (ReadError, ModelError):
            self.check()
            raise

    def check_opened(self) -> None:
        """Check that the back end, which opens the files by path, has found the watched ones."""
        self.check()
        for file in self._weights:
            if not file.is_at_its_path():
                raise ModelChangedError(f"{file.name} was replaced while it loaded; load it again")

    def close(self) -> None:
        for file in self._all:
            file.close()

    def _check(self, files: list[WatchedFile]) -> None:
        if written := next((file for file in files if file.was_written()), None):
            self._failure = f"{written.name} was changed while it was in use; load the model again"
        self.require_no_failure()
