"""Anthropic's Messages."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field, field_validator

from ouzel.chat.content import read_content
from ouzel.chat.tools import DeferredTool
from ouzel.llm.request import Request
from ouzel.llm.results import Logprob
from ouzel.protocols.conversation import ConversationBody, Turn, tool_call
from ouzel.protocols.encoding import Json
from ouzel.protocols.failures import HttpError, bad_field
from ouzel.protocols.reply import Block, Reply
from ouzel.protocols.shapes import PLAIN_TEXT, BodyPart, Format, Many, Verbatim, or_string

# Claude Code opens its system prompt with this line. It differs between requests, so it would
# make every prompt miss the cache.
_BILLING_LINE = re.compile(r"\Ax-anthropic-billing-header:.*\n*")

_SIGNATURE = "unsigned"  # clients drop a thinking block that has none, and we never check it
_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use"}
_DELTAS = {  # the type of a block's delta, and the field that holds its text
    "reasoning": ("thinking_delta", "thinking"),
    "text": ("text_delta", "text"),
    "call": ("input_json_delta", "partial_json"),
}


_Unshown = dict[str, DeferredTool]  # by name: the tools that no message has shown yet


def _showing_tool(part: Any, unshown: _Unshown) -> Any:
    """The first reference to a deferred tool becomes its definition. Other parts are kept."""
    match part:
        case {"type": "tool_reference", "tool_name": str(name)} if name in unshown:
            return {"type": "tool_reference", "text": unshown.pop(name).announcement()}
    return part


class _Call(BodyPart):
    id: str = ""
    name: str = ""
    input: Json = Field(default={})


class _Result(BodyPart):
    tool_use_id: str = ""
    content: Any = None
    is_error: bool = False

    def as_turn(self, unshown: _Unshown) -> Json:
        content = self.content
        if isinstance(content, list):
            content = [_showing_tool(part, unshown) for part in content]
        content = ["Error: ", content] if self.is_error else content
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

    def as_turns(self, place: str, unshown: _Unshown) -> Iterator[Turn]:
        blocks: list[object] = [*self.content]
        results = {at: block for at, block in enumerate(blocks) if isinstance(block, _Result)}
        for index, result in results.items():
            yield f"{place}.content[{index}]", result.as_turn(unshown)
        # None takes the place of a call or a result, so that errors give the right index.
        parts = [_showing_tool(b, unshown) if isinstance(b, dict) else None for b in blocks]
        calls = [tool_call(b.id, b.name, b.input) for b in blocks if isinstance(b, _Call)]
        if calls or not results or any(part and part.get("text") != "" for part in parts):
            own = {"content": parts or None} | ({"tool_calls": calls} if calls else {})
            yield place, self.given | own


class _MessagesTool(Verbatim):
    known_types = ("custom",)  # the others are Anthropic's own, and come without a schema

    type: str = "custom"
    name: str = ""
    description: str = ""
    input_schema: Json = Field(default={})
    strict: bool = False
    defer_loading: bool = False


class _ToolChoice(BodyPart):
    type: Literal["auto", "any", "tool", "none"] = "auto"
    name: str = ""
    disable_parallel_tool_use: bool = False

    def for_request(self) -> str | Json:
        if self.type == "tool":
            return {"name": self.name}
        return "required" if self.type == "any" else self.type


class _OutputConfig(BodyPart):
    format: Format | None = None
    effort: str | None = None


class MessagesBody(ConversationBody):
    refused: ClassVar[Mapping[str, str]] = {
        "mcp_servers": "connect to them from the client, and offer their tools",
        "container": "the server runs no code",
    }

    messages: Many[_Message]
    system: Annotated[Many[Json], _AS_BLOCKS] = Field(default=[])
    tools: Many[_MessagesTool] = Field(default=[])
    tool_choice: _ToolChoice = _ToolChoice()
    output_config: _OutputConfig = _OutputConfig()
    output_format: Format = PLAIN_TEXT  # the older name of `output_config.format`

    @field_validator("max_tokens", mode="wrap")
    @classmethod
    def _allow_zero(cls, given: Any, validate: Callable[[Any], Any]) -> Any:
        """In this protocol, 0 warms the prefix cache."""
        return given if type(given) is int and given == 0 else validate(given)

    def request(self, model: str) -> Request:
        tools, options = list(self._tools()), self._options()
        if only_prefills := self.max_tokens == 0:
            del options["max_tokens"]
        return self._conversation(
            model,
            self._turns({tool["name"]: tool for tool in tools if isinstance(tool, DeferredTool)}),
            self.output_config.effort,
            tools=tools or None,
            tool_choice=self.tool_choice.for_request(),
            parallel_tool_calls=not self.tool_choice.disable_parallel_tool_use,
            schema=(self.output_config.format or self.output_format).enforced,
            options=options,
            only_prefills=only_prefills,
        )

    def reply(self, request: Request) -> Reply:
        return _MessagesReply(request, self.stream)

    def _turns(self, unshown: _Unshown) -> Iterator[Turn]:
        texts = (read_content(block, f"system[{at}]").text for at, block in enumerate(self.system))
        if system := "".join(_BILLING_LINE.sub("", text) for text in texts):
            yield "system", {"role": "system", "content": system}
        for index, message in enumerate(self.messages):
            yield from message.as_turns(f"messages[{index}]", unshown)

    def _tools(self) -> Iterator[Json]:
        """A tool is deferred only if the model can find it, by a search that the client runs."""
        has_own_search = any(t.type == "custom" and not t.defer_loading for t in self.tools)
        defers = has_own_search and not any(t.type.startswith("tool_search") for t in self.tools)
        for index, tool in enumerate(self.tools):
            if tool.type == "function" or (tool.type == "custom" and not tool.name):
                shape = '{"name": ..., "input_schema": {...}}'
                raise bad_field(f"tools[{index}]", f"is no tool of this protocol; write {shape}")
            if tool.type == "custom":
                is_deferred = defers and tool.defer_loading and tool.name != self.tool_choice.name
                yield DeferredTool(tool.given) if is_deferred else tool.given


class _MessagesReply(Reply):
    id_prefix = "msg_"

    def opening(self) -> Iterator[Json]:
        # What is cached is known only later, so the closing event gives these figures again.
        usage = {"input_tokens": self.prompt_tokens, "output_tokens": 0}
        stop = {"stop_reason": None, "stop_sequence": None}
        yield {"type": "message_start", "message": self._message([], stop, usage)}

    def keep_alive(self) -> Iterator[Json]:
        """An empty delta, since Claude Code accepts `ping` for only so long."""
        likely_kind = self._open_kind("reasoning" if self._request.think else "text")
        return self._write(likely_kind, "")

    def closing(self) -> Iterator[Json]:
        assert self._open is not None
        yield from self._end(self._open)
        yield {"type": "message_delta", "delta": self._stop(), "usage": self._usage()}
        yield {"type": "message_stop"}

    def failing(self, error: HttpError) -> Iterator[Json]:
        yield error.for_anthropic()

    def whole(self) -> Json:
        blocks = [] if self._request.only_prefills else self._blocks
        content = [_content(block, is_whole=True) for block in blocks]
        return self._message(content, self._stop(), self._usage())

    def _begin(self, block: Block) -> Iterator[Json]:
        content = _content(block, is_whole=False)
        yield {"type": "content_block_start", "index": block.index, "content_block": content}

    def _delta(self, block: Block, text: str, logprobs: Sequence[Logprob]) -> Json:
        kind, field = _DELTAS[block.kind]
        return _delta_event(block, {"type": kind, field: text})

    def _end(self, block: Block) -> Iterator[Json]:
        if block.kind == "reasoning":
            yield _delta_event(block, {"type": "signature_delta", "signature": _SIGNATURE})
        yield {"type": "content_block_stop", "index": block.index}

    def _message(self, content: list[Json], stop: Json, usage: Json) -> Json:
        head = {"id": self._id, "type": "message", "role": "assistant"}
        return {**head, "model": self._request.model, "content": content, **stop, "usage": usage}

    def _stop(self) -> Json:
        assert self._last.finish_reason is not None
        reason = _STOP_REASONS[self._last.finish_reason]
        if reason == "end_turn" and self._last.stop:
            return {"stop_reason": "stop_sequence", "stop_sequence": self._last.stop}
        return {"stop_reason": reason, "stop_sequence": None, **self._notice()}

    def _usage(self) -> Json:
        stats = self._stats
        return {
            "input_tokens": stats.prompt_tokens - stats.cached_tokens,  # the three add up
            "cache_read_input_tokens": stats.cached_tokens,
            "cache_creation_input_tokens": 0,
            "output_tokens": self._output_tokens,
            "output_tokens_details": {"thinking_tokens": self._reasoning_tokens},
        }


def _content(block: Block, *, is_whole: bool) -> Json:
    if call := block.call:
        arguments = call.arguments if is_whole else {}
        return {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}
    if block.kind == "reasoning":
        signature = _SIGNATURE if is_whole else ""
        return {"type": "thinking", "thinking": block.text, "signature": signature}
    return {"type": "text", "text": block.text}


def _delta_event(block: Block, delta: Json) -> Json:
    return {"type": "content_block_delta", "index": block.index, "delta": delta}
