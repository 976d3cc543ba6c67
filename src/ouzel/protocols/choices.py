"""What OpenAI's Chat Completions and Completions share: one choice, sent whole or in chunks."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import ClassVar, Literal

from ouzel.llm.request import Request
from ouzel.protocols.encoding import Json
from ouzel.protocols.reply import Reply
from ouzel.protocols.shapes import Body, BodyPart


class _StreamOptions(BodyPart):
    include_usage: bool = False


class ChoiceBody(Body):
    n: Literal[1] = 1
    stream_options: _StreamOptions = _StreamOptions()


class ChoiceReply(Reply):
    trailer = b"data: [DONE]\n\n"
    whole_object: ClassVar[str]  # the `object` field of a whole answer
    chunk_object: ClassVar[str]  # and of a chunk
    empty_choice: ClassVar[Json]  # one that adds nothing to the answer

    def __init__(self, request: Request, body: ChoiceBody) -> None:
        super().__init__(request, body.stream)
        self._includes_usage = body.stream_options.include_usage
        self._has_logprobs = "logprobs" in request.options

    def keep_alive(self) -> Iterator[Json]:
        yield self._chunk(self.empty_choice)

    def closing(self) -> Iterator[Json]:
        last = {**self.empty_choice, "finish_reason": self._last.finish_reason}
        yield self._chunk(last) | self._notice()
        if self._includes_usage:
            yield self._envelope(self.chunk_object, [], self._usage())

    def whole(self) -> Json:
        choice = {**self._whole_choice(), "finish_reason": self._last.finish_reason}
        return self._envelope(self.whole_object, [choice], self._usage()) | self._notice()

    @abstractmethod
    def _whole_choice(self) -> Json: ...

    def _chunk(self, choice: Json) -> Json:
        return self._envelope(self.chunk_object, [choice], None)

    def _envelope(self, kind: str, choices: list[Json], usage: Json | None) -> Json:
        return {
            "id": self._id,
            "object": kind,
            "created": self._created,
            "model": self._request.model,
            "choices": [
                {"index": 0, "logprobs": None, "finish_reason": None, **one} for one in choices
            ],
            "usage": usage,
        }

    def _usage(self) -> Json:
        stats = self._stats
        return {
            "prompt_tokens": stats.prompt_tokens,
            "completion_tokens": self._output_tokens,
            "total_tokens": stats.prompt_tokens + self._output_tokens,
            "prompt_tokens_details": {"cached_tokens": stats.cached_tokens},
            "completion_tokens_details": {"reasoning_tokens": self._reasoning_tokens},
        }
