"""What generating gives back."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, Literal, cast

from ouzel.chat.tools import ToolCall
from ouzel.errors import OuzelError, one_line

FinishReason = Literal["stop", "length", "tool_calls"]
if TYPE_CHECKING:  # a default needs Python 3.13, and only type checkers read it
    from typing_extensions import TypeVar

    Parsed = TypeVar("Parsed", default=Any)
else:
    from typing import TypeVar

    Parsed = TypeVar("Parsed")


class ParseError(OuzelError, ValueError):
    """An answer has no object to give as `parsed`. Its text is still there."""


@dataclass(frozen=True, kw_only=True)
class Stats:
    """What an answer cost. Prefill gives its first token, and decoding every one after that."""

    prompt_tokens: int
    cached_tokens: int  # of the prompt, found in the prefix cache
    prompt_seconds: float
    prompt_disk_bytes: int
    decode_tokens: int
    decode_seconds: float
    decode_disk_bytes: int
    hit_rate: float  # of the expert cache while decoding; of the prompt, if nothing was decoded
    peak_memory_bytes: int  # of the process, since it started
    backend: str
    prompt_link_bytes: int = 0  # over PCIe, to and from a GPU
    decode_link_bytes: int = 0
    drafted_tokens: int = 0  # guessed by speculative decoding
    accepted_tokens: int = 0  # of those, which each saved a step
    has_experts: bool = True  # or else the hit rate is 1, and means nothing


@dataclass(frozen=True, kw_only=True, slots=True)
class Logprob:
    """How likely the model itself found a token, before any option changed the odds."""

    token: int
    bytes: bytes  # which may be a part of a character
    logprob: float
    top: tuple["Logprob", ...] = ()  # the likeliest tokens in its place, in order


@dataclass(frozen=True, kw_only=True)
class Piece:
    """One token of a stream. Its text may be empty, or include some that was held back."""

    text: str  # of the answer
    reasoning: str = ""  # what the model thinks before it answers
    token: int | None  # None for the model's stop token
    tool_calls: tuple[ToolCall, ...] = ()  # that this token completes
    logprob: Logprob | None = None  # of `token`, if it was asked for
    finish_reason: FinishReason | None = None  # the rest come with the last piece
    stop: str | None = None  # the stop string that ended the answer
    notice: str | None = None  # if the context cut the answer: says so, with the remedy
    stats: Stats | None = None


@dataclass(frozen=True, kw_only=True)
class Answer(Generic[Parsed]):
    text: str
    reasoning: str = ""
    tokens: list[int]  # those of the reasoning too
    tool_calls: list[ToolCall] = field(default_factory=list)
    logprobs: list[Logprob] = field(default_factory=list)  # of `tokens`, if they were asked for
    probabilities: dict[str, float] = field(default_factory=dict)  # of a batch's choices
    finish_reason: FinishReason
    notice: str | None = None  # if the context cut the answer: says so, with the remedy
    stats: Stats
    schema: type[Parsed] | Mapping[str, Any] | None = field(default=None, repr=False, compare=False)

    @cached_property
    def parsed(self) -> Parsed:
        """The text as an instance of the schema's type, or for a JSON schema as plain values."""
        if self.schema is None:
            raise ParseError("only an answer to a request with a schema is parsed; give one")
        if self.tool_calls:
            raise ParseError("the answer calls tools; give it their results, and ask again")
        if self.finish_reason == "length":  # even if it parses, a number may have lost digits
            raise ParseError(self.notice or "the answer was cut before its end; raise `max_tokens`")
        try:
            if isinstance(self.schema, Mapping):
                return cast(Parsed, json.loads(self.text))
            from ouzel.llm.reflection import validate

            return cast(Parsed, validate(self.schema, self.text))
        except ValueError as error:
            cause = f"the answer does not fit the schema ({one_line(error)})"
            raise ParseError(f"{cause}; say in the prompt what it needs") from error

    @property
    def message(self) -> dict[str, Any]:
        """The turn to append to the conversation."""
        calls = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
            for c in self.tool_calls
        ]
        turn = {"role": "assistant", "content": self.text, "reasoning_content": self.reasoning}
        return {**turn, "tool_calls": calls} if calls else turn


@dataclass(frozen=True)
class Progress:
    """How far prefill has come. Cached tokens count as done."""

    done_tokens: int
    prompt_tokens: int


def join_pieces(stream: Iterable[Piece], schema: Any = None) -> Answer:
    texts, thoughts, tokens, logprobs = [], [], [], []
    calls: list[ToolCall] = []
    for piece in stream:
        texts.append(piece.text)
        thoughts.append(piece.reasoning)
        if piece.token is not None:
            tokens.append(piece.token)
        if piece.logprob:
            logprobs.append(piece.logprob)
        calls += piece.tool_calls
    assert piece.finish_reason is not None
    assert piece.stats is not None
    return Answer(
        text="".join(texts),
        reasoning="".join(thoughts),
        tokens=tokens,
        tool_calls=calls,
        logprobs=logprobs,
        finish_reason=piece.finish_reason,
        notice=piece.notice,
        stats=piece.stats,
        schema=schema,
    )
