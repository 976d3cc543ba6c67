"""Who may call: a web page must not reach a server on loopback, nor a stranger one with a key."""

import hmac
import ipaddress
import re
from collections.abc import Callable, Collection, Sequence
from itertools import product

from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from ouzel.errors import quote
from ouzel.protocols.failures import HttpError
from ouzel.server.refusals import refusal

_HOST = re.compile(r"(?:\[(?P<ipv6>[^]]*)\]|(?P<name>[^:]*))(?::\d*)?")


class Guards:
    def __init__(
        self,
        api_keys: Sequence[str],
        is_loopback: bool,
        origins: Sequence[str],
        keyless_paths: Collection[str],
    ) -> None:
        self._keys = api_keys
        self._is_loopback = is_loopback
        self._origins = [origin.lower().rstrip("/") for origin in origins]
        self._keyless_paths = keyless_paths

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
        return [Middleware(_guarded, self._check_site), cors, Middleware(_guarded, self._check_key)]

    def is_authorized(self, headers: Headers) -> bool:
        return not self._keys or bool(self._key_in(headers))

    def _key_in(self, headers: Headers) -> str:
        """The first of the server's keys that the headers carry, or an empty string."""
        scheme, _, token = headers.get("authorization", "").partition(" ")
        given = [headers.get("x-api-key", ""), token.strip() if scheme.lower() == "bearer" else ""]
        for sent, key in product(given, self._keys):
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
        """It leaves the key in the scope, for the endpoint to choose a prompt cache by."""
        scope["api_key"] = self._key_in(Headers(scope=scope))
        if self._keys and not scope["api_key"] and scope["path"] not in self._keyless_paths:
            remedy = "send the server's --api-key in x-api-key, or in Authorization: Bearer"
            raise HttpError(401, f"the API key is missing or wrong; {remedy}")


def _guarded(app: ASGIApp, check: Callable[[Scope], None]) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if scope["type"] == "http":
                check(scope)
        except HttpError as error:
            await refusal(error, scope)(scope, receive, send)
        else:
            await app(scope, receive, send)

    return guarded


def _is_local(host: str) -> bool:
    """By its spelling alone: a name that resolves to loopback may be a stranger's."""
    match = _HOST.fullmatch(host)
    name = (match["ipv6"] or match["name"] or "") if match else ""
    try:
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
