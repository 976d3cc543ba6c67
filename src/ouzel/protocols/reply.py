"""Groups an answer's pieces into blocks of reasoning, text and calls, for a protocol to write."""

import json
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, Self

from ouzel.chat.tools import ToolCall
from ouzel.llm.logprobs import Echo
from ouzel.llm.request import Request
from ouzel.llm.results import Logprob, Piece, Progress, Stats
from ouzel.protocols.encoding import Json
from ouzel.protocols.failures import HttpError, bad_field

Kind = Literal["reasoning", "text", "call"]

# What an answer takes at most, with the copies that are made when it is encoded.
_BYTES_PER_FRAGMENT = 120
BYTES_PER_CHARACTER = 32
_BYTES_PER_LOGPROB = 2400
_BYTES_PER_ALTERNATIVE = 1200

BYTES_PER_ID = 48  # of a token, in a list of integers
LEAST_LOGPROB = -9999.0  # JSON has no infinity


@dataclass
class Block:
    """An unbroken run of reasoning or of text, or one tool call."""

    kind: Kind
    index: int
    call: ToolCall | None = None
    fragments: list[str] = field(default_factory=list)  # of the text, or of a call's arguments
    logprobs: list[Logprob] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.fragments)


class Reply(ABC):
    """Writes one answer in a protocol's JSON, as a stream of events or `whole`.

    A stream is `opening`, then any `add` and `keep_alive`, then `closing` or `failing`.
    """

    id_prefix: ClassVar[str] = ""
    trailer: ClassVar[bytes] = b""  # follows the last event
    shows_progress: ClassVar[bool] = False  # whether a stream tells how far prefill has come
    repeats_answer: ClassVar[bool] = False  # whether a stream ends with the whole answer

    def __init__(self, request: Request, is_streamed: bool) -> None:
        self.is_streamed = is_streamed
        self.prompt_tokens = 0  # unknown until the request is accepted
        self.answers_per_prompt = 1  # of its body, whose answers to one prompt follow each other
        self._request = request
        self._id = self.id_prefix + secrets.token_hex(12)
        self._created = int(time.time())
        self._is_kept = self.repeats_answer or not is_streamed
        self._blocks: list[Block] = []  # only if the answer is kept
        self._kept_bytes = 0
        self._open: Block | None = None  # the latest block, which ends when another begins
        self._last = Piece(text="", token=None)
        self._reasoning_tokens = 0
        # Tokens that have shown nothing yet count with whatever is shown next.
        self._unseen_tokens = 0
        self._unseen_logprobs: list[Logprob] = []

    @property
    def is_finished(self) -> bool:
        return self._last.finish_reason is not None

    @property
    def held_bytes(self) -> int:
        return self._kept_bytes + _logprobs_bytes(self._unseen_logprobs)

    def add(self, piece: Piece) -> list[Json]:
        """Take the next piece, and give the events that a stream sends for it."""
        self._last = piece
        self._unseen_tokens += piece.token is not None
        if piece.logprob:
            self._unseen_logprobs.append(piece.logprob)
        events: list[Json] = []
        if piece.reasoning:
            self._reasoning_tokens += self._unseen_tokens
            events += self._write("reasoning", piece.reasoning)
        ends_in_text = self.is_finished and not piece.tool_calls and self._open_kind() == "text"
        if piece.text or (ends_in_text and (self._unseen_logprobs or not self._open)):
            events += self._write("text", piece.text, self._unseen_logprobs)
        for call in piece.tool_calls:
            events += self._write("call", self._arguments(call), call=call)
        if piece.reasoning or piece.text or piece.tool_calls:
            self._unseen_tokens, self._unseen_logprobs = 0, []
        return events

    def lead(self, others: Sequence[Self]) -> None:
        """Speak for the other answers to the same body too, in `closing` and `whole`."""
        if others:
            raise bad_field("n", "must be 1 here; send a request for each answer")

    def echoing(self, echo: Echo) -> list[Json]:
        """Take the prompt, if the request `echoes`, and give the events that a stream sends."""
        return []

    def progressing(self, progress: Progress) -> list[Json]:
        """The events that report prefill's progress. The public protocols have none."""
        return []

    def streams_error(self, error: HttpError) -> bool:
        """Whether an error belongs in the stream even when there is time to send its status."""
        return False

    def opening(self) -> Iterable[Json]:
        return self.keep_alive()

    @abstractmethod
    def keep_alive(self) -> Iterable[Json]:
        """At least one event, which adds nothing to the answer."""

    @abstractmethod
    def closing(self) -> Iterable[Json]: ...

    def failing(self, error: HttpError) -> Iterable[Json]:
        return [error.for_openai()]

    @abstractmethod
    def whole(self) -> Json: ...

    def _begin(self, block: Block) -> Iterable[Json]:
        return ()

    @abstractmethod
    def _delta(self, block: Block, text: str, logprobs: Sequence[Logprob]) -> Json: ...

    def _end(self, block: Block) -> Iterable[Json]:
        return ()

    def _arguments(self, call: ToolCall) -> str:
        return json.dumps(call.arguments, ensure_ascii=False)

    def _open_kind(self, otherwise: Kind = "text") -> Kind:
        return self._open.kind if self._open else otherwise

    def _write(
        self, kind: Kind, text: str, logprobs: Sequence[Logprob] = (), call: ToolCall | None = None
    ) -> Iterator[Json]:
        """Append to the open block, or end it and begin one of this kind."""
        block = previous = self._open
        if not block or block.kind != kind or call:
            block = self._open = Block(kind, previous.index + 1 if previous else 0, call)
            if previous:
                yield from self._end(previous)
            if self._is_kept:
                self._blocks.append(block)
            yield from self._begin(block)
        if self._is_kept:
            block.fragments.append(text)
            block.logprobs += logprobs
            self._kept_bytes += _BYTES_PER_FRAGMENT + BYTES_PER_CHARACTER * len(text)
            self._kept_bytes += _logprobs_bytes(logprobs)
        if self.is_streamed:
            yield self._delta(block, text, logprobs)

    def _notice(self) -> Json:
        """A field of our own, as no protocol can say that the context cut an answer."""
        return {"notice": self._last.notice} if self._last.notice else {}

    @property
    def _stats(self) -> Stats:
        assert self._last.stats is not None
        return self._last.stats

    @property
    def _output_tokens(self) -> int:
        return self._stats.decode_tokens + (not self._request.only_prefills)  # prefill gives one


def token_bytes(alternatives: int | None) -> int:
    """About the memory that a token adds to a whole reply. None means no log-probabilities."""
    logprob_bytes = 0 if alternatives is None else _logprob_bytes(alternatives)
    return _BYTES_PER_FRAGMENT + 8 * BYTES_PER_CHARACTER + logprob_bytes


def logprob_entries(logprobs: Iterable[Logprob]) -> list[Json]:
    return [{**_entry(one), "top_logprobs": list(map(_entry, one.top))} for one in logprobs]


def token_text(spelled: bytes) -> str:
    return spelled.decode(errors="backslashreplace")  # a token may split a character


def _entry(logprob: Logprob) -> Json:
    return {
        "token": token_text(logprob.bytes),
        "logprob": max(LEAST_LOGPROB, logprob.logprob),
        "bytes": list(logprob.bytes),
    }


def _logprob_bytes(alternatives: int) -> int:
    return _BYTES_PER_LOGPROB + _BYTES_PER_ALTERNATIVE * alternatives


def _logprobs_bytes(logprobs: Sequence[Logprob]) -> int:
    return len(logprobs) * _logprob_bytes(len(logprobs[0].top)) if logprobs else 0
