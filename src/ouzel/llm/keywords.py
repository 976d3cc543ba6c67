"""From the arguments of Python's `chat`, `stream` and `batch` to a `Request`."""

from collections.abc import Mapping
from typing import Any

from ouzel.errors import RequestError
from ouzel.llm.request import Request
from ouzel.llm.thinking import should_think


def make_request(prompt: Any, keywords: Mapping[str, Any], **more: Any) -> Request:
    """`more` has fields of `Request` that are not keywords."""
    own = dict(keywords)
    effort = own.pop("reasoning_effort", None)
    own["think"] = should_think(own.get("think"), effort)
    request = Request.from_keywords(prompt, own, effort=effort, **more)
    if effort is not None and request.messages is None:
        raise RequestError(
            "reasoning_effort needs the chat template; give messages, not a raw prompt"
        )
    return request
