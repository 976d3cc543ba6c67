"""What OpenAI's Chat Completions and Completions share: choices, sent whole or in chunks."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated, ClassVar, Self

from pydantic import Field

from ouzel.llm.request import Request
from ouzel.llm.results import Piece
from ouzel.protocols.encoding import Json
from ouzel.protocols.failures import bad_field
from ouzel.protocols.reply import Reply
from ouzel.protocols.shapes import Body, BodyPart

_MOST_CHOICES = 256  # in one request, for all its prompts


class _StreamOptions(BodyPart):
    include_usage: bool = False


class ChoiceBody(Body):
    n: Annotated[int, Field(ge=1, le=_MOST_CHOICES)] = 1
    stream_options: _StreamOptions = _StreamOptions()

    def requests(self, request: Request) -> list[Request]:
        """`n` for each prompt. They take the seeds from the request's own up, so they differ."""
        prompts, seed = self._for_each_prompt(request), request.checked_options().get("seed")

        def nth(one: Request, place: int) -> Request:
            if seed is None or not place:
                return one
            return replace(one, options={**one.options, "seed": (seed + place) % 2**64})

        return [nth(one, place) for one in prompts for place in range(self.n)]

    def _for_each_prompt(self, request: Request) -> list[Request]:
        return [request]

    def _require_few(self, prompts: int) -> None:
        if (count := prompts * self.n) > _MOST_CHOICES:
            problem = f"asks for {count} answers, and the most is {_MOST_CHOICES}; send fewer"
            raise bad_field("prompt", problem)

    def _served_only(self) -> dict[str, bool]:
        return {"n over 1": self.n > 1}


class ChoiceReply(Reply):
    """Writes one choice. The first also writes what belongs to them all."""

    trailer = b"data: [DONE]\n\n"
    whole_object: ClassVar[str]  # the `object` field of a whole answer
    chunk_object: ClassVar[str]  # and of a chunk
    empty_choice: ClassVar[Json]  # one that adds nothing to the answer

    def __init__(self, request: Request, body: ChoiceBody) -> None:
        super().__init__(request, body.stream)
        self._includes_usage = body.stream_options.include_usage
        self._has_logprobs = "logprobs" in request.options
        self.answers_per_prompt = body.n
        self._index = 0
        self._others: Sequence[ChoiceReply] = ()

    def lead(self, others: Sequence[Self]) -> None:
        self._others = others
        for index, other in enumerate(others, 1):
            other._index, other._id, other._created = index, self._id, self._created

    def add(self, piece: Piece) -> list[Json]:
        events = super().add(piece)
        if self.is_finished and self.is_streamed:
            last = {**self.empty_choice, "finish_reason": piece.finish_reason}
            events.append(self._chunk(last) | self._notice())
        return events

    def keep_alive(self) -> Iterator[Json]:
        """For a choice that is still open, as clients expect nothing after a finish reason."""
        reply = next((one for one in self._others if not one.is_finished), self)
        yield reply._chunk(self.empty_choice)

    def closing(self) -> Iterator[Json]:
        if self._includes_usage:
            yield self._envelope(self.chunk_object, [], self._usage())

    def whole(self) -> Json:
        replies = [self, *self._others]
        choices = [
            one._numbered({**one._whole_choice(), "finish_reason": one._last.finish_reason})
            for one in replies
        ]
        notice = next(filter(None, (one._notice() for one in replies)), {})
        return self._envelope(self.whole_object, choices, self._usage()) | notice

    @abstractmethod
    def _whole_choice(self) -> Json: ...

    def _chunk(self, choice: Json) -> Json:
        return self._envelope(self.chunk_object, [self._numbered(choice)], None)

    def _numbered(self, choice: Json) -> Json:
        return {"index": self._index, "logprobs": None, "finish_reason": None, **choice}

    def _envelope(self, kind: str, choices: list[Json], usage: Json | None) -> Json:
        return {
            "id": self._id,
            "object": kind,
            "created": self._created,
            "model": self._request.model,
            "choices": choices,
            "usage": usage,
        }

    def _usage(self) -> Json:
        """A prompt counts once, however many choices it has."""
        replies = [self, *self._others]
        prompts = [one._stats for one in replies[:: self.answers_per_prompt]]
        prompt_tokens = sum(stats.prompt_tokens for stats in prompts)
        output_tokens = sum(one._output_tokens for one in replies)
        reasoning_tokens = sum(one._reasoning_tokens for one in replies)
        return {
            "prompt_tokens": prompt_tokens,
            "completion_tokens": output_tokens,
            "total_tokens": prompt_tokens + output_tokens,
            "prompt_tokens_details": {"cached_tokens": sum(one.cached_tokens for one in prompts)},
            "completion_tokens_details": {"reasoning_tokens": reasoning_tokens},
        }
