"""Chunked prefill, sized by time: a step that is stopped loses its work, and others wait for it."""

import time
from typing import NamedTuple

from ouzel.backends import Backend, Counters
from ouzel.memory import MAX_ROWS, SMALLEST_STEP

_CHUNK_SECONDS = 120  # finished chunks stay cached, so a client that retries loses at most this
_SHARED_CHUNK_SECONDS = 10  # while others wait for their next token
_FEWEST_ROWS = 2 * SMALLEST_STEP.rows  # in a chunk
_BRIEF_SECONDS = 0.5  # of work or of waiting, which nobody minds
_DISK_BOUND_SHARE = 0.25  # a step that waits so much of its time for reads is disk-bound
_TELLING_SHARE = 0.05  # of a step: a layer or two, enough to predict its time
_EARLY_SHARE = 0.2  # of a step: the most that is thrown away to start a shorter one
_OVERRUN = 1.25  # of a chunk's time, beyond which it is better to start again


class StepTiming(NamedTuple):
    """The time that a step has taken, when this `share` of it is done."""

    rows: int
    seconds: float
    waited_seconds: float  # for the disk
    share: float = 1


class StepClock:
    """Measures one step, from the moment at which its scheduling begins."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._began, self._before = time.perf_counter(), backend.counters()
        self._rows, self._scheduling_seconds = 0, 0.0
        self.drafting_seconds = 0.0  # that the MTP head took

    def start(self, rows: int) -> None:
        self._rows, self._scheduling_seconds = rows, self.seconds()

    def count_drafting(self) -> None:
        self.drafting_seconds = self.seconds() - self._scheduling_seconds

    def seconds(self) -> float:
        return time.perf_counter() - self._began

    def work(self) -> Counters:
        return self._backend.counters().since(self._before)

    def timing(self, share: float = 1) -> StepTiming:
        seconds = self.seconds() - self._scheduling_seconds
        return StepTiming(self._rows, seconds, self.work().disk_seconds, share)


class PrefillChunker:
    def __init__(self) -> None:
        self._row_seconds = 0.0  # the arithmetic of one row
        self._disk_seconds = 0.0  # the least that a chunk takes, since it reads the experts
        self._owed_seconds = 0.0  # time that decoding gets to itself, having waited for a chunk
        self._is_shared = False  # whether decoding sequences are in the step under way
        self.chunk_seconds: float = _CHUNK_SECONDS

    def most_rows(self, short_rows: int) -> int:
        """The next step's limit, if sequences that decode, or are about to, have `short_rows`.

        Those get as much time to themselves as they have waited for chunks.
        """
        self._is_shared = short_rows > 0
        if not self._is_shared:
            self._owed_seconds = 0
            return self._rows_in(self.chunk_seconds)
        shared_rows = self._rows_in(_SHARED_CHUNK_SECONDS) if self._row_seconds else _FEWEST_ROWS
        chunk_rows = 0 if self._owed_seconds > 0 else shared_rows
        return min(short_rows + chunk_rows, self._rows_in(self.chunk_seconds))

    def record(self, timing: StepTiming, has_chunk: bool) -> None:
        if not has_chunk:
            self._owed_seconds -= timing.seconds
            return
        self._learn(timing)
        self._owed_seconds = timing.seconds - _BRIEF_SECONDS if self._is_shared else 0

    def is_too_long(self, timing: StepTiming) -> bool:
        """Whether to start again with fewer rows, as the chunk is far slower than expected."""
        is_telling = min(timing.share, timing.seconds / self.chunk_seconds) >= _TELLING_SHARE
        if not is_telling or timing.share > _EARLY_SHARE:
            return False
        self._learn(timing)
        return timing.rows > _OVERRUN * self._rows_in(self.chunk_seconds)

    def _learn(self, timing: StepTiming) -> None:
        if timing.rows > SMALLEST_STEP.rows:
            seconds, waited = timing.seconds / timing.share, timing.waited_seconds / timing.share
            self._row_seconds = (seconds - waited) / timing.rows
            is_disk_bound = waited > _DISK_BOUND_SHARE * seconds
            self._disk_seconds = seconds if is_disk_bound else min(self._disk_seconds, seconds)

    def _rows_in(self, seconds: float) -> int:
        if self._row_seconds <= 0:
            return MAX_ROWS
        rows = max(seconds, self._disk_seconds) / self._row_seconds
        return int(min(max(rows, _FEWEST_ROWS), MAX_ROWS))


def is_wasteful(timing: StepTiming, unwanted_rows: int) -> bool:
    """Whether the rest of a step would spend more than a moment on rows that nobody wants."""
    remaining_seconds = timing.seconds * (1 - timing.share) / max(timing.share, 0.01)
    is_unwanted = unwanted_rows == timing.rows
    return is_unwanted or remaining_seconds * unwanted_rows / timing.rows > _BRIEF_SECONDS
