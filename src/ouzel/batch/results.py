"""The output, from which a job that was stopped goes on, and in which failed rows are redone.

It grows a whole line at a time, so all that a crash can leave is a torn last line. A result that
is early, or that replaces another, waits in the job file.
"""

import json
import math
import os
import shutil
import stat
import time
from array import array
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from io import FileIO
from pathlib import Path

from ouzel.atomic import replacing
from ouzel.batch.journal import Journal
from ouzel.batch.line_files import CACHED_BYTES, append, lines_of, sync
from ouzel.batch.result_lines import FAILED, WHOLE, Verdict, is_sound, is_torn, judge, place_of
from ouzel.errors import OuzelError, RequestError
from ouzel.protocols.encoding import Json, encode

_SYNC_SECONDS = 1
_MOST_HELD = 10_000


@dataclass
class Counts:
    """The lines of an output, by how they turned out."""

    lines: int = 0
    errors: int = 0
    cut_by_limit: int = 0
    cut_by_context: int = 0
    broken_json: int = 0
    notice: str = ""  # of the last answer that the context cut
    longest_tokens: int = 0

    def add(self, verdict: Verdict) -> None:
        self.lines += 1
        self.errors += verdict.reach == FAILED
        self.cut_by_limit += FAILED < verdict.reach < WHOLE and not verdict.notice
        self.cut_by_context += bool(verdict.notice)
        self.broken_json += verdict.has_broken_json
        self.notice = verdict.notice or self.notice
        self.longest_tokens = max(self.longest_tokens, verdict.tokens)


