"""The ASGI app: every route of the server."""

import time
from datetime import UTC, datetime
from functools import partial

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from ouzel import protocols
from ouzel.errors import quote
from ouzel.protocols import tokens
from ouzel.protocols.encoding import Json, encode
from ouzel.protocols.failures import HttpError
from ouzel.server.async_engine import AsyncEngine
from ouzel.server.endpoints import Endpoint, choose_model
from ouzel.server.guards import Guards, refusal
from ouzel.server.memory_limiter import MemoryLimiter
from ouzel.server.missing_routes import explain_missing
from ouzel.server.page.routes import page_routes
from ouzel.server.request_log import with_request_log

_METRICS_TYPE = "text/plain; version=0.0.4"


def make_app(
    engine: AsyncEngine, guards: Guards, limiter: MemoryLimiter, renders_markdown: bool
) -> ASGIApp:
    names, started = engine.names, int(time.time())

    def route(path: str, body_type: type[protocols.Body], method: str = "POST") -> Route:
        return Route(path, Endpoint(engine, limiter, body_type), methods=[method])

    def describe(name: str) -> Json:
        return _model_entry(name, started, engine.contexts[name])

    async def models(http: HttpRequest) -> Response:
        page = {"has_more": False, "first_id": names[0], "last_id": names[-1]}
        return _json({"object": "list", "data": list(map(describe, names)), **page})

    async def model(http: HttpRequest) -> Response:
        return _json(describe(choose_model(http.path_params["name"], names)))

    async def health(http: HttpRequest) -> Response:
        private = {"loaded": engine.loaded} if http.scope["api_key"] or not guards.keys else {}
        return _json({"status": "ok", **private})

    async def metrics(http: HttpRequest) -> Response:
        return Response(engine.metrics(), media_type=_METRICS_TYPE)

    public = [
        route("/v1/chat/completions", protocols.ChatBody),
        route("/v1/completions", protocols.CompletionsBody),
        route("/v1/responses", protocols.ResponsesBody),
        route("/v1/messages", protocols.MessagesBody),
        route("/v1/messages/count_tokens", tokens.CountBody),
        route("/tokenize", tokens.TokenizeBody),
        route("/detokenize", tokens.DetokenizeBody),
        route("/tokenizer_info", tokens.TokenizerInfoBody, "GET"),
        Route("/v1/models", models),
        Route("/health", health),
        Route("/metrics", metrics),
    ]
    app = Starlette(
        routes=[
            *public,
            Route("/v1/models/", models),
            Route("/v1/models/{name:path}", model),
            *page_routes(engine, limiter, renders_markdown),
        ],
        middleware=[Middleware(with_request_log), *guards.middleware()],
        exception_handlers={HTTPException: partial(_misrouted, [one.path for one in public])},
    )
    app.router.redirect_slashes = False
    return app


def _json(value: Json) -> Response:
    return Response(encode(value), media_type="application/json")


def _model_entry(name: str, created: int, context: int) -> Json:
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
        "max_input_tokens": context,
        "max_model_len": context,  # vLLM's name for it
        "context_length": context,  # OpenRouter's
    }


async def _misrouted(routes: list[str], http: HttpRequest, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    path = quote(http.scope["path"])
    if not error.headers:
        return refusal(HttpError(404, explain_missing(http.scope["path"], routes)), http.scope)
    message = f"{path} does not take {http.method}; use {error.headers['Allow']}"
    response = refusal(HttpError(405, message), http.scope)
    response.headers.update(error.headers)
    return response
