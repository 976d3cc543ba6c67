"""Carries a request's events to its client, streamed or whole, in any protocol."""

import asyncio
import time
from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from starlette.types import Send

from ouzel.llm.logprobs import Echo
from ouzel.llm.request import Request
from ouzel.llm.results import Piece, Progress
from ouzel.protocols import Reply
from ouzel.protocols.encoding import Json, encode, server_sent_event
from ouzel.protocols.failures import as_http_error
from ouzel.protocols.reply import BYTES_PER_ID
from ouzel.server.connection import SOCKET_BYTES
from ouzel.server.memory_limiter import Reservation
from ouzel.server.merging import MergedStreams
from ouzel.server.request_log import LogEntry
from ouzel.server.streams import BACKLOG_EVENTS, Accepted, Event

ACCEPT_SECONDS = 3.0  # a stream's headers wait so long, so that a bad request gets its status
KEEP_ALIVE_SECONDS = 5.0

_SLICE_BYTES = 16 << 10  # the size of one write
_BYTES_PER_ANSWER = 24 << 10  # for each after the first: its stream, reply, parser and sampler
_BYTES_PER_PIECE = 320
_BYTES_PER_LOGPROB = 192

_STREAM_HEADERS = (
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),  # or nginx holds the events back
)

_Result = TypeVar("_Result")


def backlog_bytes(requests: Sequence[Request]) -> int:
    """The most memory that can pile up for a client that does not read, with the socket's."""
    options = requests[0].options
    logprobs = 0 if (alternatives := options.get("logprobs")) is None else 1 + alternatives
    piece_bytes = _BYTES_PER_PIECE + logprobs * _BYTES_PER_LOGPROB
    limit = 0 if requests[0].only_prefills else options.get("max_tokens", -1)
    pieces = BACKLOG_EVENTS if limit < 0 else min(BACKLOG_EVENTS, limit + 1)
    others_bytes = (len(requests) - 1) * (_BYTES_PER_ANSWER + pieces * piece_bytes)
    return BACKLOG_EVENTS * piece_bytes + others_bytes + 2 * _SLICE_BYTES + SOCKET_BYTES


@dataclass
class Relay:
    """Each of the `sources` has one of the `replies`. The first reply speaks for them all."""

    sources: MergedStreams
    replies: Sequence[Reply]
    reservation: Reservation
    send: Send
    log: LogEntry

    def __post_init__(self) -> None:
        self._lead = self.replies[0]
        self._unfinished = len(self.replies)
        self._held_bytes = 0  # by the replies
        self._written_at = 0.0

    async def run(self) -> None:
        """Send the answer. An error is raised only while the client has been sent nothing."""
        await (self._stream() if self._lead.is_streamed else self._collect())

    async def _collect(self) -> None:
        while self._unfinished:
            self._take(*await self.sources.next_event())
        await send_json(self.send, self._lead.whole())

    async def _stream(self) -> None:
        error = None
        try:
            await _within(ACCEPT_SECONDS, self._accept())
        except Exception as cause:
            error = as_http_error(cause)
            if not self._lead.streams_error(error):
                raise error from None

        await _put(self.send, "start", status=200, headers=list(_STREAM_HEADERS))
        for reply in self.replies:
            await self._write(reply.opening())
        try:
            if error:
                raise error
            await self._stream_answer()
        except Exception as cause:
            self.log.fail(error := as_http_error(cause))
            await self._write(self._lead.failing(error))
        await self._send(self._lead.trailer)
        await _put(self.send, "body")

    async def _accept(self) -> None:
        for index, stream in enumerate(self.sources.streams):
            self._take(index, await stream.next_event())

    async def _stream_answer(self) -> None:
        while self._unfinished:
            # Timed from the last write, since the pieces of a call that is held back show nothing.
            left_seconds = self._written_at + KEEP_ALIVE_SECONDS - time.monotonic()
            if left_seconds <= 0:
                await self._write(self._lead.keep_alive())
            elif event := await _within(left_seconds, self.sources.next_event()):
                await self._write_batch(event)
        await self._write(self._lead.closing())

    async def _write_batch(self, first: tuple[int, Event]) -> None:
        """Write an event, and those that have already arrived after it, in one packet."""
        batch = b"".join(map(server_sent_event, self._take(*first)))
        try:
            while len(batch) < _SLICE_BYTES and self._unfinished:
                if not (event := await _within(0, self.sources.next_event())):
                    break
                batch += b"".join(map(server_sent_event, self._take(*event)))
            self.reservation.hold_answer(self._held_bytes + len(batch))
        finally:
            await self._send(batch)

    def _take(self, index: int, event: Event) -> list[Json]:
        """Reserve an event's memory, and give what a stream sends for it."""
        reply, events = self.replies[index], []
        self._held_bytes -= reply.held_bytes
        match event:
            case Accepted():
                reply.prompt_tokens = event.prompt_tokens
                # The first reserves for all, as the others are prepared even if nobody reads.
                copies = 0 if index % reply.answers_per_prompt else reply.answers_per_prompt
                ids_bytes = BYTES_PER_ID * event.prompt_tokens * copies
                self.reservation.hold_request(self.reservation.request_bytes + ids_bytes)
            case Progress():
                events = reply.progressing(event)
            case Echo():
                events = reply.echoing(event)
            case Piece():
                events = reply.add(event)
                self._unfinished -= reply.is_finished
        self._held_bytes += reply.held_bytes
        self.reservation.hold_answer(self._held_bytes)
        return events

    async def _write(self, events: Iterable[Json]) -> None:
        for event in events:
            await self._send(server_sent_event(event))

    async def _send(self, data: bytes) -> None:
        await _send_part(self.send, data)
        if data:
            self._written_at = time.monotonic()


async def send_json(send: Send, value: Json) -> None:
    body = encode(value)
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await _put(send, "start", status=200, headers=headers)
    await _send_part(send, body)
    await _put(send, "body")


async def _within(seconds: float, work: Awaitable[_Result]) -> _Result | None:
    try:
        async with asyncio.timeout(seconds) as timeout:
            return await work
    except TimeoutError:
        if timeout.expired():
            return None
        raise


async def _send_part(send: Send, data: bytes) -> None:
    # In slices, so that what a slow client has not read stays within its reservation.
    for start in range(0, len(data), _SLICE_BYTES):
        await _put(send, "body", body=data[start : start + _SLICE_BYTES], more_body=True)


async def _put(send: Send, kind: str, **fields: object) -> None:
    """Send one ASGI message. A "body" without `more_body` ends the response."""
    await send({"type": f"http.response.{kind}", **fields})
    await asyncio.sleep(0)  # a write that failed is noticed only when the loop gets a turn
