"""OpenAI's Responses: the answer."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple

from ouzel.chat.tools import ToolCall
from ouzel.llm.request import Request
from ouzel.llm.results import Logprob
from ouzel.protocols.encoding import Json
from ouzel.protocols.failures import CONTEXT_CODE, HttpError
from ouzel.protocols.openai_tools import custom_input
from ouzel.protocols.reply import Block, Reply, logprob_entries


class ClientTool(NamedTuple):
    """A tool as the client knows it."""

    name: str
    namespace: str = ""
    is_custom: bool = False


class _ItemNames(NamedTuple):
    """The names that go with a type of item."""

    type: str
    id_prefix: str
    events: str  # the stem of `.delta` and `.done`
    field: str  # that holds the text


_MESSAGE = _ItemNames("message", "msg", "output_text", "text")
_REASONING = _ItemNames("reasoning", "rs", "reasoning_text", "text")
_FUNCTION_CALL = _ItemNames("function_call", "fc", "function_call_arguments", "arguments")
_CUSTOM_CALL = _ItemNames("custom_tool_call", "ctc", "custom_tool_call_input", "input")


class ResponsesReply(Reply):
    id_prefix = "resp_"
    repeats_answer = True

    def __init__(
        self, request: Request, is_streamed: bool, targets: Mapping[str, ClientTool]
    ) -> None:
        super().__init__(request, is_streamed)
        self._targets = targets  # by the names that the model sees
        self._numbers = count()

    def streams_error(self, error: HttpError) -> bool:
        return error.code == CONTEXT_CODE  # Codex takes a status of 400 for a plain bad request

    def opening(self) -> Iterator[Json]:
        yield self._event("created", response=self._response("in_progress"))
        yield from self.keep_alive()

    def keep_alive(self) -> Iterator[Json]:
        yield self._event("in_progress", response=self._response("in_progress"))

    def closing(self) -> Iterator[Json]:
        assert self._open is not None
        yield from self._end(self._open)
        response = self.whole()
        yield self._event(response["status"], response=response)

    def failing(self, error: HttpError) -> Iterator[Json]:
        code = error.code or ("server_error" if error.status >= 500 else "invalid_prompt")
        response = self._response("failed", error={"code": code, "message": error.message})
        yield self._event("failed", response=response)

    def whole(self) -> Json:
        items = list(map(self._item, self._blocks))
        fields: Json = {"output": items, "usage": self._usage(), **self._notice()}
        if self._last.finish_reason == "length":
            details = {"reason": "max_output_tokens"}
            return self._response("incomplete", incomplete_details=details, **fields)
        return self._response("completed", **fields)

    def _begin(self, block: Block) -> Iterator[Json]:
        item = self._item(block) | {"status": "in_progress"}
        if not block.call:
            item["content"] = []
        yield self._event("output_item.added", output_index=block.index, item=item)
        if not block.call:
            yield self._item_event("content_part.added", block, part=self._part(block))

    def _delta(self, block: Block, text: str, logprobs: Sequence[Logprob]) -> Json:
        name = f"{self._form(block).events}.delta"
        return self._item_event(name, block, delta=text, **_logprobs(block, logprobs))

    def _end(self, block: Block) -> Iterator[Json]:
        form = self._form(block)
        fields = {form.field: block.text, **_logprobs(block, block.logprobs)}
        yield self._item_event(f"{form.events}.done", block, **fields)
        if not block.call:
            yield self._item_event("content_part.done", block, part=self._part(block))
        yield self._event("output_item.done", output_index=block.index, item=self._item(block))

    def _arguments(self, call: ToolCall) -> str:
        return custom_input(call) if self._target(call).is_custom else super()._arguments(call)

    def _target(self, call: ToolCall) -> ClientTool:
        return self._targets.get(call.name) or ClientTool(call.name)

    def _form(self, block: Block) -> _ItemNames:
        if block.call:
            return _CUSTOM_CALL if self._target(block.call).is_custom else _FUNCTION_CALL
        return _REASONING if block.kind == "reasoning" else _MESSAGE

    def _item_id(self, block: Block) -> str:
        return f"{self._form(block).id_prefix}_{self._id.removeprefix(self.id_prefix)}{block.index}"

    def _item(self, block: Block) -> Json:
        form = self._form(block)
        item: Json = {"id": self._item_id(block), "type": form.type, "status": "completed"}
        if block.call:
            target = self._target(block.call)
            item |= {"call_id": block.call.id, "name": target.name, form.field: block.text}
            return item | {"namespace": target.namespace} if target.namespace else item
        if block is self._open and self._last.finish_reason == "length":
            item["status"] = "incomplete"
        item["content"] = [self._part(block)]
        return item | {"role": "assistant"} if form is _MESSAGE else item | {"summary": []}

    def _part(self, block: Block) -> Json:
        if block.kind == "reasoning":
            return {"type": "reasoning_text", "text": block.text}
        logprobs = logprob_entries(block.logprobs)
        return {"type": "output_text", "text": block.text, "annotations": [], "logprobs": logprobs}

    def _event(self, name: str, **fields: Any) -> Json:
        return {"type": f"response.{name}", "sequence_number": next(self._numbers), **fields}

    def _item_event(self, name: str, block: Block, **fields: Any) -> Json:
        place = {"item_id": self._item_id(block), "output_index": block.index}
        return self._event(name, **place, **({} if block.call else {"content_index": 0}), **fields)

    def _response(self, status: str, **fields: Any) -> Json:
        request = self._request
        return {
            "id": self._id,
            "object": "response",
            "created_at": self._created,
            "status": status,
            "model": request.model,
            "output": [],
            "error": None,
            "incomplete_details": None,
            "usage": None,
            "store": False,
            "max_output_tokens": request.options.get("max_tokens"),
            "temperature": request.options.get("temperature"),
            "top_p": request.options.get("top_p"),
            "parallel_tool_calls": request.parallel_tool_calls,
            "tools": [{"type": "function", **tool} for tool in request.tools or ()],
            "tool_choice": _choice(request.tool_choice),
            **fields,
        }

    def _usage(self) -> Json:
        stats = self._stats
        return {
            "input_tokens": stats.prompt_tokens,
            "input_tokens_details": {"cached_tokens": stats.cached_tokens, "cache_write_tokens": 0},
            "output_tokens": self._output_tokens,
            "output_tokens_details": {"reasoning_tokens": self._reasoning_tokens},
            "total_tokens": stats.prompt_tokens + self._output_tokens,
        }


def _choice(choice: str | Mapping[str, Any] | None) -> object:
    if not isinstance(choice, Mapping):
        return choice
    if "allowed_tools" in choice:
        return {"type": "allowed_tools", **choice["allowed_tools"]}
    return {"type": "function", **choice}


def _logprobs(block: Block, logprobs: Sequence[Logprob]) -> Json:
    return {"logprobs": logprob_entries(logprobs)} if block.kind == "text" else {}
