"""The input file: its encoding, its format, and its rows, which are read anew for each pass."""

import codecs
import hashlib
import io
import os
import re
import stat
from collections.abc import Iterator, Sequence
from itertools import chain, count, islice
from operator import attrgetter
from pathlib import Path
from typing import Any

from ouzel.batch.job import Template
from ouzel.batch.rows import UNDECODED, Entry, Line, Remarks, Row, is_blank, json_rows, read_lines
from ouzel.batch.tables import CsvTable, Table
from ouzel.errors import RequestError, quote
from ouzel.formats import LocalFile
from ouzel.protocols.encoding import Json
from ouzel.text_files import encoding_of

_CHUNK_BYTES = 256 << 10
_IS_TABLE = {".csv": True, ".tsv": True, ".jsonl": False, ".ndjson": False, ".json": False}
_ZIP_START, _OLD_EXCEL_START = b"PK\3\4", b"\xd0\xcf\x11\xe0"
_LINE_END = re.compile(rb"([\r\n]\0*)")  # with the zeros of UTF-16 and UTF-32

codecs.register_error("ouzel-mark", lambda error: (UNDECODED, getattr(error, "end", 0)))


class Input:
    def __init__(
        self,
        path: Path,
        template: Template | None,
        encoding: str | None,
        header_line: int | None = None,
        *,
        id_name: str | None = None,
        image_names: Sequence[str] = (),
        sheet: str | None = None,
        scratch: Path | None = None,
    ) -> None:
        """A workbook is unpacked in the folder `scratch`."""
        self.path = path
        self._version = _version_of(path)
        with _Reader(path, self._version) as file:
            start = file.read(4) or b""
        if start == _OLD_EXCEL_START:
            raise RequestError(f"{path} is .xls, or has a password; save it as a plain .xlsx")
        self._encoding = _find_encoding(start, encoding)
        self._is_workbook = start == _ZIP_START
        names = [*(template.names if template else ["prompt"]), *image_names]  # a request's columns
        table: Table | None = None
        if self._is_workbook:
            from ouzel.batch.workbooks import read_sheet

            if encoding:
                raise RequestError(f"{path} is a workbook, not text; leave --encoding out")
            with io.BufferedReader(_Reader(path, self._version), _CHUNK_BYTES) as book:
                table = read_sheet(book, path, sheet, names, header_line, id_name, scratch)
        elif sheet is not None:
            raise RequestError(f"{path} is not an .xlsx workbook; leave --sheet out")
        elif self._is_csv():
            table = CsvTable(self._lines_after, names, str(path), header_line, id_name)
        elif header_line:
            raise RequestError(f"{path} is JSON Lines, which has no header; leave --header out")
        self._table = table
        self.header_line = table.header.line if table else None
        self.columns = table.header.cells if table else []
        self.delimiter = table.delimiter if table else ""

    def identity(self) -> Json:
        """What a job file records of the input. A workbook's bytes change whenever it is saved."""
        total, digest = self._digest_rows(None)
        identity = {"input": digest, "rows": [total, digest], "header": self.header_line}
        if not self._is_workbook:
            with _Reader(self.path, self._version) as file:
                identity["input"] = hashlib.file_digest(file, "sha256").hexdigest()
        return identity

    def extends(self, earlier: Json) -> bool:
        """Whether the input begins with all the rows that it had under an `earlier` identity."""
        if "rows" in earlier:
            return [*self._digest_rows(earlier["rows"][0])] == [*earlier["rows"]]
        digest = hashlib.sha256()  # the first release recorded only this, and not even a size
        with _Reader(self.path, self._version) as file:
            while chunk := file.read(_CHUNK_BYTES):
                for piece in _LINE_END.split(chunk):
                    digest.update(piece)
                    if digest.hexdigest() == earlier["input"]:
                        return True
        return False

    def rows(self, remarks: Remarks | None = None) -> Iterator[Row]:
        return (entry.row for entry in self.entries(remarks) if entry.row)

    def entries(self, remarks: Remarks | None = None) -> Iterator[Entry]:
        remarks, places = remarks or Remarks(), count()
        if self._table:
            entries = self._table.entries(remarks)
        else:
            entries = (Entry(row.line, [], row) for row in json_rows(self._lines_after(0), remarks))
        for line, cells, row in entries:
            if row:
                problem = row.problem
                if any(UNDECODED in text for text in row.texts):
                    name = self._encoding.upper().removesuffix("-SIG")
                    problem = f"it is not {name}; save it so, or give --encoding, such as cp1252"
                row = Row(line, row.content, problem, next(places))
            yield Entry(line, cells, row)

    def close(self) -> None:
        if self._table:
            self._table.close()

    def _digest_rows(self, most: int | None) -> tuple[int, str]:
        """The count and digest of the first rows, however they are quoted, encoded or packed."""
        digest, rows = hashlib.sha256(), islice(filter(attrgetter("row"), self.entries()), most)
        total = -1
        for entry in chain([Entry(0, self.columns, None)], rows):
            total += 1
            digest.update(b"line %d;" % entry.line)
            for at, text in enumerate(entry.texts):
                if text:
                    digest.update(b"%d,%d;" % (at, len(text)))
                    digest.update(text.encode(errors="surrogatepass"))
        return total, digest.hexdigest()

    def _is_csv(self) -> bool:
        """Or else JSON Lines. Anything that is neither is refused."""
        path = self.path
        first = next((line.text for line in self._lines_after(0) if not is_blank(line.text)), "")
        if not first:
            raise RequestError(f"{path} is empty; give it a line for each request")
        if "\0" in first:
            raise RequestError(
                f"{path} is not {self._encoding.upper().removesuffix('-SIG')} text; "
                "save it as JSON Lines, CSV or .xlsx, or give its --encoding"
            )
        is_array = path.suffix.lower() == ".json" and first.lstrip().startswith("[")
        if is_array or first.strip() == "[":
            raise RequestError(f"{path} is one JSON array; make lines of it with jq -c '.[]'")
        return _IS_TABLE.get(path.suffix.lower(), not first.lstrip().startswith("{"))

    def _lines_after(self, skipped: int) -> Iterator[Line]:
        file = io.BufferedReader(_Reader(self.path, self._version), _CHUNK_BYTES)
        with io.TextIOWrapper(file, self._encoding, "ouzel-mark", newline="") as text:
            try:
                yield from islice(read_lines(text), skipped, None)
            except UnicodeError as error:
                raise RequestError(f"cannot read {self.path}: {error}; check --encoding") from None


class _Reader(io.RawIOBase):
    """Reads the input without leaving it in the page cache, and raises if it is edited."""

    def __init__(self, path: Path, version: tuple[int, int]) -> None:
        self._path, self._version = path, version
        self._file, self._offset = LocalFile(path), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._offset = max(0, offset + (0, self._offset, self._version[0])[whence])
        return self._offset

    def readinto(self, buffer: Any) -> int:
        nbytes = max(0, min(len(buffer), self._version[0] - self._offset))
        self._require_unchanged()
        buffer[:nbytes] = self._file.read(self._offset, nbytes)
        self._require_unchanged()
        self._offset += nbytes
        return nbytes

    def _require_unchanged(self) -> None:
        if _version_of(self._path) != self._version:
            remedy = "the same command goes on if it has only grown, or once it is restored"
            raise RequestError(f"{self._path} changed while it was read; {remedy}")


def _find_encoding(start: bytes, given: str | None) -> str:
    try:
        " ".encode(given or "utf-8")
    except (LookupError, ValueError):
        raise RequestError(f"there is no encoding {quote(given)}; try cp1252") from None
    return encoding_of(start, unmarked=given or "utf-8")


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
