"""Spools each step's routes to a temporary file, and writes the trace from that."""

import logging
import os
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

import numpy as np

from ouzel.atomic import replacing
from ouzel.backends import PICK, Picks, Span
from ouzel.errors import RequestError
from ouzel.formats import drop_from_page_cache
from ouzel.graph import Program, nodes
from ouzel.memory import Plan, StepSize
from ouzel.memory.arrays import step_array
from ouzel.memory.inventory import slot_bytes
from ouzel.options import spell
from ouzel.tracing.file import NO_EXPERT, Records, is_trace, record_type, write_trace

_CHUNK_BYTES = 1 << 20
RECORDER_BYTES = 8 * _CHUNK_BYTES  # a few chunks on the heap, and a few in the page cache

_log = logging.getLogger("ouzel")


class Recorder:
    """Records one trace, which may go on across several loads of the same model.

    A failure to write is logged, and fails no request.
    """

    def __init__(self, path: Path) -> None:
        self._path = Path(os.path.realpath(path))
        try:
            if _is_taken(self._path):
                raise RequestError(f"{path} exists and is not a trace; give another file for that")
            tempfile.TemporaryFile(dir=self._path.parent).close()
        except OSError as error:
            raise RequestError(
                f"cannot write a trace to {path}: {error.strerror}; check its folder"
            ) from None
        self._spool: IO[bytes] | None = None
        self._numbers: weakref.WeakKeyDictionary[object, int] = weakref.WeakKeyDictionary()
        self._sequences = self._steps = self._records = self._positions = self._unflushed_bytes = 0
        self._has_failed = False

    def follow(self, program: Program) -> int:
        """Prepare to record a program. Returns the bytes that each row of a step will need."""
        if not (layers := program.all(nodes.Experts)):
            raise RequestError(
                f"this model has no experts, so no routes; leave {spell('trace')} out"
            )
        self._counts = [op.count for op in layers]
        self._sizes = [slot_bytes(op) for op in layers]
        self._top = max(op.inputs[1].width for op in layers)
        self._kind = record_type(self._top)
        return len(layers) * self._top * PICK.itemsize

    def blank(self, rows: int) -> Picks:
        """An empty array for the back end to fill with a step's picks."""
        picks = step_array((rows, len(self._counts), self._top), PICK)
        picks[:] = np.array((NO_EXPERT, 0, 0), PICK)
        return picks

    def add(self, spans: Mapping[object, tuple[Span, int]], picks: Picks) -> None:
        """Record a step. `spans` gives each sequence's span and the length of its prompt."""
        if self._has_failed:
            return
        rows = []
        for sequence, (span, prompt_length) in spans.items():
            if (number := self._numbers.setdefault(sequence, self._sequences)) == self._sequences:
                self._sequences += 1
            for position, token in enumerate(span.tokens, span.position):
                rows.append((self._steps, number, position, token, position < prompt_length))
            self._positions = max(self._positions, span.position + len(span.tokens))
        self._steps += 1
        stride = max(1, _CHUNK_BYTES // picks[0].nbytes)
        try:
            for at in range(0, len(rows), stride):
                self._append(self._flatten(rows[at : at + stride], picks[at : at + stride]))
        except OSError as error:
            self._has_failed = True
            _log.warning("the trace ends here, as %s: %s", self._path.parent, error.strerror)

    def save(self, plan: Plan) -> None:
        """Write all that has been recorded so far. The file appears whole or not at all."""
        if not self._records and self._path.exists():  # a failed command keeps an earlier trace
            return
        needs = plan.needs
        working_bytes = needs.working_bytes(StepSize(1, 1, 1), needs.kv_bytes(self._positions))
        facts = {
            "expert_counts": self._counts,
            "expert_bytes": self._sizes,
            "other_bytes": working_bytes + needs.inventory.trunk_bytes[-1],
            "budget_bytes": min(plan.budget_bytes, np.iinfo(np.int64).max),
        }
        try:
            while _is_taken(self._path):
                old, self._path = self._path, self._path.with_name(f"{self._path.name}.npz")
                _log.warning("%s holds something else now; the trace goes to %s", old, self._path)
            with replacing(self._path) as temporary, temporary.open("wb") as file:
                write_trace(file, facts, self._kind, self._records, self._chunks)
        except OSError as error:
            _log.warning("cannot write the trace %s: %s", self._path, error.strerror)

    def _flatten(self, rows: list[tuple[int, int, int, int, bool]], picks: Picks) -> Records:
        row, layer = np.nonzero(picks["expert"][..., 0] != NO_EXPERT)
        records, seen = np.empty(len(row), self._kind), picks[row, layer]
        columns = (*np.array(rows)[row].T, layer, seen["expert"], seen["weight"], seen["is_hit"])
        for name, column in zip(self._kind.names or (), columns, strict=True):
            records[name] = column
        return records

    def _append(self, records: Records) -> None:
        if self._spool is None:
            self._spool = tempfile.TemporaryFile(dir=self._path.parent, buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._spool.close).atexit = False  # an engine saves at exit
        self._spool.seek(self._records * self._kind.itemsize)
        data = memoryview(records.tobytes())
        while data:
            data = data[self._spool.write(data) :]
        self._records += len(records)
        self._unflushed_bytes += records.nbytes
        if self._unflushed_bytes > _CHUNK_BYTES:
            drop_from_page_cache(self._spool.fileno())
            self._unflushed_bytes = 0

    def _chunks(self) -> Iterator[Records]:
        size = self._kind.itemsize
        for at in range(0, self._records, _CHUNK_BYTES // size):
            assert self._spool is not None
            self._spool.seek(at * size)
            data = self._spool.read(min(_CHUNK_BYTES // size, self._records - at) * size)
            drop_from_page_cache(self._spool.fileno())
            yield np.frombuffer(data, self._kind)


def _is_taken(path: Path) -> bool:
    """Whether something is there that must not be replaced: anything but a trace or empty file."""
    return path.exists() and not (path.is_file() and (path.stat().st_size == 0 or is_trace(path)))
