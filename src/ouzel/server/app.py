"""The routes."""

import time
from collections.abc import Sequence

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from ouzel import protocols
from ouzel.errors import quote
from ouzel.protocols.encoding import Json, encode
from ouzel.protocols.failures import HttpError, as_http_error
from ouzel.server.endpoints import CountingEndpoint, Endpoint, choose_model
from ouzel.server.guards import Guards
from ouzel.server.memory_limiter import MemoryLimiter
from ouzel.server.page.files import page_files
from ouzel.server.page.routes import page_routes
from ouzel.server.refusals import refusal, refusing_at_shutdown
from ouzel.server.service import Service

_METRICS_TYPE = "text/plain; version=0.0.4"


def make_app(
    service: Service,
    *,
    api_keys: Sequence[str],
    is_loopback: bool,
    origins: Sequence[str] = (),
    queue: int,
    request_memory_bytes: int,
    renders_markdown: bool = True,
) -> ASGIApp:
    """At most `queue` requests are read, wait or run at once, within `request_memory_bytes`."""
    limiter = MemoryLimiter(queue, request_memory_bytes)
    guards = Guards(api_keys, is_loopback, origins, {"/health", *page_files()})
    started = int(time.time())

    def post(path: str, shape: type[protocols.Body], endpoint: type[Endpoint] = Endpoint) -> Route:
        return Route(path, endpoint(service, limiter, shape), methods=["POST"])

    async def models(http: HttpRequest) -> Response:
        return _json(protocols.model_list(service.names, started))

    async def model(http: HttpRequest) -> Response:
        name = choose_model(http.path_params["name"], service.names)
        return _json(protocols.model_entry(name, started))

    async def health(http: HttpRequest) -> Response:
        private = {"loaded": service.loaded} if guards.is_authorized(http.headers) else {}
        return _json({"status": "ok", **private})

    async def metrics(http: HttpRequest) -> Response:
        return Response(service.metrics(), media_type=_METRICS_TYPE)

    app = Starlette(
        routes=[
            post("/v1/chat/completions", protocols.ChatBody),
            post("/v1/completions", protocols.CompletionsBody),
            post("/v1/responses", protocols.ResponsesBody),
            post("/v1/messages", protocols.MessagesBody),
            post("/v1/messages/count_tokens", protocols.MessagesBody, CountingEndpoint),
            Route("/v1/models", models),
            Route("/v1/models/", models),
            Route("/v1/models/{name:path}", model),
            Route("/health", health),
            Route("/metrics", metrics),
            *page_routes(service, limiter, renders_markdown),
        ],
        middleware=[*guards.middleware(), Middleware(refusing_at_shutdown)],
        exception_handlers={HTTPException: _misrouted, HttpError: _failed, Exception: _failed},
    )
    app.router.redirect_slashes = False
    return app


def _json(value: Json) -> Response:
    return Response(encode(value), media_type="application/json")


async def _failed(http: HttpRequest, error: Exception) -> Response:
    return refusal(as_http_error(error), http.scope)


async def _misrouted(http: HttpRequest, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    path = quote(http.scope["path"])
    if not error.headers:
        remedy = "the base URL ends in /v1 for OpenAI's clients, and without it for Anthropic's"
        return refusal(HttpError(404, f"there is no route {path}; {remedy}"), http.scope)
    message = f"{path} does not take {http.method}; use {error.headers['Allow']}"
    response = refusal(HttpError(405, message), http.scope)
    response.headers.update(error.headers)
    return response
