"""OpenAI's Responses: the request. Nothing is stored, so each one brings its whole history."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Annotated, ClassVar, Literal

from pydantic import Field, PositiveInt

from ouzel.engine.request import Request
from ouzel.protocols import turns
from ouzel.protocols.encoding import Json
from ouzel.protocols.failures import bad_field
from ouzel.protocols.openai_tools import (
    UNWRAPPED,
    Arguments,
    Choice,
    Named,
    ToolChoice,
    full_name,
)
from ouzel.protocols.reply import Reply
from ouzel.protocols.responses_reply import CUSTOM_ARGUMENT, ResponsesReply, Target
from ouzel.protocols.shapes import PLAIN_TEXT, Body, Format, Many, Shape, TopCount, or_string

_SEND_HISTORY = "nothing is stored, so send the whole conversation in input"
_CUSTOM_PARAMETERS = {
    "type": "object",
    "properties": {CUSTOM_ARGUMENT: {"type": "string"}},
    "required": [CUSTOM_ARGUMENT],
}


class _Grammar(Shape):
    definition: str = ""


class _Tool(Shape):
    known_types = ("function", "custom", "namespace")  # the others run on OpenAI's servers

    type: str = "function"
    name: str = Field(default="", max_length=128)  # a namespace's is copied into each inner tool
    description: str = ""
    parameters: Json = Field(default={})
    strict: bool = False
    format: _Grammar = _Grammar()
    tools: "Many[_Tool]" = Field(default=[])

    def callables(self, namespace: str = "") -> Iterator[tuple[str, "_Tool"]]:
        """Itself or the tools inside it, each with its namespace."""
        if self.type in ("function", "custom"):
            yield namespace, self
        for inner in self.tools:
            yield from inner.callables(self.name)

    def as_function(self, namespace: str) -> Json:
        name = full_name(namespace, self.name)
        if self.type == "function":
            return turns.tool(name, self.description, self.parameters, self.strict)
        grammar = self.format.definition
        note = f"The {CUSTOM_ARGUMENT} follows this grammar:\n{grammar}" if grammar else ""
        return turns.tool(
            name, turns.join_texts([self.description, note]), _CUSTOM_PARAMETERS, False
        )


class _Item(Named):
    known_types = (
        "message", "reasoning", "additional_tools",
        "function_call", "function_call_output", "custom_tool_call", "custom_tool_call_output",
    )  # fmt: skip

    type: str = "message"
    role: Literal["system", "developer", "user", "assistant"] = "user"
    content: turns.Content = Field(default=[])
    summary: turns.Content = Field(default=[])
    call_id: str = ""
    arguments: Arguments = "{}"
    input: str = ""
    output: turns.Content = Field(default=[])
    tools: Many[_Tool] = Field(default=[])

    def as_turn(self) -> Json | None:
        match self.type:
            case "message":
                return turns.turn(self.role, turns.text_of(self.content))
            case "reasoning":
                return turns.assistant_turn(reasoning=turns.text_of(self.content or self.summary))
            case "function_call":
                return self._call(self.arguments)
            case "custom_tool_call":
                return self._call({CUSTOM_ARGUMENT: self.input})
            case "function_call_output" | "custom_tool_call_output":
                return turns.tool_turn(self.call_id, turns.text_of(self.output))
            case "item_reference":
                raise bad_field("input", f"has an item_reference; {_SEND_HISTORY}")
        return None

    def _call(self, arguments: str | Json) -> Json:
        return turns.assistant_turn(
            calls=[turns.tool_call(self.call_id, self.full_name, arguments)]
        )


class _Reasoning(Shape):
    effort: str | None = None


class _Text(Shape):
    format: Format = PLAIN_TEXT


class ResponsesBody(Body):
    refused: ClassVar[Mapping[str, str]] = {
        "previous_response_id": _SEND_HISTORY,
        "conversation": _SEND_HISTORY,
        "prompt": "no prompts are stored, so send its text in instructions",
        "background": "use stream",
    }

    input: Annotated[Many[_Item], or_string(lambda text: [{"content": text}])] = Field(default=[])
    instructions: str = ""
    tools: Many[Annotated[_Tool, UNWRAPPED]] = Field(default=[])
    tool_choice: ToolChoice = Choice(type="auto")
    parallel_tool_calls: bool = True
    text: _Text = _Text()
    reasoning: _Reasoning = _Reasoning()
    max_output_tokens: PositiveInt | None = None
    include: Many[str] = Field(default=[])
    top_logprobs: TopCount = 0

    def request(self, model: str) -> Request:
        tools = [tool.as_function(namespace) for namespace, tool in self._callables()]
        has_logprobs = self.top_logprobs or "message.output_text.logprobs" in self.include
        logprobs = self.top_logprobs if has_logprobs else None
        return Request(
            model=model,
            messages=self._messages(),
            think=self._think(self.reasoning.effort),
            effort=self._effort(self.reasoning.effort),
            tools=self.tool_choice.allowed(tools),
            tool_choice=self.tool_choice.for_request(),
            parallel_tool_calls=self.parallel_tool_calls,
            schema=self.text.format.enforced,
            options=self._options(max_tokens=self.max_output_tokens, logprobs=logprobs),
        )

    def reply(self, request: Request) -> Reply:
        targets = {
            full_name(namespace, tool.name): Target(tool.name, namespace, tool.type == "custom")
            for namespace, tool in self._callables()
        }
        return ResponsesReply(request, self.stream, targets)

    def _messages(self) -> list[Json]:
        system = [turns.turn("system", self.instructions)] if self.instructions else []
        history = turns.merge_assistant_turns(filter(None, map(_Item.as_turn, self.input)))
        if not system and not history:
            raise bad_field("input", "has no message; send a string, or a list of messages")
        return system + history

    def _callables(self) -> Iterator[tuple[str, _Tool]]:
        for tool in chain(self.tools, *(item.tools for item in self.input)):
            yield from tool.callables()
