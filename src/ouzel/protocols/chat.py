"""OpenAI's Chat Completions."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, ClassVar, Literal

from pydantic import Field, PositiveInt

from ouzel.engine import Logprob
from ouzel.engine.request import Request
from ouzel.protocols import turns
from ouzel.protocols.choices import ChoiceBody, ChoiceReply
from ouzel.protocols.encoding import Json
from ouzel.protocols.openai_tools import UNWRAPPED, Arguments, Choice, ToolChoice
from ouzel.protocols.reply import Block, Kind, Reply, logprob_entries
from ouzel.protocols.shapes import PLAIN_TEXT, Format, Many, Shape, TopCount


class _Call(Shape):
    id: str = ""
    name: str = ""
    arguments: Arguments = "{}"


class _Message(Shape):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: turns.Content = Field(default=[])
    refusal: str = ""
    reasoning_content: str = ""
    reasoning: str = ""  # as some clients name it
    tool_calls: Many[Annotated[_Call, UNWRAPPED]] = Field(default=[])
    tool_call_id: str = ""

    def as_turn(self) -> Json:
        text = turns.text_of(self.content) or self.refusal
        if self.role == "assistant":
            calls = [turns.tool_call(c.id, c.name, c.arguments) for c in self.tool_calls]
            return turns.assistant_turn(text, self.reasoning_content or self.reasoning, calls)
        if self.role == "tool":
            return turns.tool_turn(self.tool_call_id, text)
        return turns.turn(self.role, text)


class _Tool(Shape):
    type: Literal["function"] = "function"
    name: str
    description: str = ""
    parameters: Json = Field(default={})
    strict: bool = False


class ChatBody(ChoiceBody):
    refused: ClassVar[Mapping[str, str]] = {
        "functions": "use tools",
        "function_call": "use tool_choice",
        "audio": "the model writes text only",
        "web_search_options": "offer a search tool of your own",
    }

    messages: Many[_Message]
    tools: Many[Annotated[_Tool, UNWRAPPED]] = Field(default=[])
    tool_choice: ToolChoice = Choice(type="auto")
    parallel_tool_calls: bool | None = None
    response_format: Annotated[Format, UNWRAPPED] = PLAIN_TEXT
    modalities: Many[Literal["text"]] = Field(default=[])
    reasoning_effort: str | None = None
    max_completion_tokens: PositiveInt | None = None
    logprobs: bool = False
    top_logprobs: TopCount = 0

    def request(self, model: str) -> Request:
        tools = [turns.tool(t.name, t.description, t.parameters, t.strict) for t in self.tools]
        logprobs = self.top_logprobs if self.logprobs or self.top_logprobs else None
        return Request(
            model=model,
            messages=[message.as_turn() for message in self.messages],
            think=self._think(self.reasoning_effort),
            effort=self._effort(self.reasoning_effort),
            tools=self.tool_choice.allowed(tools),
            tool_choice=self.tool_choice.for_request(),
            parallel_tool_calls=self.parallel_tool_calls,
            schema=self.response_format.enforced,
            options=self._options(max_tokens=self.max_completion_tokens, logprobs=logprobs),
        )

    def reply(self, request: Request) -> Reply:
        return _ChatReply(request, self)


class _ChatReply(ChoiceReply):
    id_prefix = "chatcmpl-"
    whole_object = "chat.completion"
    chunk_object = "chat.completion.chunk"
    empty_choice: ClassVar[Json] = {"delta": {}}

    _calls_sent = 0

    def opening(self) -> Iterator[Json]:
        yield self._chunk({"delta": {"role": "assistant", "content": ""}})

    def _delta(self, block: Block, text: str, logprobs: Sequence[Logprob]) -> Json:
        if block.call:
            call = turns.tool_call(block.call.id, block.call.name, text)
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
        if calls := [
            turns.tool_call(b.call.id, b.call.name, b.text) for b in self._blocks if b.call
        ]:
            message |= {"content": message["content"] or None, "tool_calls": calls}
        logprobs = [one for block in self._blocks for one in block.logprobs]
        return {"message": message, "logprobs": self._logprobs(logprobs)}

    def _text(self, kind: Kind) -> str:
        return "".join(block.text for block in self._blocks if block.kind == kind)

    def _logprobs(self, logprobs: Sequence[Logprob]) -> Json | None:
        if not self._has_logprobs:
            return None
        return {"content": logprob_entries(logprobs), "refusal": None}
