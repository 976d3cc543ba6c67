"""Tools, and the choice among them, as both Chat Completions and Responses write them."""

import json
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from ouzel.protocols.encoding import Json
from ouzel.protocols.shapes import Many, Shape, or_string


def _as_json(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict) else value


def _unwrapped(value: Any) -> Any:
    """Chat puts an object's fields under the name of its type, where Responses has them bare."""
    if isinstance(value, dict) and isinstance(kind := value.get("type") or "function", str):
        inner = value.get(kind)
        return {**value, **inner, "type": kind} if isinstance(inner, dict) else value
    return value


UNWRAPPED = BeforeValidator(_unwrapped)

# A past call's, as they were written: `max_tokens` may have cut them short.
Arguments = Annotated[str, BeforeValidator(_as_json)]


class Named(Shape):
    name: str = ""
    namespace: str = ""

    @property
    def full_name(self) -> str:
        return full_name(self.namespace, self.name)


class Choice(Named):
    type: Literal["auto", "none", "required", "function", "custom", "allowed_tools"] = "function"
    mode: Literal["auto", "required"] = "auto"
    tools: Many[Annotated[Named, UNWRAPPED]] = Field(default=[])

    def for_request(self) -> str | Json:
        if self.type in ("function", "custom"):
            return {"name": self.full_name}
        return self.mode if self.type == "allowed_tools" else self.type

    def allowed(self, tools: list[Json]) -> list[Json] | None:
        if self.type == "allowed_tools":
            names = {tool.full_name for tool in self.tools}
            tools = [tool for tool in tools if tool["name"] in names]
        return tools or None


ToolChoice = Annotated[Choice, UNWRAPPED, or_string(lambda kind: {"type": kind})]


def full_name(namespace: str, name: str) -> str:
    """The name that the model sees, since templates know no namespaces."""
    return f"{namespace.rstrip('_')}__{name}" if namespace else name
