"""The output, and beside it the job file, from which a job that was stopped goes on.

Both files are written a whole line at a time, so all that a crash can leave is a torn last line.
The job file's first line says what the job is. Its others are results that finished out of turn.
"""

import json
import os
import re
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import BufferedReader, FileIO
from itertools import chain, islice
from pathlib import Path

from ouzel.errors import OuzelError, RequestError
from ouzel.formats import drop_from_page_cache
from ouzel.protocols.encoding import Json, encode

_FORMAT, _VERSION = "ouzel-batch", 1
_START = re.compile(rb'\{"id":"batch_req_(\d{1,18})",')
_ERROR_END = re.compile(rb',"line":\d+\}\}\n')
_SYNC_SECONDS = 1
_SYNC_BYTES = 1 << 20
_MOST_EARLY = 10_000


def result_id(place: int) -> str:
    return f"batch_req_{place + 1}"


class Results:
    def __init__(self, path: Path, identity: Json) -> None:
        """`identity` has digests of the "input" and the "model", and the "flags"."""
        self.path = path
        self.count = self.failures = 0  # of the lines in the output
        self._job_path = Path(f"{path}.job")
        self._early: dict[int, tuple[int, int]] = {}  # by place: offset and length in the job file
        self._header = encode({"format": _FORMAT, "version": _VERSION, **identity}) + b"\n"
        self._sync_due, self._unsynced_bytes = 0.0, 0
        with self._explaining(), ExitStack() as files:
            is_new = not path.exists()
            self._require_ours()
            self._job = files.enter_context(FileIO(self._job_path, "a+"))
            self._lock()
            self._output = files.enter_context(FileIO(path, "a+"))
            self._resume(is_new)
            self._files = files.pop_all()

    def __contains__(self, place: int) -> bool:
        return place < self.count or place in self._early

    def has_room(self) -> bool:
        """Whether more results may finish ahead of one that takes long."""
        return len(self._early) < _MOST_EARLY

    def add(self, place: int, result: bytes) -> None:
        with self._explaining():
            if place == self.count:
                self._write(result)
                self._write_due()
            elif place not in self:
                self._early[place] = (_append(self._job, result), len(result))
            self._unsynced_bytes += len(result)
            if self._unsynced_bytes > _SYNC_BYTES or time.monotonic() > self._sync_due:
                self._sync()

    def close(self) -> None:
        with self._explaining(), self._files:
            self._sync()

    def _require_ours(self) -> None:
        """Nothing that we did not write is ever overwritten."""
        for path in (self.path, self._job_path):
            if path.exists() and not stat.S_ISREG(path.stat().st_mode):
                raise RequestError(f"{path} is not a regular file; give -o a file for the results")
        if _size(self.path) and not _size(self._job_path):
            raise RequestError(
                f"{self.path} exists, and has no {self._job_path.name} to go on from; "
                "delete it, or give another -o"
            )

    def _lock(self) -> None:
        try:
            _lock(self._job)
        except (BlockingIOError, PermissionError):
            message = f"another process is writing {self.path}; stop it, or give another -o"
            raise RequestError(message) from None
        except OSError:  # some network drives have no locks
            pass

    def _resume(self, is_new: bool) -> None:
        header = next(_lines(self._job), b"")
        earlier = self._read_header(header) if _size(self._job_path) else {}
        if is_new or not self._has_answers():
            self._output.truncate(0)
            self._job.truncate(0)
            _append(self._job, self._header)
            os.fsync(self._job.fileno())
            return
        self._require_same(earlier)
        self._header = header
        self._scan_output()
        self._scan_early()
        self._write_due()

    def _has_answers(self) -> bool:
        """Errors alone are not worth keeping: their cause may have been mended since."""
        lines = chain(_lines(self._output), islice(_lines(self._job), 1, None))
        return not all(map(_is_error, lines))

    def _scan_output(self) -> None:
        offset = 0
        for line in _lines(self._output):
            if _place_of(line) != self.count:
                raise self._unusable(f"{self.path} was edited at line {self.count + 1}")
            self._count(line)
            offset += len(line)
        self._output.truncate(offset)

    def _scan_early(self) -> None:
        offset = len(self._header)
        for line in islice(_lines(self._job), 1, None):
            if (place := _place_of(line)) is None:
                break
            if place >= self.count:
                self._early[place] = (offset, len(line))
            offset += len(line)
        self._job.truncate(offset)

    def _read_header(self, line: bytes) -> Json:
        with suppress(ValueError, RecursionError):
            if isinstance(header := json.loads(line), dict) and header.get("format") == _FORMAT:
                if header.get("version") != _VERSION:
                    raise OuzelError(f"{self._job_path} is from a newer Ouzel; upgrade to go on")
                return header
        raise RequestError(f"{self._job_path} is not a job file; move it, or give another -o")

    def _require_same(self, earlier: Json) -> None:
        now = json.loads(self._header)
        for part in ("input", "model"):
            if earlier.get(part) != now[part]:
                raise self._unusable(f"the {part} has changed since {self.path} was begun")
        old, new = earlier.get("flags", {}), now["flags"]
        if changed := sorted(name for name in old | new if old.get(name) != new.get(name)):
            flag = f"--{changed[0].replace('_', '-')}"
            raise self._unusable(f"{flag} has changed since {self.path} was begun")

    def _unusable(self, cause: str) -> RequestError:
        return RequestError(f"{cause}; restore it to go on, or delete {self.path} to start again")

    def _write(self, result: bytes) -> None:
        _append(self._output, result)
        self._count(result)

    def _count(self, result: bytes) -> None:
        self._early.pop(self.count, None)
        self.count += 1
        self.failures += _is_error(result)

    def _write_due(self) -> None:
        while self.count in self._early:
            self._write(self._read_early(self.count))

    def _sync(self) -> None:
        for file in (self._output, self._job):
            os.fsync(file.fileno())
            drop_from_page_cache(file.fileno())
        self._compact()
        self._sync_due, self._unsynced_bytes = time.monotonic() + _SYNC_SECONDS, 0

    def _compact(self) -> None:
        """Drop what has reached the output. A crash meanwhile costs only work."""
        needed_bytes = sum(length for _, length in self._early.values())
        spare_bytes = self._job.seek(0, os.SEEK_END) - len(self._header) - needed_bytes
        if not self._early or needed_bytes <= min(spare_bytes, _SYNC_BYTES):
            kept = {place: self._read_early(place) for place in self._early}
            self._early = {}
            self._job.truncate(len(self._header))
            for place, result in kept.items():
                self._early[place] = (_append(self._job, result), len(result))

    def _read_early(self, place: int) -> bytes:
        offset, length = self._early[place]
        self._job.seek(offset)
        return self._job.read(length)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            remedy = "mend that, and the same command goes on" if self.path.exists() else "check -o"
            raise OuzelError(f"cannot write {self.path}: {error.strerror}; {remedy}") from None


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _place_of(line: bytes) -> int | None:
    start = _START.match(line)
    return int(start[1]) - 1 if start and line.endswith(b"}\n") else None


def _is_error(line: bytes) -> bool:
    return _place_of(line) is not None and _ERROR_END.search(line[-40:]) is not None


def _append(file: FileIO, line: bytes) -> int:
    """All of it or none. Returns where it starts."""
    offset, rest = file.seek(0, os.SEEK_END), memoryview(line)
    try:
        while rest:
            rest = rest[file.write(rest) :]
    except BaseException:
        with suppress(OSError):
            file.truncate(offset)
        raise
    return offset


def _lines(file: FileIO) -> Iterator[bytes]:
    """Up to one that is torn, or that a loss of power has filled with zeros."""
    with BufferedReader(FileIO(file.fileno(), closefd=False)) as reader:
        reader.seek(0)
        cached_bytes = 0
        for line in reader:
            if not line.endswith(b"\n") or b"\0" in line:
                return
            yield line
            if (cached_bytes := cached_bytes + len(line)) > _SYNC_BYTES:
                drop_from_page_cache(file.fileno())
                cached_bytes = 0


def _lock(file: FileIO) -> None:
    if sys.platform == "win32":
        import msvcrt

        file.seek(1 << 30)  # a lock there keeps others from reading what it covers
        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
