"""What OpenAI's Chat Completions and Completions share: one choice, sent whole or in chunks."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import ClassVar, Literal

from ouzel.llm.request import Request
from ouzel.protocols.encoding import Json
from ouzel.protocols.failures import HttpError
from ouzel.protocols.reply import Reply
from ouzel.protocols.shapes import Body, Shape


class _StreamOptions(Shape):
    include_usage: bool = False


class ChoiceBody(Body):
    n: Literal[1] = 1
    stream_options: _StreamOptions = _StreamOptions()


class ChoiceReply(Reply):
    trailer = b"data: [DONE]\n\n"
    whole_object: ClassVar[str]
    chunk_object: ClassVar[str]
    empty_choice: ClassVar[Json]

    def __init__(self, request: Request, body: ChoiceBody) -> None:
        super().__init__(request, body.stream)
        self._includes_usage = body.stream_options.include_usage
        self._has_logprobs = "logprobs" in request.options

    def opening(self) -> Iterable[Json]:
        return self.keep_alive()

    def keep_alive(self) -> Iterator[Json]:
        yield self._chunk(self.empty_choice)

    def closing(self) -> Iterator[Json]:
        last = {**self.empty_choice, "finish_reason": self._last.finish_reason}
        yield self._chunk(last) | self._notice()
        if self._includes_usage:
            yield self._envelope(self.chunk_object, [], self._usage_fields())

    def failing(self, error: HttpError) -> Iterator[Json]:
        yield error.for_openai()

    def whole(self) -> Json:
        choice = {**self._whole_choice(), "finish_reason": self._last.finish_reason}
        return self._envelope(self.whole_object, [choice], self._usage_fields()) | self._notice()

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

    def _usage_fields(self) -> Json:
        usage = self._usage()
        return {
            "prompt_tokens": usage.prompt_tokens,
            "completion_tokens": usage.output_tokens,
            "total_tokens": usage.prompt_tokens + usage.output_tokens,
            "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
            "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        }
