"""OpenAI's Responses: the request. Nothing is stored, so each one brings its whole history."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from ouzel.llm.request import Request
from ouzel.protocols.conversation import ConversationBody, Turn, tool_call
from ouzel.protocols.encoding import Json
from ouzel.protocols.failures import bad_field
from ouzel.protocols.openai_tools import (
    ANY_TEXT,
    CUSTOM_ARGUMENT,
    UNWRAPPED,
    AnyToolChoice,
    CustomFormat,
    ToolChoice,
    ToolName,
    custom_function,
    full_name,
)
from ouzel.protocols.reply import Reply
from ouzel.protocols.responses_reply import ClientTool, ResponsesReply
from ouzel.protocols.shapes import PLAIN_TEXT, BodyPart, Format, Many, TopCount, Verbatim, or_string

_SEND_HISTORY = "nothing is stored, so send the whole conversation in input"
_BOOKKEEPING = ("type", "id", "call_id", "status")  # of an item


class _Tool(Verbatim):
    known_types = ("function", "custom", "namespace")  # the others run on OpenAI's servers

    type: str = "function"
    name: str = Field(default="", max_length=128)  # a namespace's is copied into each inner tool
    description: str = ""
    parameters: Json = Field(default={})
    strict: bool = False
    format: CustomFormat = ANY_TEXT
    tools: "Many[_Tool]" = Field(default=[])

    def callables(self, namespace: str = "") -> Iterator[tuple[str, "_Tool"]]:
        """This tool, or the tools inside it if it is a namespace, each with its namespace."""
        if self.type in ("function", "custom"):
            yield namespace, self
        for inner in self.tools:
            yield from inner.callables(self.name)

    def as_function(self, namespace: str) -> Json:
        name = full_name(namespace, self.name)
        if self.type == "function":
            return {k: v for k, v in self.given.items() if k != "function"} | {"name": name}
        return custom_function(name, self.description, self.format)


class _Item(ToolName, Verbatim):
    """An element of `input`: a message, reasoning, a tool call or a call's result."""

    known_types = (
        "message", "reasoning", "additional_tools", "tool_search_output",
        "function_call", "function_call_output", "custom_tool_call", "custom_tool_call_output",
    )  # fmt: skip

    type: str = "message"
    role: Literal["system", "developer", "user", "assistant"] = "user"
    content: Any = None
    summary: Any = None
    call_id: str = ""
    arguments: str | Json = "{}"
    input: str = ""
    output: Any = None
    tools: Many[_Tool] = Field(default=[])

    @property
    def _fields(self) -> Json:
        return {k: v for k, v in self.given.items() if k not in _BOOKKEEPING and v is not None}

    def as_turn(self) -> Json | None:
        match self.type:
            case "message":
                return {"role": self.role, **self._fields}
            case "reasoning":
                reasoning = self.content or self.summary
                return {"role": "assistant", "reasoning_content": reasoning} if reasoning else None
            case "function_call":
                return _calling(self.call_id, self.full_name, self.arguments)
            case "custom_tool_call":
                return _calling(self.call_id, self.full_name, {CUSTOM_ARGUMENT: self.input})
            case "function_call_output" | "custom_tool_call_output":
                return {"role": "tool", "tool_call_id": self.call_id, "content": self.output}
            case "additional_tools":
                return None
            case "item_reference" | "compaction" | "configuration_update":
                raise bad_field("input", f"has an item of the type {self.type}; {_SEND_HISTORY}")
            case "input_text" | "input_image" | "input_file" | "input_audio":
                raise bad_field("input", f"has a bare {self.type}; put it in a message's content")
        return self._as_provider_turn()

    def _as_provider_turn(self) -> Json | None:
        """The message for an item of an unknown type, such as a call of OpenAI's shell tool."""
        fields = self._fields
        if isinstance(call_id := self.given.get("call_id"), str) and self.type.endswith("_call"):
            return _calling(call_id, self.type.removesuffix("_call"), fields)
        if "output" in fields:
            fields["content"] = fields.pop("output")
        role = "system" if call_id is None else "tool"
        part = {"type": self.type, **fields}
        return {"role": role, "tool_call_id": call_id, "content": [part]} if fields else None


def _calling(call_id: str, name: str, arguments: str | Json) -> Json:
    return {"role": "assistant", "tool_calls": [tool_call(call_id, name, arguments)]}


class _Text(BodyPart):
    format: Format = PLAIN_TEXT


class ResponsesBody(ConversationBody):
    refused: ClassVar[Mapping[str, str]] = {
        "previous_response_id": _SEND_HISTORY,
        "conversation": _SEND_HISTORY,
        "prompt": "no prompts are stored, so send its text in instructions",
        "background": "use stream",
    }

    input: Annotated[Many[_Item], or_string(lambda text: [{"content": text}])] = Field(default=[])
    instructions: str = ""
    tools: Many[Annotated[_Tool, UNWRAPPED]] = Field(default=[])
    tool_choice: AnyToolChoice = ToolChoice(type="auto")
    parallel_tool_calls: bool = True
    text: _Text = _Text()
    include: Many[str] = Field(default=[])
    top_logprobs: TopCount = 0

    def request(self, model: str) -> Request:
        tools = [tool.as_function(namespace) for namespace, tool in self._callables()]
        has_logprobs = self.top_logprobs or "message.output_text.logprobs" in self.include
        logprobs = self.top_logprobs if has_logprobs else None
        return self._conversation(
            model,
            self._turns(),
            tools=tools or None,
            tool_choice=self.tool_choice.for_request(),
            parallel_tool_calls=self.parallel_tool_calls,
            schema=self.text.format.enforced,
            options=self._options(logprobs=logprobs),
        )

    def reply(self, request: Request) -> Reply:
        targets = {
            full_name(namespace, tool.name): ClientTool(tool.name, namespace, tool.type == "custom")
            for namespace, tool in self._callables()
        }
        return ResponsesReply(request, self.stream, targets)

    def _turns(self) -> list[Turn]:
        system = {"role": "system", "content": self.instructions}
        turns: list[Turn] = [("instructions", system)] if self.instructions else []
        for index, turn in enumerate(map(_Item.as_turn, self.input)):
            if turn and "tool_calls" in turn and turns and turns[-1][1]["role"] == "assistant":
                before = turns[-1][1]  # calls belong to the turn of the text that leads to them
                before.setdefault("tool_calls", []).extend(turn["tool_calls"])
            elif turn:
                turns.append((f"input[{index}]", turn))
        if not turns:
            raise bad_field("input", "has no message; send a string, or a list of messages")
        return turns

    def _callables(self) -> Iterator[tuple[str, _Tool]]:
        for tool in chain(self.tools, *(item.tools for item in self.input)):
            yield from tool.callables()
