"""Serves a request that needs a model: admits it, reads it, translates it and runs it."""

import asyncio
import hashlib
import json
from collections.abc import Coroutine, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from starlette.requests import Request as HttpRequest
from starlette.types import Receive, Scope, Send

from ouzel.errors import quote
from ouzel.llm.request import Request
from ouzel.protocols import Body, Reply
from ouzel.protocols.failures import HttpError
from ouzel.server.async_engine import AsyncEngine
from ouzel.server.bodies import read_json, size_bytes
from ouzel.server.memory_limiter import MemoryLimiter
from ouzel.server.relay import Relay, backlog_bytes


@dataclass(frozen=True)
class Endpoint:
    """An ASGI app, since Starlette's responses would notice a disconnect only in a stream."""

    engine: AsyncEngine
    limiter: MemoryLimiter
    body_type: type[Body]
    only_counts: bool = False  # answers with the prompt's length, and generates nothing

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self.limiter.admit() as reservation:
            http = HttpRequest(scope, receive)
            request, reply = self._translate(await read_json(http, reservation), scope["api_key"])
            # The body is gone now, with its images. Preparing the prompt copies what is left.
            reservation.hold_request(2 * size_bytes(vars(request)) + backlog_bytes(request))
            stream = self.engine.start(request, reply.shows_progress, self.only_counts)
            with closing(stream):
                relay = Relay(stream, reply, reservation, send)
                await _until_disconnect(relay.count() if self.only_counts else relay.run(), receive)

    def _translate(self, document: object, api_key: str) -> tuple[Request, Reply]:
        body = self.body_type.read(document)
        request = body.request(choose_model(body.model, self.engine.names))
        request.checked_options()  # a bad option need not wait for the model to load
        reply, scope = body.reply(request), _cache_scope(api_key, request.cache_scope)
        return replace(request, is_one_off=_is_one_off(request, reply), cache_scope=scope), reply


def choose_model(name: str, names: Sequence[str]) -> str:
    """A lone model answers to any name: agents use names of their own for side requests."""
    if name in names:
        return name
    if len(names) == 1:
        return names[0]
    problem = f"there is no model {quote(name)}" if name else "the request names no model"
    message = f"{problem}; use one of {', '.join(names)}"
    raise HttpError(404, message, code="model_not_found", field="model")


def _is_one_off(request: Request, reply: Reply) -> bool:
    """Whether it looks like a chat client's request for a title or tags, with no next turn."""
    if request.messages is None or request.tools or reply.is_streamed:
        return False
    return all(message["role"] != "assistant" for message in request.messages)


def _cache_scope(api_key: str, salt: str) -> str:
    """Requests share the prefix cache only within a scope. Hashing keeps keys out of its files."""
    if not (api_key or salt):
        return ""
    return hashlib.sha256(json.dumps([api_key, salt]).encode()).hexdigest()


async def _until_disconnect(work: Coroutine[None, None, None], receive: Receive) -> None:
    """Do the work, and cancel it if the client leaves first. The body must have been read."""

    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass

    working, watching = asyncio.create_task(work), asyncio.create_task(watch())
    try:
        await asyncio.wait([working, watching], return_when=asyncio.FIRST_COMPLETED)
    finally:
        working.cancel()
        watching.cancel()
        await asyncio.wait([working])
    if not working.cancelled():
        working.result()
