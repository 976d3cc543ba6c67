"""From the arguments of Python's `chat`, `stream` and `batch` to a `Request`."""

from collections.abc import Mapping
from inspect import isroutine
from typing import Any, get_origin

from ouzel.errors import RequestError
from ouzel.llm.request import Request
from ouzel.llm.thinking import should_think


def make_request(prompt: Any, keywords: Mapping[str, Any], **more: Any) -> Request:
    """Types and functions become JSON schemas. `more` has fields that are not keywords."""
    own = dict(keywords)
    effort = own.pop("reasoning_effort", None)
    own["think"] = should_think(own.get("think"), effort)
    own["schema"] = _as_schema(own.get("schema"))
    if isinstance(tools := own.get("tools"), list | tuple):
        own["tools"] = list(map(_as_tool, tools))
    elif isroutine(tools):
        raise RequestError(f"tools must be a list; write tools=[{tools.__name__}]")
    if isroutine(choice := own.get("tool_choice")):
        own["tool_choice"] = {"name": choice.__name__}
    request = Request.from_keywords(prompt, own, effort=effort, **more)
    if effort is not None and request.messages is None:
        raise RequestError(
            "reasoning_effort needs the chat template; give messages, not a raw prompt"
        )
    return request


def _as_schema(schema: object) -> object:
    is_alias = type(schema).__name__ in ("NewType", "TypeAliasType")  # also typing_extensions's
    if not (isinstance(schema, type) or get_origin(schema) or is_alias):
        return schema
    from ouzel.llm.reflection import schema_of_type

    return schema_of_type(schema)


def _as_tool(tool: object) -> object:
    if isinstance(tool, Mapping):
        return tool
    if not isroutine(tool):
        kind = "a class" if isinstance(tool, type) else type(tool).__name__
        raise RequestError(f"tools must be a list of functions or mappings, and one is {kind}")
    from ouzel.llm.reflection import tool_of_function

    return tool_of_function(tool)
