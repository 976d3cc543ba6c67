"""The ASGI app: every route of the server."""

import time
from datetime import UTC, datetime

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from ouzel import protocols
from ouzel.errors import quote
from ouzel.protocols.encoding import Json, encode
from ouzel.protocols.failures import HttpError
from ouzel.server.async_engine import AsyncEngine
from ouzel.server.endpoints import Endpoint, choose_model
from ouzel.server.guards import Guards, refusal
from ouzel.server.memory_limiter import MemoryLimiter
from ouzel.server.page.routes import page_routes

_METRICS_TYPE = "text/plain; version=0.0.4"


def make_app(
    engine: AsyncEngine, guards: Guards, limiter: MemoryLimiter, renders_markdown: bool
) -> ASGIApp:
    names, started = engine.names, int(time.time())

    def post(path: str, body_type: type[protocols.Body], only_counts: bool = False) -> Route:
        return Route(path, Endpoint(engine, limiter, body_type, only_counts), methods=["POST"])

    async def models(http: HttpRequest) -> Response:
        entries = [_model_entry(name, started) for name in names]
        page = {"has_more": False, "first_id": names[0], "last_id": names[-1]}
        return _json({"object": "list", "data": entries, **page})

    async def model(http: HttpRequest) -> Response:
        return _json(_model_entry(choose_model(http.path_params["name"], names), started))

    async def health(http: HttpRequest) -> Response:
        private = {"loaded": engine.loaded} if http.scope["api_key"] or not guards.keys else {}
        return _json({"status": "ok", **private})

    async def metrics(http: HttpRequest) -> Response:
        return Response(engine.metrics(), media_type=_METRICS_TYPE)

    app = Starlette(
        routes=[
            post("/v1/chat/completions", protocols.ChatBody),
            post("/v1/completions", protocols.CompletionsBody),
            post("/v1/responses", protocols.ResponsesBody),
            post("/v1/messages", protocols.MessagesBody),
            post("/v1/messages/count_tokens", protocols.MessagesBody, only_counts=True),
            Route("/v1/models", models),
            Route("/v1/models/", models),
            Route("/v1/models/{name:path}", model),
            Route("/health", health),
            Route("/metrics", metrics),
            *page_routes(engine, limiter, renders_markdown),
        ],
        middleware=guards.middleware(),
        exception_handlers={HTTPException: _misrouted},
    )
    app.router.redirect_slashes = False
    return app


def _json(value: Json) -> Response:
    return Response(encode(value), media_type="application/json")


def _model_entry(name: str, created: int) -> Json:
    """OpenAI and Anthropic share the route, so a model is described with the fields of both."""
    return {
        "id": name,
        "object": "model",
        "created": created,
        "owned_by": "ouzel",
        "type": "model",
        "display_name": name,
        "created_at": datetime.fromtimestamp(created, UTC).isoformat(),
        "lifecycle": "active",
    }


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
