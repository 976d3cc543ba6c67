"""A temporary file of objects, for what is too large to keep in memory."""

import os
import pickle
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Generic, TypeVar

from ouzel.batch.journal import CACHED_BYTES
from ouzel.formats import drop_from_page_cache

_Item = TypeVar("_Item")

_PAGE_BYTES = 4096


class Spool(Generic[_Item]):
    """Its file has no name, so not even a kill leaves it behind."""

    def __init__(self, folder: Path | None) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._size = self._cached_bytes = 0

    def append(self, item: _Item) -> int:
        """Return the item's offset. All items must be appended before any is read."""
        nbytes = self._file.write(pickle.dumps(item))
        self._size += nbytes
        self._count(nbytes)
        return self._size - nbytes

    def read(self, offset: int) -> _Item:
        jump_bytes = abs(offset - self._file.tell())
        self._file.seek(offset, os.SEEK_SET)
        item: _Item = pickle.load(self._file)
        self._count(self._file.tell() - offset + min(jump_bytes, _PAGE_BYTES))
        return item

    def __iter__(self) -> Iterator[_Item]:
        offset = 0
        while offset < self._size:
            item, offset = self.read(offset), self._file.tell()
            yield item

    def close(self) -> None:
        self._file.close()

    def _count(self, nbytes: int) -> None:
        self._cached_bytes += nbytes
        if self._cached_bytes > CACHED_BYTES:
            self._file.flush()
            drop_from_page_cache(self._file.fileno())
            self._cached_bytes = 0
