"""Carries a request's events to its client, streamed or whole, in any protocol."""

import asyncio
import time
from collections.abc import Iterable
from dataclasses import dataclass

from starlette.types import Send

from ouzel.llm.request import Request
from ouzel.llm.results import Progress
from ouzel.protocols import Reply
from ouzel.protocols.encoding import Json, encode, server_sent_event
from ouzel.protocols.failures import as_http_error
from ouzel.server.connection import SOCKET_BYTES
from ouzel.server.memory_limiter import Reservation
from ouzel.server.streams import BACKLOG_EVENTS, Accepted, AsyncStream, Event

ACCEPT_SECONDS = 3.0  # a stream's headers wait so long, so that a bad request gets its status
KEEP_ALIVE_SECONDS = 5.0

_SLICE_BYTES = 16 << 10  # the size of one write
_BYTES_PER_TOKEN = 48  # of the prompt, as a list of integers
_BYTES_PER_PIECE = 320
_BYTES_PER_LOGPROB = 192

_STREAM_HEADERS = (
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),  # or nginx holds the events back
)


def backlog_bytes(request: Request) -> int:
    """The most memory that can pile up for a client that does not read, with the socket's."""
    alternatives = request.options.get("logprobs")
    logprobs = 0 if alternatives is None else 1 + alternatives
    piece_bytes = _BYTES_PER_PIECE + logprobs * _BYTES_PER_LOGPROB
    return BACKLOG_EVENTS * piece_bytes + 2 * _SLICE_BYTES + SOCKET_BYTES


@dataclass
class Relay:
    source: AsyncStream
    reply: Reply
    reservation: Reservation
    send: Send
    _written_at: float = 0

    async def run(self) -> None:
        """Send the answer. An error is raised only while the client has been sent nothing."""
        await (self._stream() if self.reply.is_streamed else self._collect())

    async def count(self) -> None:
        """Send only the length of the prompt."""
        accepted = await self.source.next_event()
        assert isinstance(accepted, Accepted)
        await self._send_json({"input_tokens": accepted.prompt_tokens})

    async def _collect(self) -> None:
        while not self.reply.is_finished:
            self._take(await self.source.next_event())
        await self._send_json(self.reply.whole())

    async def _stream(self) -> None:
        error = None
        try:
            if accepted := await self._next_event(ACCEPT_SECONDS):
                self._take(accepted)
        except Exception as cause:
            error = as_http_error(cause)
            if not self.reply.streams_error(error):
                raise error from None

        await self._put("start", status=200, headers=list(_STREAM_HEADERS))
        await self._write(self.reply.opening())
        try:
            if error:
                raise error
            await self._stream_answer()
        except Exception as cause:
            await self._write(self.reply.failing(as_http_error(cause)))
        await self._send(self.reply.trailer)
        await self._put("body")

    async def _stream_answer(self) -> None:
        while not self.reply.is_finished:
            # Timed from the last write, since the pieces of a call that is held back show nothing.
            left_seconds = self._written_at + KEEP_ALIVE_SECONDS - time.monotonic()
            if left_seconds <= 0:
                await self._write(self.reply.keep_alive())
            elif event := await self._next_event(left_seconds):
                await self._write_batch(event)
        await self._write(self.reply.closing())

    async def _write_batch(self, first: Event) -> None:
        """Write an event, and those that have already arrived after it, in one packet."""
        batch = b"".join(map(server_sent_event, self._take(first)))
        try:
            while len(batch) < _SLICE_BYTES and not self.reply.is_finished:
                if not (event := await self._next_event(0)):
                    break
                batch += b"".join(map(server_sent_event, self._take(event)))
            self.reservation.hold_answer(self.reply.held_bytes + len(batch))
        finally:
            await self._send(batch)

    async def _next_event(self, seconds: float) -> Event | None:
        try:
            async with asyncio.timeout(seconds) as timeout:
                return await self.source.next_event()
        except TimeoutError:
            if timeout.expired():
                return None
            raise

    def _take(self, event: Event) -> list[Json]:
        """Reserve an event's memory, and give what a stream sends for it."""
        if isinstance(event, Accepted):
            self.reply.prompt_tokens = event.prompt_tokens
            tokens_bytes = _BYTES_PER_TOKEN * event.prompt_tokens
            self.reservation.hold_request(self.reservation.request_bytes + tokens_bytes)
            return []
        if isinstance(event, Progress):
            return self.reply.progressing(event)
        events = self.reply.add(event)
        self.reservation.hold_answer(self.reply.held_bytes)
        return events

    async def _write(self, events: Iterable[Json]) -> None:
        for event in events:
            await self._send(server_sent_event(event))

    async def _send_json(self, value: Json) -> None:
        body = encode(value)
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        await self._put("start", status=200, headers=headers)
        await self._send(body)
        await self._put("body")

    async def _send(self, data: bytes) -> None:
        # In slices, so that what a slow client has not read stays within its reservation.
        for start in range(0, len(data), _SLICE_BYTES):
            await self._put("body", body=data[start : start + _SLICE_BYTES], more_body=True)
            self._written_at = time.monotonic()

    async def _put(self, kind: str, **fields: object) -> None:
        """Send one ASGI message. A "body" without `more_body` ends the response."""
        await self.send({"type": f"http.response.{kind}", **fields})
        await asyncio.sleep(0)  # a write that failed is noticed only when the loop gets a turn
