"""Carries a job's events to its client, streamed or whole, in any protocol."""

import asyncio
import time
from collections.abc import Iterable

from ouzel.llm.request import Request
from ouzel.llm.results import Progress
from ouzel.protocols import Reply
from ouzel.protocols.encoding import Json, server_sent_event
from ouzel.protocols.failures import as_http_error
from ouzel.server.client import SLICE_BYTES, Client
from ouzel.server.connection import SOCKET_BYTES
from ouzel.server.memory_limiter import Reservation
from ouzel.server.service import BACKLOG_EVENTS, Accepted, Event, Stream

ACCEPT_SECONDS = 3.0  # that a stream's headers wait, so that a bad request gets its status
KEEP_ALIVE_SECONDS = 5.0

_BYTES_PER_TOKEN = 48  # of the prompt, as a list of integers
_BYTES_PER_PIECE = 320
_BYTES_PER_LOGPROB = 192


def backlog_bytes(request: Request) -> int:
    """The most that waits for a client that does not read: in its job, and in its connection."""
    alternatives = request.options.get("logprobs")
    logprobs = 0 if alternatives is None else 1 + alternatives
    piece_bytes = _BYTES_PER_PIECE + logprobs * _BYTES_PER_LOGPROB
    return BACKLOG_EVENTS * piece_bytes + 2 * SLICE_BYTES + SOCKET_BYTES


class Relay:
    def __init__(
        self, stream: Stream, reply: Reply, reservation: Reservation, client: Client
    ) -> None:
        self._source = stream
        self._reply = reply
        self._reservation = reservation
        self._client = client
        self._written_at = 0.0

    async def run(self) -> None:
        """An error is raised only while the client has been sent nothing."""
        await (self._stream() if self._reply.is_streamed else self._collect())

    async def _collect(self) -> None:
        while not self._reply.is_finished:
            self._take(await self._source.next_event())
        await self._client.send_json(self._reply.whole())

    async def _stream(self) -> None:
        error = None
        try:
            if accepted := await self._next_event(ACCEPT_SECONDS):
                self._take(accepted)
        except Exception as cause:
            error = as_http_error(cause)
            if not self._reply.streams_error(error):
                raise error from cause

        await self._client.start_stream()
        await self._write(self._reply.opening())
        try:
            if error:
                raise error
            await self._stream_answer()
        except Exception as cause:
            await self._write(self._reply.failing(as_http_error(cause)))
        await self._client.write(self._reply.trailer)
        await self._client.end()

    async def _stream_answer(self) -> None:
        while not self._reply.is_finished:
            # Timed from the last write, since the pieces of a call that is held back show nothing.
            left_seconds = self._written_at + KEEP_ALIVE_SECONDS - time.monotonic()
            if left_seconds <= 0:
                await self._write(self._reply.keep_alive())
            elif event := await self._next_event(left_seconds):
                await self._write_batch(event)
        await self._write(self._reply.closing())

    async def _write_batch(self, first: Event) -> None:
        """With the events that are there already, in one packet."""
        batch = b"".join(map(server_sent_event, self._take(first)))
        try:
            while len(batch) < SLICE_BYTES and not self._reply.is_finished:
                if not (event := await self._next_event(0)):
                    break
                batch += b"".join(map(server_sent_event, self._take(event)))
            self._reservation.hold_answer(self._reply.held_bytes + len(batch))
        finally:
            await self._send(batch)

    async def _next_event(self, seconds: float) -> Event | None:
        try:
            async with asyncio.timeout(seconds) as timeout:
                return await self._source.next_event()
        except TimeoutError:
            if timeout.expired():
                return None
            raise

    def _take(self, event: Event) -> list[Json]:
        if isinstance(event, Accepted):
            self._reply.prompt_tokens = event.prompt_tokens
            tokens_bytes = _BYTES_PER_TOKEN * event.prompt_tokens
            self._reservation.hold_request(self._reservation.request_bytes + tokens_bytes)
            return []
        if isinstance(event, Progress):
            return self._reply.progressing(event)
        events = self._reply.add(event)
        self._reservation.hold_answer(self._reply.held_bytes)
        return events

    async def _write(self, events: Iterable[Json]) -> None:
        for event in events:
            await self._send(server_sent_event(event))

    async def _send(self, data: bytes) -> None:
        if data:
            await self._client.write(data)
            self._written_at = time.monotonic()
