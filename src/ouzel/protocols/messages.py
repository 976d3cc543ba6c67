"""Anthropic's Messages: the request."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field

from ouzel.chat.content import read_content
from ouzel.llm.request import Request
from ouzel.protocols.conversation import ConversationBody, Turn, tool_call
from ouzel.protocols.encoding import Json
from ouzel.protocols.failures import bad_field
from ouzel.protocols.messages_reply import MessagesReply
from ouzel.protocols.reply import Reply
from ouzel.protocols.shapes import PLAIN_TEXT, Format, Many, Shape, Verbatim, or_string

# Claude Code opens its system prompt with this line. It differs between requests, so it would
# make every prompt miss the cache.
_BILLING_LINE = re.compile(r"\Ax-anthropic-billing-header:.*\n*")


class _Call(Shape):
    id: str = ""
    name: str = ""
    input: Json = Field(default={})


class _Result(Shape):
    tool_use_id: str = ""
    content: Any = None
    is_error: bool = False

    def as_turn(self) -> Json:
        content = ["Error: ", self.content] if self.is_error else self.content
        return {"role": "tool", "tool_call_id": self.tool_use_id, "content": content}


def _read_block(block: Json) -> Json | _Call | _Result:
    """Calls and results are turned into messages here. Any other block is a part of the content."""
    kind = block.get("type")
    if kind in ("tool_use", "tool_result"):
        return _Call.model_validate(block) if kind == "tool_use" else _Result.model_validate(block)
    return block


_AS_BLOCKS = or_string(lambda text: [{"text": text}])


class _Message(Verbatim):
    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[Many[Annotated[Json, AfterValidator(_read_block)]], _AS_BLOCKS] = Field(
        default=[]
    )

    def as_turns(self, place: str) -> Iterator[Turn]:
        blocks: list[object] = [*self.content]
        results = {at: block for at, block in enumerate(blocks) if isinstance(block, _Result)}
        for index, result in results.items():
            yield f"{place}.content[{index}]", result.as_turn()
        # A gap keeps the others' numbers, for error messages.
        parts = [block if isinstance(block, dict) else None for block in blocks]
        calls = [tool_call(b.id, b.name, b.input) for b in blocks if isinstance(b, _Call)]
        if calls or not results or any(part and part.get("text") != "" for part in parts):
            own = {"content": parts or None} | ({"tool_calls": calls} if calls else {})
            yield place, self.given | own


class _Tool(Verbatim):
    known_types = ("custom",)  # the others are Anthropic's own, and come without a schema

    type: str = "custom"
    name: str = ""
    description: str = ""
    input_schema: Json = Field(default={})
    strict: bool = False


class _ToolChoice(Shape):
    type: Literal["auto", "any", "tool", "none"] = "auto"
    name: str = ""
    disable_parallel_tool_use: bool = False

    def for_request(self) -> str | Json:
        if self.type == "tool":
            return {"name": self.name}
        return "required" if self.type == "any" else self.type


class _OutputConfig(Shape):
    format: Format | None = None
    effort: str | None = None


class MessagesBody(ConversationBody):
    refused: ClassVar[Mapping[str, str]] = {
        "mcp_servers": "connect to them from the client, and offer their tools",
        "container": "the server runs no code",
    }

    messages: Many[_Message]
    system: Annotated[Many[Json], _AS_BLOCKS] = Field(default=[])
    tools: Many[_Tool] = Field(default=[])
    tool_choice: _ToolChoice = _ToolChoice()
    output_config: _OutputConfig = _OutputConfig()
    output_format: Format = PLAIN_TEXT  # the older name of `output_config.format`

    def request(self, model: str) -> Request:
        return self._conversation(
            model,
            self._turns(),
            self.output_config.effort,
            tools=list(self._tools()) or None,
            tool_choice=self.tool_choice.for_request(),
            parallel_tool_calls=not self.tool_choice.disable_parallel_tool_use,
            schema=(self.output_config.format or self.output_format).enforced,
            options=self._options(),
        )

    def reply(self, request: Request) -> Reply:
        return MessagesReply(request, self.stream)

    def _turns(self) -> Iterator[Turn]:
        texts = (read_content(block, f"system[{at}]").text for at, block in enumerate(self.system))
        if system := "".join(_BILLING_LINE.sub("", text) for text in texts):
            yield "system", {"role": "system", "content": system}
        for index, message in enumerate(self.messages):
            yield from message.as_turns(f"messages[{index}]")

    def _tools(self) -> Iterator[Json]:
        for index, tool in enumerate(self.tools):
            if tool.type == "function" or (tool.type == "custom" and not tool.name):
                shape = '{"name": ..., "input_schema": {...}}'
                raise bad_field(f"tools[{index}]", f"is no tool of this protocol; write {shape}")
            if tool.type == "custom":
                yield tool.given
