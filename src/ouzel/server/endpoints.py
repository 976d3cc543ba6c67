"""The life of a request that needs a model: admitted, read, translated, served and let go."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from starlette.requests import ClientDisconnect
from starlette.requests import Request as HttpRequest
from starlette.types import Receive, Scope, Send

from ouzel.errors import quote
from ouzel.llm.request import Request
from ouzel.protocols import Body, Reply
from ouzel.protocols.failures import HttpError, as_http_error
from ouzel.server.bodies import read_json, size_bytes
from ouzel.server.client import Client
from ouzel.server.memory_limiter import MemoryLimiter, Reservation
from ouzel.server.refusals import refusal
from ouzel.server.relay import Relay, backlog_bytes
from ouzel.server.service import Accepted, Service, Stream


@dataclass(frozen=True)
class Endpoint:
    """An ASGI app, since Starlette's responses would notice a disconnect only in a stream."""

    service: Service
    limiter: MemoryLimiter
    shape: type[Body]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            with self.limiter.admit() as reservation:
                request, reply = self._translate(
                    await read_json(HttpRequest(scope, receive), reservation), scope["api_key"]
                )
                # The body is gone now, with its images. The service copies what is left.
                reservation.hold_request(2 * size_bytes(vars(request)) + backlog_bytes(request))
                await self._serve(request, reply, reservation, Client(receive, send))
        except ClientDisconnect:
            pass
        except Exception as error:
            await refusal(as_http_error(error), scope)(scope, receive, send)

    def _translate(self, document: object, api_key: str) -> tuple[Request, Reply]:
        body = self.shape.read(document)
        request = body.request(choose_model(body.model, self.service.names))
        request.checked_options()  # a bad option need not wait for the model to load
        reply = body.reply(request)
        cache_scope = _cache_scope(api_key, request.cache_scope)
        return replace(
            request, is_one_off=_is_one_off(request, reply), cache_scope=cache_scope
        ), reply

    async def _serve(
        self, request: Request, reply: Reply, reservation: Reservation, client: Client
    ) -> None:
        with closing(self.service.start(request, reply.shows_progress)) as stream:
            await client.attend(Relay(stream, reply, reservation, client).run())


class CountingEndpoint(Endpoint):
    async def _serve(
        self, request: Request, reply: Reply, reservation: Reservation, client: Client
    ) -> None:
        with closing(self.service.count(request)) as stream:
            await client.attend(_send_count(stream, client))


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
    """Titles and tags are asked for like this. They quote the chat, so their length is no sign."""
    if request.messages is None or request.tools or reply.is_streamed:
        return False
    return all(message["role"] != "assistant" for message in request.messages)


def _cache_scope(api_key: str, salt: str) -> str:
    """A digest, so that no key reaches the prompt cache's files."""
    if not (api_key or salt):
        return ""
    return hashlib.sha256(json.dumps([api_key, salt]).encode()).hexdigest()


async def _send_count(stream: Stream, client: Client) -> None:
    accepted = await stream.next_event()
    assert isinstance(accepted, Accepted)
    await client.send_json({"input_tokens": accepted.prompt_tokens})
