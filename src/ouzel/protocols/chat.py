"""OpenAI's Chat Completions."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from ouzel.chat.tools import ToolCall
from ouzel.llm.request import Request
from ouzel.llm.results import Logprob
from ouzel.protocols.choices import ChoiceBody, ChoiceReply
from ouzel.protocols.conversation import ConversationBody, tool_call
from ouzel.protocols.encoding import Json
from ouzel.protocols.openai_tools import (
    ANY_TEXT,
    CUSTOM_ARGUMENT,
    UNWRAPPED,
    AnyToolChoice,
    CustomFormat,
    ToolChoice,
    custom_function,
    custom_input,
)
from ouzel.protocols.reply import Block, Kind, Reply, logprob_entries
from ouzel.protocols.shapes import PLAIN_TEXT, Format, Many, TopCount, Verbatim


class _ChatTool(Verbatim):
    type: Literal["function", "custom"] = "function"
    name: str
    description: str = ""
    parameters: Json = Field(default={})
    strict: bool = False
    format: CustomFormat = ANY_TEXT

    def as_function(self) -> Any:
        if self.type == "custom":
            return custom_function(self.name, self.description, self.format)
        return self.given


class ChatBody(ChoiceBody, ConversationBody):
    refused: ClassVar[Mapping[str, str]] = {
        "functions": "use tools",
        "function_call": "use tool_choice",
        "audio": "the model writes text only",
        "web_search_options": "offer a search tool of your own",
    }

    messages: Many[Json]
    tools: Many[Annotated[_ChatTool, UNWRAPPED]] = Field(default=[])
    tool_choice: AnyToolChoice = ToolChoice(type="auto")
    parallel_tool_calls: bool | None = None
    response_format: Annotated[Format, UNWRAPPED] = PLAIN_TEXT
    modalities: Many[Literal["text"]] = Field(default=[])
    logprobs: bool = False
    top_logprobs: TopCount = 0

    def request(self, model: str) -> Request:
        logprobs = self.top_logprobs if self.logprobs or self.top_logprobs else None
        return self._conversation(
            model,
            ((f"messages[{index}]", _as_turn(turn)) for index, turn in enumerate(self.messages)),
            tools=[tool.as_function() for tool in self.tools] or None,
            tool_choice=self.tool_choice.for_request(),
            parallel_tool_calls=self.parallel_tool_calls,
            schema=self.response_format.enforced,
            options=self._options(logprobs=logprobs),
        )

    def reply(self, request: Request) -> Reply:
        return _ChatReply(request, self)


def _as_turn(message: Json) -> Json:
    """A message, with its calls of custom tools as the model wrote them."""

    def as_function(call: Any) -> Any:
        match call:
            case {"type": "custom", "custom": {"name": str(name), "input": str(text)}}:
                return tool_call(call.get("id"), name, {CUSTOM_ARGUMENT: text})
        return call

    calls = message.get("tool_calls")
    return message | {"tool_calls": [*map(as_function, calls)]} if type(calls) is list else message


class _ChatReply(ChoiceReply):
    id_prefix = "chatcmpl-"
    whole_object = "chat.completion"
    chunk_object = "chat.completion.chunk"
    empty_choice: ClassVar[Json] = {"delta": {}}

    def __init__(self, request: Request, body: ChatBody) -> None:
        super().__init__(request, body)
        self._custom_names = {tool.name for tool in body.tools if tool.type == "custom"}
        self._calls_sent = 0

    def opening(self) -> Iterator[Json]:
        yield self._chunk({"delta": {"role": "assistant", "content": ""}})

    def _delta(self, block: Block, text: str, logprobs: Sequence[Logprob]) -> Json:
        if block.call:
            call = self._call(block.call, text)
            call["index"] = self._calls_sent
            self._calls_sent += 1
            return self._chunk({"delta": {"tool_calls": [call]}})
        if block.kind == "reasoning":
            return self._chunk({"delta": {"reasoning_content": text}})
        return self._chunk({"delta": {"content": text}, "logprobs": self._logprobs(logprobs)})

    def _whole_choice(self) -> Json:
        message: Json = {"role": "assistant", "content": self._text("text"), "refusal": None}
        if reasoning := self._text("reasoning"):
            message["reasoning_content"] = reasoning
        if calls := [self._call(block.call, block.text) for block in self._blocks if block.call]:
            message |= {"content": message["content"] or None, "tool_calls": calls}
        logprobs = [one for block in self._blocks for one in block.logprobs]
        return {"message": message, "logprobs": self._logprobs(logprobs)}

    def _arguments(self, call: ToolCall) -> str:
        return custom_input(call) if call.name in self._custom_names else super()._arguments(call)

    def _call(self, call: ToolCall, arguments: str) -> Json:
        if call.name not in self._custom_names:
            return tool_call(call.id, call.name, arguments)
        return {"id": call.id, "type": "custom", "custom": {"name": call.name, "input": arguments}}

    def _text(self, kind: Kind) -> str:
        return "".join(block.text for block in self._blocks if block.kind == kind)

    def _logprobs(self, logprobs: Sequence[Logprob]) -> Json | None:
        if not self._has_logprobs:
            return None
        return {"content": logprob_entries(logprobs), "refusal": None}
