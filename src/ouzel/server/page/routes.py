"""The page's routes. They ship with its scripts and change with them, so they are no public API."""

from starlette.requests import ClientDisconnect
from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route

from ouzel.protocols.encoding import encode
from ouzel.protocols.failures import HttpError
from ouzel.server.bodies import read_json
from ouzel.server.endpoints import Endpoint
from ouzel.server.memory_limiter import MemoryLimiter
from ouzel.server.page.chat import PageChatBody
from ouzel.server.page.files import page_files, send_file
from ouzel.server.page.live import live_view
from ouzel.server.page.rendering import MAX_CHARACTERS, PLAIN, TEXTS_BYTES, render
from ouzel.server.service import Service

_WAITING_TEXTS = 8
_UNSTORED = {"Cache-Control": "no-store"}


def page_routes(service: Service, limiter: MemoryLimiter, renders_markdown: bool) -> list[Route]:
    texts = MemoryLimiter(
        _WAITING_TEXTS, TEXTS_BYTES
    )  # apart, so that they take no place in the queue

    async def markdown(http: HttpRequest) -> Response:
        with texts.admit() as share:
            try:
                text = await read_json(http, share)
            except ClientDisconnect:
                return Response(status_code=400)
            if not isinstance(text, str) or len(text) > MAX_CHARACTERS:
                raise HttpError(400, f"send a string of at most {MAX_CHARACTERS} characters")
            return _json(await render(text) if renders_markdown else PLAIN)

    async def activity(http: HttpRequest) -> Response:
        return _json(encode(live_view(service)))

    return [
        Route("/page/chat", Endpoint(service, limiter, PageChatBody), methods=["POST"]),
        Route("/page/markdown", markdown, methods=["POST"]),
        Route("/page/activity", activity),
        *(Route(path, send_file) for path in page_files()),
    ]


def _json(body: bytes) -> Response:
    return Response(body, headers=_UNSTORED, media_type="application/json")