class Results:
    def __init__(self, path: Path, identity: Json) -> None:
        """`identity` has digests of the "input" and the "model", and the "flags"."""
        self.path = path
        self.counts = Counts()
        self._job_path = Path(f"{path}.job")
        self._has_schema = "schema" in identity["flags"]
        # The reach of each result of earlier runs: in the output, and held in the job file.
        self._reaches = array("i")
        self._held_reaches: dict[int, int] = {}
        self._sync_due, self._unsynced_bytes = 0.0, 0
        with self._explaining(), ExitStack() as files:
            is_new = not path.exists()
            self._require_ours()
            self.journal = Journal(files.enter_context(FileIO(str(self._job_path), "a+")))
            self._lock()
            self._output = FileIO(path, "a+")
            files.callback(lambda: self._output.close())
            self._resume(json.loads(encode(identity)), is_new)
            self._files = files.pop_all()

    @property
    def count(self) -> int:
        return self.counts.lines

    def __contains__(self, place: int) -> bool:
        return place < self.count or place in self.journal.held

    def earlier_reach(self, place: int) -> int | None:
        """The `Verdict.reach` of the result that an earlier run gave, if one did."""
        written = self._reaches[place] if place < len(self._reaches) else None
        return self._held_reaches.get(place, written)

    def settle(self, place: int) -> None:
        """Leave an earlier result as it is: this run could do no better."""
        if place in self._held_reaches:
            self._held_reaches[place] = WHOLE
        else:
            self._reaches[place] = WHOLE

    def has_room(self) -> bool:
        """Whether more results may finish ahead of one that takes long."""
        return len(self.journal.held) < _MOST_HELD

    def add(self, place: int, result: bytes) -> None:
        """It never replaces a result that came further."""
        if judge(result).reach < (self.earlier_reach(place) or FAILED):
            return
        with self._explaining():
            if place == self.count:
                self._write(result)
                self._write_due()
            else:
                self.journal.hold(place, result)
                if not self.has_room():
                    self._write_redone()
            self._unsynced_bytes += len(result)
            if self._unsynced_bytes > CACHED_BYTES or time.monotonic() > self._sync_due:
                self._sync()

    def lines(self) -> Iterator[bytes]:
        return lines_of(self._output)

    def renumber(self, lines: Iterable[bytes]) -> None:
        """Make these the output. The held results have the old numbers, so they go."""
        with self._explaining():
            self.journal.restart(self.journal.header)
            self._held_reaches = {}
            self._replace_output(lines)
            self._scan_output()

    def close(self) -> None:
        with self._explaining(), self._files:
            self._sync()
            self._write_redone()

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
            self.journal.lock()
        except (BlockingIOError, PermissionError):
            message = f"another process is writing {self.path}; stop it, or give another -o"
            raise RequestError(message) from None
        except OSError:  # some network drives have no locks
            pass

    def _resume(self, identity: Json, is_new: bool) -> None:
        """Both files are checked whole before either is changed."""
        sound_bytes = self._scan_output()
        self.journal.scan(self._improves)
        # Errors alone are not worth keeping: their cause may have been mended since.
        if is_new or not (any(self._reaches) or any(self._held_reaches.values())):
            self.counts, self._reaches, self._held_reaches = Counts(), array("i"), {}
            self._output.truncate(0)
            self.journal.restart(identity)
            return
        self._require_same(self.journal.header, identity)
        if sound_bytes > _size(self.path):
            append(self._output, b"\n")
        elif sound_bytes < _size(self.path):
            self._output.truncate(sound_bytes)
        self.journal.drop_torn_end()
        self.journal.amend(flags=identity["flags"])
        self._write_due()

    def _scan_output(self) -> int:
        """Gives the bytes of its whole lines, of which the last may lack its line break."""
        self.counts, self._reaches, sound_bytes = Counts(), array("i"), 0
        for found in self.lines():
            line = found if found.endswith(b"\n") else found + b"\n"
            if place_of(line) != self.count or not is_sound(line):
                if sound_bytes + len(found) == _size(self.path) and is_torn(found, self.count):
                    break
                change = "edited" if self.count else "saved again in another form, or edited"
                raise self._unusable(f"{self.path} was {change} at line {self.count + 1}")
            self.counts.add(verdict := judge(line, self._has_schema))
            self._reaches.append(verdict.reach)
            sound_bytes += len(line)
        return sound_bytes

    def _improves(self, place: int, result: bytes) -> bool:
        """Whether a result in the job file comes further than any known one, and note it if so."""
        earlier, reach = self.earlier_reach(place), judge(result).reach
        if improves := earlier is None or reach > earlier:
            self._held_reaches[place] = reach
        return improves

    def _require_same(self, earlier: Json, now: Json) -> None:
        for part in ("input", "model", "header"):
            if earlier.get(part, now.get(part)) != now.get(part):
                raise self._unusable(f"the {part} has changed since {self.path} was begun")
        old, new = earlier.get("flags", {}), now["flags"]
        changed = {name for name in old | new if old.get(name) != new.get(name)}
        # Under a higher limit, each whole answer would be the same.
        if (_limit(new) or math.inf) >= (_limit(old) or self.counts.longest_tokens):
            changed.discard("max_tokens")
        if changed:
            flag = f"--{min(changed).replace('_', '-')}"
            raise self._unusable(f"{flag} has changed since {self.path} was begun")

    def _unusable(self, cause: str) -> RequestError:
        return RequestError(f"{cause}; restore it to go on, or move {self.path} to start again")

    def _write(self, result: bytes) -> None:
        append(self._output, result)
        self.journal.held.pop(self.count, None)
        self.counts.add(judge(result, self._has_schema))

    def _write_due(self) -> None:
        while self.count in self.journal.held:
            self._write(self.journal.read(self.count))

    def _write_redone(self) -> None:
        journal = self.journal
        if redone := {place for place in journal.held if place < self.count}:
            pairs = ((place_of(line), line) for line in self.lines())
            self._replace_output(journal.read(at) if at in redone else line for at, line in pairs)
            journal.held = {at: span for at, span in journal.held.items() if at not in redone}
            self._sync()

    def _replace_output(self, lines: Iterable[bytes]) -> None:
        """All at once, so that a crash leaves the old output or the new one."""
        target, counts, cached_bytes = self.path.resolve(), Counts(), 0
        draft = Path(f"{target}.job.draft")
        try:
            with replacing(target, draft), FileIO(draft, "w") as file:
                shutil.copymode(target, draft)
                for line in lines:
                    counts.add(judge(line, self._has_schema))
                    if append(file, line) > cached_bytes + CACHED_BYTES:
                        sync(file)
                        cached_bytes = file.tell()
                sync(file)
                self._require_in_place()
                self._output.close()  # Windows replaces no open file
        finally:
            if self._output.closed:
                self._output = FileIO(target, "a+")
        self.counts = counts

    def _require_in_place(self) -> None:
        """An editor saves by replacing the file, and ours would then have no name."""
        if not os.path.samestat(os.fstat(self._output.fileno()), self.path.stat()):
            raise OuzelError(f"{self.path} was replaced while the job ran; run the command again")

    def _sync(self) -> None:
        sync(self._output)
        sync(self.journal.file)
        self._require_in_place()
        self.journal.compact()
        self._sync_due, self._unsynced_bytes = time.monotonic() + _SYNC_SECONDS, 0

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            remedy = "mend that, and the same command goes on" if self.path.exists() else "check -o"
            raise OuzelError(f"cannot write {self.path}: {error.strerror}; {remedy}") from None


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _limit(flags: Json) -> int:
    """The job's --max-tokens, or 0 if it has none."""
    return max(0, int(flags.get("max_tokens", 0)))
