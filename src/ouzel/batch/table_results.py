"""An output that is a spreadsheet.

The job keeps its results as JSON Lines, and goes on from those. The spreadsheet is written from
them and the input, now and then and at the end, and always replaced whole. The job file has its
digest, so one that somebody has edited is never overwritten.
"""

import hashlib
import logging
import os
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from ouzel.batch.job import Job
from ouzel.batch.journal import CACHED_BYTES, first_header
from ouzel.batch.results import Results, size_of
from ouzel.batch.rows import Remarks
from ouzel.batch.source import Input
from ouzel.batch.table_layout import MOST_COLUMNS, TableLayout
from ouzel.batch.table_writers import MOST_ROWS, write_csv, write_xlsx
from ouzel.errors import OuzelError, RequestError
from ouzel.formats import drop_from_page_cache
from ouzel.protocols.encoding import Json

_SUFFIXES = (".csv", ".tsv", ".xlsx")
_OTHER_TABLES = (".xls", ".xlsm", ".xlsb", ".ods", ".numbers", ".parquet")
_WRITING_SHARE = 1 / 20  # of the job's time, at most
_LONGEST_WAIT_SECONDS = 300  # between two versions, if that share allows
_LIGHT_CHARACTERS = 128 << 10  # a longer row is copied only once the model has left memory
_SWEEP_SECONDS = 0.02

_log = logging.getLogger("ouzel")


def open_results(path: Path, identity: Json, source: Input, job: Job) -> Results:
    """The output, in the form that its name asks for, or in which it was begun."""
    suffix = path.suffix.lower()
    if suffix in _SUFFIXES:
        header = first_header(Path(f"{path}.job")) if path.exists() else {}
        if not header or "tables" in header:
            return TableResults(path, identity, source, job)
        _log.warning("%s was begun as JSON Lines, and stays so; another -o gets a table", path)
    elif suffix in _OTHER_TABLES:
        _log.warning("%s gets JSON Lines; for a table, end its name in .csv, .tsv or .xlsx", path)
    return Results(path, identity, source.extends)


class TableResults(Results):
    copies_input = True

    def __init__(self, path: Path, identity: Json, source: Input, job: Job) -> None:
        self._layout, self._suffix = TableLayout(source, job), path.suffix.lower()
        is_too_large = self._layout.height > MOST_ROWS or len(self._layout.names) > MOST_COLUMNS
        if self._suffix == ".xlsx" and is_too_large:
            limits = f"{MOST_ROWS:,} rows and {MOST_COLUMNS:,} columns"
            raise RequestError(f"{path} can hold only {limits}; give -o a .csv file")
        self._began = self._write_due_at = time.monotonic()
        self._shown_lines, self._has_warned = 0, False
        lines_path = Path(f"{path}.job.jsonl")
        super().__init__(path, identity | {"tables": []}, source.extends, lines_path)

    def add(self, place: int, result: bytes) -> None:
        super().add(place, result)
        start = time.monotonic()
        if start < self._write_due_at or self.counts.lines == self._shown_lines:
            return
        try:
            if self._fits_beside_model():
                self._write_table()
        except OuzelError as error:  # no reason to stop a long job
            if not self._has_warned:
                _log.warning("the job goes on, but %s", error)
            self._has_warned = True
        now = time.monotonic()
        wait_seconds = min((now - self._began) / 4, _LONGEST_WAIT_SECONDS)
        self._write_due_at = now + max(wait_seconds, (now - start) / _WRITING_SHARE)

    def _fits_beside_model(self) -> bool:
        """Whether the budget has room to write the table in mid-job."""
        floods_cache = self._suffix == ".xlsx" and size_of(self.path) > CACHED_BYTES
        return self._layout.longest_characters <= _LIGHT_CHARACTERS and not floods_cache

    def _resume(self, identity: Json, is_new: bool) -> None:
        super()._resume(identity, is_new)
        if not size_of(self.path):
            if self.counts.lines:
                message = "%s is written again from %s; delete that too, to start again"
                _log.warning(message, self.path, self.lines_path)
            self._write_table()

    def _is_worth_keeping(self, identity: Json) -> bool:
        """Without the table, the results serve the same job, and give way to any other."""
        self._require_unedited()
        if not self.path.exists():
            try:
                self._require_same(self.journal.header, identity)
            except RequestError:
                return False
        return super()._is_worth_keeping(identity)

    def _restart(self, identity: Json) -> None:
        if size_of(self.path):  # first, since the job file is about to forget its digest
            os.truncate(self.path, 0)
        super()._restart(identity)

    def _finish(self) -> None:
        super()._finish()
        for remark in self._write_table().about_rows():
            _log.warning("%s has %s", self.path, remark)

    def _require_unedited(self) -> str:
        """Return the table's digest, if there is one."""
        digest = _digest(self.path) if size_of(self.path) else ""
        if digest and digest not in self.journal.header.get("tables", ()):
            raise RequestError(
                f"{self.path} was edited or saved by another program, so it is left as it is; "
                "rename it, and the same command goes on in a new one"
            )
        return digest

    def _write_table(self) -> Remarks:
        remarks, target = Remarks(), self.path.resolve()
        rows = self._layout.rows(self.lines(), remarks)
        with self._explaining(), _drafting(Path(f"{target}.job.draft")) as draft:
            if self._suffix == ".xlsx":
                write_xlsx(draft, rows, datetime.fromisoformat(self.journal.header["now"]), remarks)
            else:
                delimiter = "\t" if self._suffix == ".tsv" else self._layout.delimiter
                write_csv(draft, rows, delimiter, remarks)
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            if (new := _digest(draft)) != (old := self._require_unedited()):
                self.journal.amend(tables=[*filter(None, [old, new])])  # a kill may leave either
                if target.exists():
                    shutil.copymode(target, draft)
                draft.replace(target)
        self._shown_lines = self.counts.lines
        return remarks

    def _remedy(self, error: OSError) -> str:
        if isinstance(error, PermissionError) and self.path.exists():  # as when Excel has it open
            return "close it if it is open, or check its permissions, and the same command goes on"
        return super()._remedy(error)


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(CACHED_BYTES):
            digest.update(chunk)
            drop_from_page_cache(file.fileno())
    return digest.hexdigest()


@contextmanager
def _drafting(folder: Path) -> Iterator[Path]:
    """Give a path in a temporary folder, whose files are kept out of the page cache.

    That takes a thread, since the library that writes .xlsx opens files of its own.
    """
    is_over = threading.Event()

    def sweep() -> None:
        while sys.platform != "win32" and not is_over.wait(_SWEEP_SECONDS):
            for path in folder.iterdir():
                with suppress(OSError), path.open("rb") as file:
                    drop_from_page_cache(file.fileno())

    if folder.is_dir():  # a kill has left it
        shutil.rmtree(folder)
    folder.unlink(missing_ok=True)
    folder.mkdir(mode=0o700)
    thread = threading.Thread(target=sweep, daemon=True)
    thread.start()
    try:
        yield folder / "table"
    finally:
        is_over.set()
        thread.join()
        shutil.rmtree(folder, ignore_errors=True)
