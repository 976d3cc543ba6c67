"""Anthropic's Messages: the answer."""

from collections.abc import Iterator, Sequence

from ouzel.llm.results import Logprob
from ouzel.protocols.encoding import Json
from ouzel.protocols.failures import HttpError
from ouzel.protocols.reply import Block, Reply

_SIGNATURE = "unsigned"  # clients drop a thinking block that has none, and we never check it
_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use"}
_DELTAS = {  # the type of a block's delta, and the field that holds its text
    "reasoning": ("thinking_delta", "thinking"),
    "text": ("text_delta", "text"),
    "call": ("input_json_delta", "partial_json"),
}


class MessagesReply(Reply):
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
        yield {"type": "message_delta", "delta": self._stop(), "usage": self._usage_fields()}
        yield {"type": "message_stop"}

    def failing(self, error: HttpError) -> Iterator[Json]:
        yield error.for_anthropic()

    def whole(self) -> Json:
        content = [_content(block, is_whole=True) for block in self._blocks]
        return self._message(content, self._stop(), self._usage_fields())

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

    def _usage_fields(self) -> Json:
        usage = self._usage()
        return {
            "input_tokens": usage.prompt_tokens - usage.cached_tokens,  # the three add up
            "cache_read_input_tokens": usage.cached_tokens,
            "cache_creation_input_tokens": 0,
            "output_tokens": usage.output_tokens,
            "output_tokens_details": {"thinking_tokens": usage.reasoning_tokens},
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
