"""OpenAI's Chat Completions."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from ouzel.llm.request import Request
from ouzel.llm.results import Logprob
from ouzel.protocols.choices import ChoiceBody, ChoiceReply
from ouzel.protocols.conversation import ConversationBody, tool_call
from ouzel.protocols.encoding import Json
from ouzel.protocols.openai_tools import UNWRAPPED, AnyToolChoice, ToolChoice
from ouzel.protocols.reply import Block, Kind, Reply, logprob_entries
from ouzel.protocols.shapes import PLAIN_TEXT, Format, Many, TopCount, Verbatim


class _ChatTool(Verbatim):
    type: Literal["function"] = "function"
    name: str
    description: str = ""
    parameters: Json = Field(default={})
    strict: bool = False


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
            ((f"messages[{index}]", turn) for index, turn in enumerate(self.messages)),
            tools=[tool.given for tool in self.tools] or None,
            tool_choice=self.tool_choice.for_request(),
            parallel_tool_calls=self.parallel_tool_calls,
            schema=self.response_format.enforced,
            options=self._options(logprobs=logprobs),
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
            call = tool_call(block.call.id, block.call.name, text)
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
        if calls := [tool_call(b.call.id, b.call.name, b.text) for b in self._blocks if b.call]:
            message |= {"content": message["content"] or None, "tool_calls": calls}
        logprobs = [one for block in self._blocks for one in block.logprobs]
        return {"message": message, "logprobs": self._logprobs(logprobs)}

    def _text(self, kind: Kind) -> str:
        return "".join(block.text for block in self._blocks if block.kind == kind)

    def _logprobs(self, logprobs: Sequence[Logprob]) -> Json | None:
        if not self._has_logprobs:
            return None
        return {"content": logprob_entries(logprobs), "refusal": None}
