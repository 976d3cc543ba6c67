"""A failure as an HTTP response, in the protocol of whoever asked."""

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import Scope

from ouzel.protocols.encoding import encode
from ouzel.protocols.failures import HttpError

_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    429: {"Retry-After": "5"},
}


def refusal(error: HttpError, scope: Scope) -> Response:
    # Both protocols use /v1/models, and either may ask for a path that does not exist.
    is_anthropic = scope["path"].startswith("/v1/messages") or (
        "anthropic-version" in Headers(scope=scope)
    )
    body = error.for_anthropic() if is_anthropic else error.for_openai()
    return Response(encode(body), error.status, _HEADERS.get(error.status), "application/json")
