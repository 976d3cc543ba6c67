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
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from io import FileIO
from pathlib import Path

from ouzel.atomic import replacing
from ouzel.batch.journal import CACHED_BYTES, Journal, append, lines_of, sync
from ouzel.batch.result_lines import FAILED, WHOLE, Grade, grade, is_sound, is_torn, place_of
from ouzel.errors import OuzelError, RequestError
from ouzel.options import flag
from ouzel.protocols.encoding import Json, encode

_SYNC_SECONDS = 1
_MOST_HELD = 10_000
_MAY_GROW = ("flags", "input", "rows")  # the parts of a job's identity that a later run renews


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

    def add(self, graded: Grade) -> None:
        self.lines += 1
        self.errors += graded.reach == FAILED
        self.cut_by_limit += FAILED < graded.reach < WHOLE and not graded.notice
        self.cut_by_context += bool(graded.notice)
        self.broken_json += graded.has_broken_json
        self.notice = graded.notice or self.notice
        self.longest_tokens = max(self.longest_tokens, graded.tokens)


class Results:
    copies_input = False  # whether the output has the input's own cells too

    def __init__(
        self,
        path: Path,
        identity: Json,
        input_extends: Callable[[Json], bool] = lambda _: False,
        lines_path: Path | None = None,
    ) -> None:
        """`identity` has digests of the "input" and the "model", and the "flags".

        `input_extends` tells whether the input has only grown since an earlier identity.
        `lines_path` gets the results, if the output itself is not JSON Lines.
        """
        self.path, self.lines_path = path, lines_path or path
        self._input_extends = input_extends
        self.counts = Counts()
        self._job_path = Path(f"{path}.job")
        self._has_schema = "schema" in identity["flags"]
        # The reach of each result of earlier runs: in the output, and held in the job file.
        self._reaches = array("i")
        self._held_reaches: dict[int, int] = {}
        self._sync_due, self._unsynced_bytes = 0.0, 0
        with self._explaining(), ExitStack() as files:
            is_new = not self.lines_path.exists()
            self._require_ours()
            self.journal = Journal(files.enter_context(FileIO(str(self._job_path), "a+")))
            if not self.journal.lock():
                message = f"another process is writing {path}; stop it, or give another -o"
                raise RequestError(message)
            self._output = FileIO(self.lines_path, "a+")
            files.callback(lambda: self._output.close())
            self._resume(json.loads(encode(identity)), is_new)
            self._files = files.pop_all()

    def earlier_reach(self, place: int) -> int | None:
        """The `Grade.reach` of the result that an earlier run gave, if one did."""
        written = self._reaches[place] if place < len(self._reaches) else None
        return self._held_reaches.get(place, written)

    def settle(self, place: int) -> None:
        """Leave an earlier result as it is: this run could do no better."""
        if place in self._held_reaches:
            self._held_reaches[place] = WHOLE
        else:
            self._reaches[place] = WHOLE

    def has_room(self) -> bool:
        """Whether the job file can hold more results that finish ahead of a slow one."""
        return len(self.journal.held) < _MOST_HELD

    def add(self, place: int, result: bytes) -> None:
        """Store a result, unless an earlier run gave that row one of a greater reach."""
        if grade(result).reach < (self.earlier_reach(place) or FAILED):
            return
        with self._explaining():
            if place == self.counts.lines:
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
        """Replace the output with `lines`. The job file's results have old numbers, so they go."""
        with self._explaining():
            self.journal.restart(self.journal.header)
            self._held_reaches = {}
            self._replace_output(lines)
            self._scan_output()

    def close(self) -> None:
        with self._explaining(), self._files:
            self._finish()

    def _finish(self) -> None:
        self._sync()
        self._write_redone()

    def _require_ours(self) -> None:
        """Nothing that we did not write is ever overwritten."""
        for path in (self.path, self.lines_path, self._job_path):
            if path.exists() and not stat.S_ISREG(path.stat().st_mode):
                raise RequestError(f"{path} is not a regular file; give -o a file for the results")
        for path in filter(size_of, (self.path, self.lines_path)):
            if not size_of(self._job_path) or not self.lines_path.exists():
                absent = self.lines_path if size_of(self._job_path) else self._job_path
                raise RequestError(
                    f"{path} exists, and has no {absent.name} to go on from; "
                    "delete it, or give another -o"
                )

    def _resume(self, identity: Json, is_new: bool) -> None:
        """Go on with the job, or start it anew. Both files are checked before either changes."""
        sound_bytes = self._scan_output()
        self.journal.scan(self._improves)
        if is_new or not self._is_worth_keeping(identity):
            self._restart(identity)
            return
        self._require_same(self.journal.header, identity)
        if sound_bytes > size_of(self.lines_path):
            append(self._output, b"\n")
        elif sound_bytes < size_of(self.lines_path):
            self._output.truncate(sound_bytes)
        self.journal.drop_torn_end()
        self.journal.amend(**{part: identity[part] for part in _MAY_GROW if part in identity})
        self._write_due()

    def _is_worth_keeping(self, identity: Json) -> bool:
        """Errors alone are not: their cause may have been mended since."""
        return any(self._reaches) or any(self._held_reaches.values())

    def _restart(self, identity: Json) -> None:
        self.counts, self._reaches, self._held_reaches = Counts(), array("i"), {}
        self._output.truncate(0)
        self.journal.restart(identity)

    def _scan_output(self) -> int:
        """Count the output's results, and return their size, with a line break after the last."""
        self.counts, self._reaches, sound_bytes = Counts(), array("i"), 0
        for found in self.lines():
            line = found if found.endswith(b"\n") else found + b"\n"
            if place_of(line) != self.counts.lines or not is_sound(line):
                is_last = sound_bytes + len(found) == size_of(self.lines_path)
                if is_last and is_torn(found, self.counts.lines):
                    break
                change = "edited" if self.counts.lines else "saved again in another form, or edited"
                cause = f"{self.lines_path} was {change} at line {self.counts.lines + 1}"
                raise self._unusable(cause, self.lines_path)
            self.counts.add(graded := grade(line, self._has_schema))
            self._reaches.append(graded.reach)
            sound_bytes += len(line)
        return sound_bytes

    def _improves(self, place: int, result: bytes) -> bool:
        """Whether a result in the job file has the best reach for its row; record it if so."""
        earlier, reach = self.earlier_reach(place), grade(result).reach
        if improves := earlier is None or reach > earlier:
            self._held_reaches[place] = reach
        return improves

    def _require_same(self, earlier: Json, now: Json) -> None:
        for part in ("input", "model", "header"):
            is_same = earlier.get(part, now.get(part)) == now.get(part)
            if not is_same and not (part == "input" and self._input_extends(earlier)):
                raise self._unusable(f"the {part} has changed since {self.path} was begun")
        old, new = earlier.get("flags", {}), now["flags"]
        changed = {name for name in old | new if old.get(name) != new.get(name)}
        # Under a higher limit, each whole answer would be the same.
        if (_limit(new) or math.inf) >= (_limit(old) or self.counts.longest_tokens):
            changed.discard("max_tokens")
        if changed:
            raise self._unusable(f"{flag(min(changed))} has changed since {self.path} was begun")

    def _unusable(self, cause: str, path: Path | None = None) -> RequestError:
        remedy = f"restore it to go on, or move {path or self.path} to start again"
        return RequestError(f"{cause}; {remedy}")

    def _write(self, result: bytes) -> None:
        append(self._output, result)
        self.journal.held.pop(self.counts.lines, None)
        self.counts.add(grade(result, self._has_schema))

    def _write_due(self) -> None:
        while self.counts.lines in self.journal.held:
            self._write(self.journal.read(self.counts.lines))

    def _write_redone(self) -> None:
        journal = self.journal
        if redone := {place for place in journal.held if place < self.counts.lines}:
            pairs = ((place_of(line), line) for line in self.lines())
            self._replace_output(journal.read(at) if at in redone else line for at, line in pairs)
            journal.held = {at: span for at, span in journal.held.items() if at not in redone}
            self._sync()

    def _replace_output(self, lines: Iterable[bytes]) -> None:
        """Rewrite the output atomically, so that a crash leaves the old one or the new one."""
        target, counts, cached_bytes = self.lines_path.resolve(), Counts(), 0
        draft = Path(f"{target}.job.draft")
        try:
            with replacing(target, draft), FileIO(draft, "w") as file:
                shutil.copymode(target, draft)
                for line in lines:
                    counts.add(grade(line, self._has_schema))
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
        """Fail if the output was replaced, as by an editor: we would write to a deleted file."""
        if not os.path.samestat(os.fstat(self._output.fileno()), self.lines_path.stat()):
            cause = f"{self.lines_path} was replaced while the job ran"
            raise OuzelError(f"{cause}; run the command again")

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
            cause = f"cannot write {self.path}: {error.strerror}"
            raise OuzelError(f"{cause}; {self._remedy(error)}") from None

    def _remedy(self, error: OSError) -> str:
        return "mend that, and the same command goes on" if self.path.exists() else "check -o"


def size_of(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _limit(flags: Json) -> int:
    """The job's --max-tokens, or 0 if it has none."""
    return max(0, int(flags.get("max_tokens", 0)))
