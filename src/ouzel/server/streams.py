"""One request, as it passes between the event loop and the threads that work on it."""

import asyncio
import secrets
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import NamedTuple

from ouzel.errors import AbortedError, ModelChangedError
from ouzel.llm.logprobs import Echo
from ouzel.llm.model import Generation, Model
from ouzel.llm.request import Request
from ouzel.llm.results import Piece, Progress
from ouzel.protocols.tokens import Tokenized
from ouzel.server.tally import Tally

BACKLOG_EVENTS = 64  # a request pauses with so many unread, and goes on once they are all read

# Waking the event loop and the client for each token takes a core from the arithmetic, for about
# a millisecond. So tokens that come faster than this go in batches.
_BATCH_SECONDS = 0.1
_PROGRESS_SECONDS = 0.25  # between two reports


class Accepted(NamedTuple):
    """The request is valid and its prompt fits. It may still have to wait for its turn."""

    prompt_tokens: int


Event = Accepted | Progress | Echo | Piece | Tokenized
Tokenize = Callable[[Request, Model], Tokenized]


class _Digest(NamedTuple):
    """Tells whether two runs of a request have given the same pieces."""

    pieces: int = 0
    checksum: int = 0

    def plus(self, piece: Piece) -> "_Digest":
        shown = (piece.token, piece.text, piece.logprob, piece.finish_reason)
        return _Digest(self.pieces + 1, hash((self.checksum, shown)))


class AsyncStream:
    def __init__(
        self,
        request: Request,
        wake: Callable[[], None],
        reports_progress: bool,
        tokenize: Tokenize | None,
    ) -> None:
        """`wake` tells the thread that runs steps, which may be asleep, to look at this again."""
        self.model = request.model
        self.generation: Generation | None = None  # once it is prepared
        self._abort: Callable[[Exception | None], None] | None = None  # of that generation
        self.is_closed = False
        self.began = time.monotonic()
        self.outcome: str | None = None  # for `Metrics`: "" from its first token until it ends
        self.counted = Tally()  # what `Metrics` has counted of its prompt
        self._tally = Tally()  # as last seen
        self.paused_at: float | None = None  # the time at which its client fell behind
        # The time and the seed are fixed here, so that a second run gives the same answer.
        self._request: Request | None = replace(request, now=request.now or datetime.now())
        self._seed = secrets.randbits(64)
        self._is_accepted = False
        self._delivered = self._drawn = _Digest()  # they differ during a second run
        self._wake = wake
        self._tokenize = tokenize
        self._reports_progress = reports_progress
        self._loop = asyncio.get_running_loop()
        self._events: deque[Event | Exception] = deque()
        self._arrived = asyncio.Event()
        self._is_ticking = False
        self._next_report_at = 0.0

    async def next_event(self) -> Event:
        """`Accepted`, any `Echo`, and pieces up to one with a finish reason. None is ever lost."""
        while not self._events:
            self._arrived.clear()
            await self._arrived.wait()
        event = self._events.popleft()
        if self.paused_at is not None and not self._events:
            self._wake()
        if isinstance(event, Exception):
            raise event
        return event

    def close(self) -> None:
        """Stop any work that is left. Every stream must be closed."""
        self.is_closed, self._request = True, None
        self.abort()
        self._wake()

    def abort(self, error: Exception | None = None) -> None:
        if abort := self._abort:
            abort(error)

    def detach(self) -> None:
        """Let go of the generation, which would keep its model in memory."""
        self.tally()
        self.generation = self._abort = None

    def tally(self) -> Tally:
        """How far it has come, or had when it was detached. Any thread may ask."""
        if generation := self.generation:
            self._tally = Tally.of(generation)
        return self._tally

    def deliver(self, event: Event | Exception) -> None:
        """Queue an event for `next_event`. Any thread may call this."""
        self._events.append(event)
        with suppress(RuntimeError):  # the loop has ended
            is_filling = len(self._events) == BACKLOG_EVENTS // 4
            if not isinstance(event, Piece) or event.finish_reason or is_filling:
                self._loop.call_soon_threadsafe(self._arrived.set)
            elif not self._is_ticking:
                self._is_ticking = True
                self._loop.call_soon_threadsafe(self._tick)

    def prepare(self, model: Model) -> None:
        """Tokenize the request and submit it, unless it is closed or only wants its tokens."""
        if (request := self._request) is None:
            return
        if self._tokenize:
            self.deliver(self._tokenize(request, model))
            return
        if self._reports_progress and not self._is_accepted:
            request = replace(request, progress=self._report)
        prepared = model.prepare(request)
        if prepared.params.seed is None:
            prepared = replace(prepared, params=replace(prepared.params, seed=self._seed))
        generation = model.submit(prepared)
        if not self._is_accepted:
            self._tally = Tally.of(generation)
            self.deliver(Accepted(len(prepared.tokens)))
        self._is_accepted, self._drawn = True, _Digest()
        self._abort, self.generation = partial(model.abort, generation), generation
        if self.is_closed:
            self.abort()

    def new_events(self) -> Iterator[Echo | Piece | Exception]:
        """Take the generation's new pieces. A second run skips those that were delivered."""
        while self.generation and (pieces := self.generation.output.pieces):
            if isinstance(event := pieces.popleft(), Exception):
                if not isinstance(event, AbortedError):
                    yield event
                return
            echo, self.generation.output.echo = self.generation.output.echo, None
            if echo and not self._delivered.pieces:
                yield echo
            self._drawn = self._drawn.plus(event)
            if self._drawn.pieces > self._delivered.pieces:
                self._delivered = self._drawn
                yield event
            elif self._drawn != self._delivered and (
                event.finish_reason or self._drawn.pieces == self._delivered.pieces
            ):
                self.abort()
                pieces.clear()
                yield ModelChangedError(f"{self.model} changed during this answer; ask again")

    def follow_client(self) -> None:
        """Pause the generation while the client is behind. Needs the async engine's lock."""
        if self.paused_at is None and len(self._events) >= BACKLOG_EVENTS:
            self.paused_at = time.monotonic()
        # Not an `elif`: the client may have caught up just now, and seen no reason to wake anyone.
        if self.is_closed or not self._events or (self.generation and self.generation.is_over):
            self.paused_at = None
        if self.generation:
            self.generation.is_paused = self.paused_at is not None

    def _report(self, done_tokens: int, prompt_tokens: int) -> None:
        if (now := time.monotonic()) >= self._next_report_at:
            self._next_report_at = now + _PROGRESS_SECONDS
            self.deliver(Progress(done_tokens, prompt_tokens))

    def _tick(self) -> None:
        """Wake `next_event`, and again at intervals for as long as pieces keep coming."""
        self._is_ticking = bool(self._events) and not self.is_closed
        if self._is_ticking:
            self._loop.call_later(_BATCH_SECONDS, self._tick)
        self._arrived.set()
