"""The middleware: it checks who may call, and turns every error into a response."""

import asyncio
import hmac
import ipaddress
import re
from collections.abc import Callable, Sequence
from itertools import product

from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ouzel.errors import quote
from ouzel.protocols.encoding import encode
from ouzel.protocols.failures import HttpError, as_http_error, shutting_down
from ouzel.server.page.files import page_files

_HOST = re.compile(r"(?:\[(?P<ipv6>[^]]*)\]|(?P<name>[^:]*))(?::\d*)?")
_ERROR_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    429: {"Retry-After": "5"},
    503: {"Retry-After": "5"},
}


class Guards:
    """A web page must not reach a server on loopback, nor a stranger one that has an API key."""

    def __init__(self, api_keys: Sequence[str], is_loopback: bool, origins: Sequence[str]) -> None:
        self.keys = api_keys
        self._is_loopback = is_loopback
        self._origins = [origin.lower().rstrip("/") for origin in origins]
        self._keyless_paths = {"/health", *page_files()}

    def middleware(self) -> list[Middleware]:
        """CORS precedes the key: a preflight has none, and a page must be able to read a 401."""
        cors = Middleware(
            CORSMiddleware,
            allow_origins=self._origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            allow_private_network=True,
            expose_headers=["Retry-After"],
        )
        return [Middleware(_guard, self._check_site), cors, Middleware(_guard, self._check_key)]

    def _key_in(self, headers: Headers) -> str:
        """The first of the server's keys that the headers carry, or an empty string."""
        scheme, _, token = headers.get("authorization", "").partition(" ")
        given = [headers.get("x-api-key", ""), token.strip() if scheme.lower() == "bearer" else ""]
        for sent, key in product(given, self.keys):
            if hmac.compare_digest(sent.encode("latin-1"), key.encode()):
                return key
        return ""

    def _check_site(self, scope: Scope) -> None:
        if not self._is_loopback:
            return
        headers = Headers(scope=scope)
        host = headers.get("host", "localhost").lower()  # only HTTP/1.0 has none, never a browser
        origin = headers.get("origin", "").lower()
        is_invited = origin in self._origins
        is_preflight = is_invited and scope["method"] == "OPTIONS"
        if not (_is_local(host) or is_preflight or self._key_in(headers)):
            remedy = "use 127.0.0.1, or start the server with --api-key and send that key"
            raise HttpError(403, f"the Host header {quote(host)} is not this machine; {remedy}")
        if origin and not is_invited and origin.partition("://")[2] != host:
            remedy = "start the server with --allow-origin and that URL"
            raise HttpError(403, f"the Origin header {quote(origin)} is not allowed; {remedy}")

    def _check_key(self, scope: Scope) -> None:
        """Leaves the valid key in the ASGI scope, since each key has its own prefix cache."""
        scope["api_key"] = self._key_in(Headers(scope=scope))
        if self.keys and not scope["api_key"] and scope["path"] not in self._keyless_paths:
            remedy = "send the server's --api-key in x-api-key, or in Authorization: Bearer"
            raise HttpError(401, f"the API key is missing or wrong; {remedy}")


def refusal(error: HttpError, scope: Scope) -> Response:
    """The response to an error, in the protocol that the client speaks."""
    scope["log"].fail(error)
    # Both protocols use /v1/models, and either may ask for a path that does not exist.
    is_anthropic = scope["path"].startswith("/v1/messages") or (
        "anthropic-version" in Headers(scope=scope)
    )
    body = error.for_anthropic() if is_anthropic else error.for_openai()
    return Response(
        encode(body), error.status, _ERROR_HEADERS.get(error.status), "application/json"
    )


def _guard(app: ASGIApp, check: Callable[[Scope], None]) -> ASGIApp:
    """Middleware that runs `check` before the app, and answers any error that either raises."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        has_answered = False

        async def answer(message: Message) -> None:
            nonlocal has_answered
            has_answered = True
            await send(message)

        async def refuse(error: HttpError) -> None:
            if not has_answered:
                await refusal(error, scope)(scope, receive, send)

        try:
            check(scope)
            await app(scope, receive, answer)
        except ClientDisconnect:
            pass
        except asyncio.CancelledError:  # uvicorn is stopping, and would answer with 500
            await refuse(shutting_down())
        except Exception as error:
            await refuse(as_http_error(error))

    return guarded


def _is_local(host: str) -> bool:
    """Whether a Host header is loopback. No name is resolved, as a stranger may own the DNS."""
    match = _HOST.fullmatch(host)
    name = (match["ipv6"] or match["name"] or "") if match else ""
    try:
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
