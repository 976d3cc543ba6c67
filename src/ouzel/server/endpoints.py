"""Serves a request that needs a model: admits it, reads it, translates it and runs it."""

import asyncio
import hashlib
import json
from collections.abc import Coroutine, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import cast

from starlette.requests import Request as HttpRequest
from starlette.types import Receive, Scope, Send

from ouzel.chat.messages import Message, checked_messages, images_in
from ouzel.errors import quote
from ouzel.hub import SHORT_NAMES
from ouzel.llm.request import Request
from ouzel.protocols import Body, Reply
from ouzel.protocols.failures import HttpError
from ouzel.protocols.tokens import Query, Tokenized
from ouzel.server.async_engine import AsyncEngine
from ouzel.server.bodies import read_json, size_bytes
from ouzel.server.media import with_files
from ouzel.server.memory_limiter import MemoryLimiter, Reservation
from ouzel.server.merging import MergedStreams
from ouzel.server.relay import Relay, backlog_bytes, send_json
from ouzel.server.request_log import LogEntry
from ouzel.server.streams import AsyncStream

_Work = Coroutine[None, None, None]


@dataclass(frozen=True)
class Endpoint:
    """An ASGI app, since Starlette's responses would notice a disconnect only in a stream."""

    engine: AsyncEngine
    limiter: MemoryLimiter
    body_type: type[Body]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        serve = self._query if issubclass(self.body_type, Query) else self._generate
        with self.limiter.admit() as reservation:
            await serve(HttpRequest(scope, receive), reservation, send)

    async def _generate(self, http: HttpRequest, reservation: Reservation, send: Send) -> None:
        requests, replies = self._translate(*await self._read(http, reservation))
        # The body is gone now. Preparing a prompt copies what is left of it, but not its images.
        reservation.hold_request(2 * _request_bytes(requests) + backlog_bytes(requests))
        shows_progress = replies[0].shows_progress
        sources = MergedStreams([self.engine.start(one, shows_progress) for one in requests])
        log: LogEntry = http.scope["log"]
        with closing(sources):
            log.begin(requests[0], sources.streams)
            relay = Relay(sources, replies, reservation, send, log)
            await _until_disconnect(relay.run(), http.receive, log.report_progress())

    async def _query(self, http: HttpRequest, reservation: Reservation, send: Send) -> None:
        query, request = await self._read(http, reservation)
        assert isinstance(query, Query)
        reservation.hold_request(reservation.request_bytes + query.tokenizing_bytes())

        async def answer(stream: AsyncStream) -> None:
            found = await stream.next_event()
            assert isinstance(found, Tokenized)
            reservation.hold_answer(query.answer_bytes(found))
            value = query.answer(found)
            del found  # a slow client must not keep the tokenizer of a model that has gone
            await send_json(send, value)

        with closing(stream := self.engine.start(request, False, query.tokenize)):
            http.scope["log"].begin(request, [stream])
            await _until_disconnect(answer(stream), http.receive)

    async def _read(self, http: HttpRequest, reservation: Reservation) -> tuple[Body, Request]:
        files: list[bytes] = []
        if http.method == "POST":
            document = await read_json(http, reservation, files if self.engine.has_sight else None)
        else:
            document = dict(http.query_params)
        body = self.body_type.read(document, is_served=True)
        request = self.engine.defaults.request(body, choose_model(body.model, self.engine.names))
        request.checked_options()  # a bad option need not wait for the model to load
        if images_in(messages := cast(list[Message], request.messages or [])):
            if self.engine.has_sight:
                request = replace(request, messages=[with_files(one, files) for one in messages])
            else:  # nor need the refusal of an image
                request = replace(request, messages=checked_messages(messages))
        cache_scope = _cache_scope(http.scope["api_key"], request.cache_scope)
        return body, replace(request, cache_scope=cache_scope)

    def _translate(self, body: Body, request: Request) -> tuple[list[Request], list[Reply]]:
        """A request and a reply for each answer."""
        requests = body.requests(request)
        first, *others = map(body.reply, requests)
        first.lead(others)
        is_one_off = _is_one_off(request, first)
        return [replace(one, is_one_off=is_one_off) for one in requests], [first, *others]


def choose_model(name: str, names: Sequence[str]) -> str:
    """A lone model answers to any name: agents use names of their own for side requests."""
    if name in names:
        return name
    if name in SHORT_NAMES and (meant := str(SHORT_NAMES[name])) in names:
        return meant
    if len(names) == 1:
        return names[0]
    problem = f"there is no model {quote(name)}" if name else "the request names no model"
    message = f"{problem}; use one of {', '.join(names)}"
    raise HttpError(404, message, code="model_not_found", field="model")


def _request_bytes(requests: Sequence[Request]) -> int:
    """The memory of a body's requests, which share all but their prompts."""
    first = requests[0]
    others = {id(one.prompt): one.prompt for one in requests if one.prompt is not first.prompt}
    return size_bytes(vars(first)) + sum(map(size_bytes, others.values()))


def _is_one_off(request: Request, reply: Reply) -> bool:
    """Whether it looks like a prompt to score, or a chat client's request for a title or tags."""
    if request.messages is None:
        return request.echoes
    if request.tools or request.only_prefills or reply.is_streamed:
        return False
    return all(message["role"] != "assistant" for message in request.messages)


def _cache_scope(api_key: str, salt: str) -> str:
    """Requests share the prefix cache only within a scope. Hashing keeps keys out of its files."""
    if not (api_key or salt):
        return ""
    return hashlib.sha256(json.dumps([api_key, salt]).encode()).hexdigest()


async def _until_disconnect(work: _Work, receive: Receive, *meanwhile: _Work) -> None:
    """Do the work, and cancel it if the client leaves first. The body must have been read."""

    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass

    tasks = list(map(asyncio.create_task, (work, watch(), *meanwhile)))
    working = tasks[0]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait([working])
    if not working.cancelled():
        working.result()
