"""How many bytes a folder holds, shared between processes without listing it or locking it."""

import os
from array import array
from contextlib import suppress
from pathlib import Path

BLOCK_BYTES = 4096  # the least that a file takes

_RECORD_BYTES = 8


class DiskUsage:
    """A file of up to one block, to which each process appends the bytes it adds or removes."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def records(self) -> list[int]:
        """Their sum is the total. There are none if the file is absent or damaged."""
        with suppress(FileNotFoundError, ValueError), self.path.open("rb") as file:
            records = array("q", file.read(2 * BLOCK_BYTES)).tolist()
            if sum(records) >= 0 and not any(record % BLOCK_BYTES for record in records):
                return records
        return []

    def add(self, nbytes: int) -> None:
        if self._write(nbytes, "ab") >= BLOCK_BYTES - _RECORD_BYTES:
            self.reset(sum(self.records()))

    def reset(self, nbytes: int) -> None:
        if nbytes > 0:
            self._write(nbytes, "wb")
        else:
            self.path.unlink(missing_ok=True)

    def _write(self, record: int, mode: str) -> int:
        """Gives the size of the file."""
        with open(self.path, mode, opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(array("q", [record]))
            return file.tell()
