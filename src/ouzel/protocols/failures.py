"""Why a request failed, and how each protocol says so."""

import logging

from ouzel.errors import BudgetError, ContextError, OuzelError, RequestError
from ouzel.protocols.encoding import Json

CONTEXT_CODE = "context_length_exceeded"

_OPENAI_CODES = {401: "invalid_api_key", 429: "rate_limit_exceeded"}
_ANTHROPIC_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    500: "api_error",
    503: "overloaded_error",
}


class HttpError(Exception):
    def __init__(
        self, status: int, message: str, *, code: str | None = None, field: str | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.message = message
        self.code = code or _OPENAI_CODES.get(status)
        self.field = field

    def for_openai(self) -> Json:
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        error = {"message": self.message, "type": kind, "param": self.field, "code": self.code}
        return {"error": error}

    def for_anthropic(self) -> Json:
        kind = _ANTHROPIC_TYPES.get(self.status, "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": self.message}}


def bad_field(field: str, problem: str) -> HttpError:
    return HttpError(400, f"{field} {problem}", field=field)


def shutting_down() -> HttpError:
    return HttpError(503, "the server is shutting down; try again once it is back")


def as_http_error(error: Exception) -> HttpError:
    """The result drops the error's traceback, which could keep a model in memory."""
    match error:
        case HttpError():
            return error
        case ContextError():
            # Claude Code compacts on these words, and OpenAI's clients on the code.
            sizes = f"{error.prompt_tokens} tokens > {error.context} maximum"
            return HttpError(400, f"prompt is too long: {sizes}", code=CONTEXT_CODE)
        case RequestError():
            return HttpError(400, str(error))
        case BudgetError():
            return HttpError(413, str(error))
        case OuzelError():
            return HttpError(500, str(error))
        case MemoryError():
            return HttpError(500, "the system refuses memory; serve with a lower --memory")
    logging.getLogger("ouzel").error("a request failed unexpectedly", exc_info=error)
    return HttpError(500, f"an unexpected {type(error).__name__}; the server's log has the details")
