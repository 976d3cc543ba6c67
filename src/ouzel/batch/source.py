"""The input file: its encoding, its format, and its rows, which are read anew for each pass."""

import codecs
import hashlib
import io
import os
import stat
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from ouzel.batch.job import Template
from ouzel.batch.rows import UNDECODED, Line, Remarks, Row, is_blank, json_rows, read_lines
from ouzel.batch.tables import Table
from ouzel.errors import RequestError, quote
from ouzel.formats import LocalFile
from ouzel.text_files import encoding_of

_CHUNK_BYTES = 256 << 10
_IS_TABLE = {".csv": True, ".tsv": True, ".jsonl": False, ".ndjson": False, ".json": False}

codecs.register_error("ouzel-mark", lambda error: (UNDECODED, getattr(error, "end", 0)))


class Input:
    def __init__(
        self,
        path: Path,
        template: Template | None,
        encoding: str | None,
        header_line: int | None = None,
    ) -> None:
        self.path = path
        self._version = _version_of(path)
        self._encoding = self._find_encoding(encoding)
        first = next((line.text for line in self._lines_after(0) if not is_blank(line.text)), "")
        if not first:
            raise RequestError(f"{path} is empty; give it a line for each request")
        if "\0" in first:
            raise RequestError(
                f"{path} is not {self._encoding.upper().removesuffix('-SIG')} text; "
                "save it as JSON Lines or CSV, or give its --encoding"
            )
        if path.suffix.lower() == ".json" and first.lstrip().startswith("["):
            raise RequestError(f"{path} is one JSON array; make lines of it with jq -c '.[]'")
        self._table = None
        if _IS_TABLE.get(path.suffix.lower(), not first.lstrip().startswith("{")):
            names = template.names if template else ["prompt"]
            self._table = Table(self._lines_after, names, str(path), header_line)
        elif header_line:
            raise RequestError(f"{path} is JSON Lines, which has no header; leave --header out")
        self.header_line = self._table.header.line if self._table else None

    def digest(self) -> str:
        with _Reader(self.path, self._version) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def rows(self, remarks: Remarks | None = None) -> Iterator[Row]:
        table, remarks = self._table, remarks or Remarks()
        rows = table.rows(remarks) if table else json_rows(self._lines_after(0), remarks)
        for place, row in enumerate(rows):
            problem = row.problem
            if any(UNDECODED in text for text in row.texts):
                name = self._encoding.upper().removesuffix("-SIG")
                problem = f"it is not {name}; save it so, or give --encoding, such as cp1252"
            yield Row(row.line, row.content, problem, place)

    def _find_encoding(self, given: str | None) -> str:
        try:
            " ".encode(given or "utf-8")
        except (LookupError, ValueError):
            raise RequestError(f"there is no encoding {quote(given)}; try cp1252") from None
        with _Reader(self.path, self._version) as file:
            return encoding_of(file.read(4) or b"", unmarked=given or "utf-8")

    def _lines_after(self, count: int) -> Iterator[Line]:
        file = io.BufferedReader(_Reader(self.path, self._version), _CHUNK_BYTES)
        with io.TextIOWrapper(file, self._encoding, "ouzel-mark", newline="") as text:
            try:
                yield from islice(read_lines(text), count, None)
            except UnicodeError as error:
                raise RequestError(f"cannot read {self.path}: {error}; check --encoding") from None


class _Reader(io.RawIOBase):
    """Reads the input without leaving it in the page cache, and raises if it is edited."""

    def __init__(self, path: Path, version: tuple[int, int]) -> None:
        self._path, self._version = path, version
        self._file, self._offset = LocalFile(path), 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = min(len(buffer), self._version[0] - self._offset)
        self._require_unchanged()
        buffer[:count] = self._file.read(self._offset, count)
        self._require_unchanged()
        self._offset += count
        return count

    def _require_unchanged(self) -> None:
        if _version_of(self._path) != self._version:
            raise RequestError(f"{self._path} changed while it was read; restore it to go on")


def _version_of(path: Path) -> tuple[int, int]:
    """The size and modification time of a file, which must be regular and readable."""
    try:
        status = path.stat()
        if stat.S_ISREG(status.st_mode):
            os.close(os.open(path, os.O_RDONLY))
            return status.st_size, status.st_mtime_ns
    except OSError as error:
        raise RequestError(f"cannot read {path}: {error.strerror}; check the path") from None
    raise RequestError(f"{path} is not a regular file, which a job needs to go on; save it to one")
