"""Tools, and the choice among them, as both Chat Completions and Responses write them."""

import json
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from ouzel.chat.content import join_lines
from ouzel.chat.tools import ToolCall
from ouzel.protocols.encoding import Json
from ouzel.protocols.shapes import BodyPart, Many, or_string

CUSTOM_ARGUMENT = "input"  # a custom tool is shown to the model as a function of this one string

_CUSTOM_PARAMETERS = {
    "type": "object",
    "properties": {CUSTOM_ARGUMENT: {"type": "string"}},
    "required": [CUSTOM_ARGUMENT],
}


def _unwrapped(value: Any) -> Any:
    """Flatten Chat's `{"type": "function", "function": {...}}` to the form of Responses."""
    if isinstance(value, dict) and isinstance(kind := value.get("type") or "function", str):
        inner = value.get(kind)
        return {**value, **inner, "type": kind} if isinstance(inner, dict) else value
    return value


UNWRAPPED = BeforeValidator(_unwrapped)


class _Grammar(BodyPart):
    definition: str = ""


CustomFormat = Annotated[_Grammar, UNWRAPPED]
ANY_TEXT = _Grammar()


def custom_function(name: str, description: str, format: _Grammar) -> Json:
    """A custom tool, as the model sees it."""
    grammar = format.definition
    note = f"The {CUSTOM_ARGUMENT} follows this grammar:\n{grammar}" if grammar else ""
    description = join_lines([description, note])
    return {"name": name, "description": description, "parameters": _CUSTOM_PARAMETERS}


def custom_input(call: ToolCall) -> str:
    named = call.arguments.get(CUSTOM_ARGUMENT)
    match [named] if named else list(call.arguments.values()):
        case [str(text)]:  # a lone string will do, whatever the model called it
            return text
    return json.dumps(call.arguments, ensure_ascii=False)


class ToolName(BodyPart):
    name: str = ""
    namespace: str = ""

    @property
    def full_name(self) -> str:
        return full_name(self.namespace, self.name)


class ToolChoice(ToolName):
    type: Literal["auto", "none", "required", "function", "custom", "allowed_tools"] = "function"
    mode: Literal["auto", "required"] = "auto"
    tools: Many[Annotated[ToolName, UNWRAPPED]] = Field(default=[])

    def for_request(self) -> str | Json:
        if self.type in ("function", "custom"):
            return {"name": self.full_name}
        if self.type != "allowed_tools":
            return self.type
        # A tool without a name runs on OpenAI's servers, and is left out everywhere.
        tools = [{"name": tool.full_name} for tool in self.tools if tool.name]
        return {"type": self.type, self.type: {"mode": self.mode, "tools": tools}}


AnyToolChoice = Annotated[ToolChoice, UNWRAPPED, or_string(lambda kind: {"type": kind})]


def full_name(namespace: str, name: str) -> str:
    """The name that the model sees, since templates know no namespaces."""
    return f"{namespace.rstrip('_')}__{name}" if namespace else name
