"""A request's tools and `tool_choice`, checked, and the calls that a model makes."""

import json
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ouzel.chat.calls.shapes import ValueShape
from ouzel.chat.messages import map_strings
from ouzel.errors import RequestError, quote
from ouzel.tokenizer.tokenizer import valid_unicode

# Fields of a tool that speak to a provider's server, and not to the model.
_FOR_SERVERS = ("cache_control", "defer_loading", "allowed_callers", "eager_input_streaming")


class DeferredTool(dict[str, Any]):
    """The JSON of a tool that may be called, but is left out of the prompt's list of tools.

    A message shows it once it is needed, so that the start of the prompt stays cached.
    """

    def announcement(self) -> str:
        (tool,) = _checked_tools([self])
        return f"You can now call this tool: {json.dumps(tool.given, ensure_ascii=False)}"


@dataclass(frozen=True)
class Tool:
    name: str
    description: str = ""
    parameters: Mapping[str, Any] = field(default_factory=dict)  # a JSON Schema
    is_strict: bool = False  # its arguments are enforced even when no call is required
    given: Mapping[str, Any] = field(default_factory=dict)  # as the template is to see it
    is_deferred: bool = False


@dataclass(frozen=True, kw_only=True)
class ToolCall:
    id: str = field(default_factory=lambda: f"call_{secrets.token_hex(12)}", compare=False)
    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class ToolConfig:
    """What a request lets the model write, as the prompt, the parser and the grammar all see it."""

    offered: tuple[Tool, ...] = ()  # all the request's tools: `tool_choice` leaves the prompt alone
    allowed: tuple[Tool, ...] = ()  # those that may be called
    is_required: bool = False  # the answer must be a call
    is_parallel: bool = True  # the answer may have several calls
    has_schema: bool = False  # the answer is either calls or JSON

    @property
    def is_guided(self) -> bool:
        """Whether decoding is guided by a grammar, so that calls need no repairs."""
        return self.has_schema or self.is_required or any(tool.is_strict for tool in self.allowed)

    @property
    def listed(self) -> tuple[Tool, ...]:
        """Those that the template is given."""
        return tuple(tool for tool in self.offered if not tool.is_deferred)

    def allows(self, name: str) -> bool:
        return any(tool.name == name for tool in self.allowed)

    def enforces(self, name: str) -> bool:
        """Whether the arguments of this tool follow its schema."""
        named = (tool for tool in self.allowed if tool.name == name)
        return self.is_required or any(tool.is_strict for tool in named)

    def shape(self, name: str) -> ValueShape:
        parameters = next((tool.parameters for tool in self.offered if tool.name == name), {})
        return ValueShape(parameters, [parameters])


def make_tool_config(tools: object, choice: object = None, parallel: object = None) -> ToolConfig:
    """Check OpenAI's `tools`, `tool_choice` and `parallel_tool_calls`, wrapped or bare."""
    offered = () if tools is None else _checked_tools(tools)
    if parallel not in (True, False, None):
        raise RequestError(f"parallel_tool_calls must be True or False, not {quote(parallel)}")
    is_parallel = parallel is None or bool(parallel)
    match choice:
        case None | "auto":
            return ToolConfig(offered, offered, False, is_parallel)
        case "none":
            return ToolConfig(offered)
        case "required" if offered:
            return ToolConfig(offered, offered, True, is_parallel)
        case "required":
            raise RequestError("tool_choice requires a call, but there are no tools; give some")
        case {"type": "allowed_tools", "allowed_tools": {"tools": list(listed)} as subset}:
            names = {tool.name for tool in _checked_tools(listed)}
            allowed = tuple(tool for tool in offered if tool.name in names)
            if unknown := names - {tool.name for tool in allowed}:
                raise _not_offered(min(unknown), offered)
            if (is_required := subset.get("mode") == "required") and not allowed:
                raise RequestError("tool_choice requires a call, but allows no tool; list some")
            return ToolConfig(offered, allowed, is_required, is_parallel)
        case {"function": {"name": str(name)}} | {"name": str(name)}:
            if named := tuple(tool for tool in offered if tool.name == name):
                return ToolConfig(offered, named[:1], True, False)
            raise _not_offered(name, offered)
    raise RequestError(
        f'tool_choice must be "auto", "none", "required" or {{"name": ...}}, not {quote(choice)}'
    )


def _not_offered(name: str, offered: tuple[Tool, ...]) -> RequestError:
    names = quote(", ".join(tool.name for tool in offered))
    return RequestError(
        f"tool_choice names {quote(name)}, which is not among the tools that the model can call: "
        f"{names}"
    )


def _checked_tools(tools: object) -> tuple[Tool, ...]:
    if not isinstance(tools, list | tuple) or not all(isinstance(t, Mapping) for t in tools):
        raise RequestError("tools must be a list of mappings, each the JSON schema of a tool")
    are_deferred = (isinstance(tool, DeferredTool) for tool in tools)
    return tuple(map(_tool, map_strings(valid_unicode, tools), are_deferred))


def _tool(given: dict[str, Any], is_deferred: bool) -> Tool:
    function = given.get("function") or {k: v for k, v in given.items() if k != "type"}
    match function:
        case {"name": str(name)} if name:
            description = function.get("description") or ""
            function = {
                "parameters" if key == "input_schema" else key: value  # Anthropic's name for it
                for key, value in function.items()
                if value is not None and key not in _FOR_SERVERS and (key != "strict" or value)
            }
            parameters = function.get("parameters") or {}
            if isinstance(description, str) and isinstance(parameters, dict):
                is_strict = "strict" in function
                return Tool(name, description, parameters, is_strict, function, is_deferred)
            raise RequestError(
                f"the tool {quote(name)} needs text as its description, "
                "and a JSON Schema object as its parameters"
            )
    raise RequestError('a tool has no name; write {"name": ..., "parameters": {...}}')
