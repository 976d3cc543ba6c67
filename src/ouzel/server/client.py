"""The other end of a request: writing to it, and noticing that it has gone."""

import asyncio
from collections.abc import Coroutine

from starlette.types import Message, Receive, Send

from ouzel.protocols.encoding import Json, encode

SLICE_BYTES = 16 << 10  # of one write

_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),  # or nginx holds the events back
]


class Client:
    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive = receive
        self._send = send

    async def attend(self, work: Coroutine[None, None, None]) -> None:
        """Do the work, unless the client leaves first. The body must have been read."""
        working, watching = asyncio.create_task(work), asyncio.create_task(self._watch())
        try:
            await asyncio.wait([working, watching], return_when=asyncio.FIRST_COMPLETED)
        finally:
            working.cancel()
            watching.cancel()
            await asyncio.wait([working])
        if not working.cancelled():
            working.result()

    async def send_json(self, value: Json) -> None:
        body = encode(value)
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        await self._put({"type": "http.response.start", "status": 200, "headers": headers})
        await self.write(body)
        await self.end()

    async def start_stream(self) -> None:
        headers = list(_STREAM_HEADERS)
        await self._put({"type": "http.response.start", "status": 200, "headers": headers})

    async def write(self, data: bytes) -> None:
        # In slices, so that what a slow reader has not taken stays in the request's share.
        for start in range(0, len(data), SLICE_BYTES):
            body = data[start : start + SLICE_BYTES]
            await self._put({"type": "http.response.body", "body": body, "more_body": True})

    async def end(self) -> None:
        await self._put({"type": "http.response.body"})

    async def _put(self, message: Message) -> None:
        await self._send(message)
        await asyncio.sleep(0)  # a write that failed is noticed only when the loop gets a turn

    async def _watch(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
