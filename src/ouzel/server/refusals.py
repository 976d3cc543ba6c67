"""A failure as an HTTP response, in the protocol of whoever asked."""

import asyncio

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ouzel.protocols.encoding import encode
from ouzel.protocols.failures import HttpError, shutting_down

_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    429: {"Retry-After": "5"},
    503: {"Retry-After": "5"},
}


def refusal(error: HttpError, scope: Scope) -> Response:
    # Both protocols use /v1/models, and either may ask for a path that does not exist.
    is_anthropic = scope["path"].startswith("/v1/messages") or (
        "anthropic-version" in Headers(scope=scope)
    )
    body = error.for_anthropic() if is_anthropic else error.for_openai()
    return Response(encode(body), error.status, _HEADERS.get(error.status), "application/json")


def refusing_at_shutdown(app: ASGIApp) -> ASGIApp:
    """As it stops, uvicorn cancels the requests that are left, and would answer them with 500."""

    async def refusing(scope: Scope, receive: Receive, send: Send) -> None:
        has_answered = False

        async def answer(message: Message) -> None:
            nonlocal has_answered
            has_answered = True
            await send(message)

        try:
            await app(scope, receive, answer)
        except asyncio.CancelledError:
            if not has_answered:
                await refusal(shutting_down(), scope)(scope, receive, send)

    return refusing
