"""What generating gives back."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

FinishReason = Literal["stop", "length"]


@dataclass(frozen=True, kw_only=True)
class Stats:
    """The prompt's pass gives the first token. Decoding is every pass after it."""

    prompt_tokens: int
    cached_tokens: int  # of the prompt, which an earlier request had processed
    prompt_seconds: float
    prompt_disk_bytes: int
    decode_tokens: int
    decode_seconds: float
    decode_disk_bytes: int
    hit_rate: float  # of the expert cache while decoding; of the prompt, if nothing was decoded
    peak_memory_bytes: int  # of the process, since it started
    backend: str


@dataclass(frozen=True, kw_only=True)
class Piece:
    """One token of a stream. Its text may be empty, or include some that was held back."""

    text: str  # of the answer
    reasoning: str = ""  # what the model thinks before it answers
    token: int | None  # None for the model's stop token
    finish_reason: FinishReason | None = None  # these two come with the last piece
    stats: Stats | None = None


@dataclass(frozen=True, kw_only=True)
class Answer:
    text: str
    reasoning: str = ""
    tokens: list[int]  # those of the reasoning too
    finish_reason: FinishReason
    stats: Stats


def join_pieces(stream: Iterable[Piece]) -> Answer:
    texts, thoughts, tokens = [], [], []
    for piece in stream:
        texts.append(piece.text)
        thoughts.append(piece.reasoning)
        if piece.token is not None:
            tokens.append(piece.token)
    assert piece.finish_reason is not None
    assert piece.stats is not None
    return Answer(
        text="".join(texts),
        reasoning="".join(thoughts),
        tokens=tokens,
        finish_reason=piece.finish_reason,
        stats=piece.stats,
    )
