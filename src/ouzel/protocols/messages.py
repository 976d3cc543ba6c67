"""Anthropic's Messages: the request."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from ouzel.engine.request import Request
from ouzel.protocols import turns
from ouzel.protocols.encoding import Json
from ouzel.protocols.failures import bad_field
from ouzel.protocols.messages_reply import MessagesReply
from ouzel.protocols.reply import Reply
from ouzel.protocols.shapes import PLAIN_TEXT, Body, Format, Many, Shape

# Claude Code opens its system prompt with this line. It differs between requests, so it would
# make every prompt miss the cache.
_BILLING_LINE = re.compile(r"\Ax-anthropic-billing-header:.*\n*")


class _Block(turns.Part):
    known_types = (*turns.Part.known_types, "thinking", "tool_use", "tool_result")

    thinking: str = ""
    id: str = ""
    name: str = ""
    input: Json = Field(default={})
    tool_use_id: str = ""
    content: turns.Content = Field(default=[])
    is_error: bool = False

    @property
    def is_content(self) -> bool:
        return self.type not in ("thinking", "redacted_thinking", "tool_use", "tool_result")


class _Message(Shape):
    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[Many[_Block], turns.AS_PARTS] = Field(default=[])

    def as_turns(self) -> Iterator[Json]:
        text = turns.text_of(block for block in self.content if block.is_content)
        if self.role == "assistant":
            reasoning = turns.join_texts(block.thinking for block in self.content)
            calls = [turns.tool_call(b.id, b.name, b.input) for b in self._blocks("tool_use")]
            yield turns.assistant_turn(text, reasoning, calls)
            return
        results = self._blocks("tool_result")
        for result in results:
            mark = "Error: " if result.is_error else ""
            yield turns.tool_turn(result.tool_use_id, mark + turns.text_of(result.content))
        if text or not results:
            yield turns.turn(self.role, text)

    def _blocks(self, kind: str) -> list[_Block]:
        return [block for block in self.content if block.type == kind]


class _Tool(Shape):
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


class _Thinking(Shape):
    type: str | None = None


class _OutputConfig(Shape):
    format: Format | None = None
    effort: str | None = None


class CountBody(Body):
    refused: ClassVar[Mapping[str, str]] = {
        "mcp_servers": "connect to them from the client, and offer their tools",
        "container": "the server runs no code",
    }

    messages: Many[_Message]
    system: turns.Content = Field(default=[])
    tools: Many[_Tool] = Field(default=[])
    tool_choice: _ToolChoice = _ToolChoice()
    thinking: _Thinking = _Thinking()
    output_config: _OutputConfig = _OutputConfig()
    output_format: Format = PLAIN_TEXT  # the older name of `output_config.format`
    stop_sequences: Many[str] = Field(default=[])

    def request(self, model: str) -> Request:
        for index, tool in enumerate(self.tools):
            if tool.type == "function" or (tool.type == "custom" and not tool.name):
                shape = '{"name": ..., "input_schema": {...}}'
                raise bad_field(f"tools[{index}]", f"is no tool of this protocol; write {shape}")
        tools = [
            turns.tool(tool.name, tool.description, tool.input_schema, tool.strict)
            for tool in self.tools
            if tool.type == "custom"
        ]
        return Request(
            model=model,
            messages=turns.merge_assistant_turns(self._turns()),
            think=self._think(self.thinking.type),
            effort=self._effort(self.output_config.effort),
            tools=tools or None,
            tool_choice=self.tool_choice.for_request(),
            parallel_tool_calls=not self.tool_choice.disable_parallel_tool_use,
            schema=(self.output_config.format or self.output_format).enforced,
            options=self._options(stop=self.stop_sequences or None),
        )

    def reply(self, request: Request) -> Reply:
        return MessagesReply(request, self.stream)

    def _turns(self) -> Iterator[Json]:
        if system := turns.join_texts(_BILLING_LINE.sub("", p.as_text()) for p in self.system):
            yield turns.turn("system", system)
        for message in self.messages:
            yield from message.as_turns()


class MessagesBody(CountBody):
    def request(self, model: str) -> Request:
        last = self.messages[-1]
        if last.role == "assistant" and any(block.text for block in last.content):
            problem = "ends with an assistant's text, which cannot be continued; end with a user's"
            raise bad_field("messages", problem)
        return super().request(model)
